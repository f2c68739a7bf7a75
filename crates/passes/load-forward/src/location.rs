//! Names for the memory that an instruction reads or writes.

use scuttle_ir::{BinaryOp, Field, Function, InstData, Op, SHAPE_REGION, Type, Value};

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) enum Kind {
    Field,
    Element,
    Raw,
    Shape,
}

/// A place in memory. Equal locations are one place.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) struct Location {
    pub kind: Kind,
    /// For raw memory the key is zero, and is counted in `offset`.
    pub field: Field,
    /// The object or the pointer.
    pub base: Value,
    /// The part of an element's index that is not constant.
    pub index: Option<Value>,
    /// The constant part of an index, or the bytes from a pointer.
    pub offset: i64,
}

impl std::hash::Hash for Location {
    fn hash<H: std::hash::Hasher>(&self, state: &mut H) {
        state.write_u64(u64::from(self.base.as_u32()) << 32 | u64::from(self.field.key));
        state
            .write_u64((self.offset as u64) << 32 | u64::from(self.index.map_or(0, Value::as_u32)));
    }
}

/// The kind and field that `data` reads or writes, and whether it writes.
pub(crate) fn access(data: &InstData) -> Option<(Kind, Field, bool)> {
    const SHAPE: Field = Field::new(0, Type::I32, SHAPE_REGION);
    let in_object = |indexed| if indexed { Kind::Element } else { Kind::Field };
    Some(match data.op {
        Op::Load(field) => (in_object(data.args.len() == 2), field, false),
        Op::Store { field, .. } => (in_object(data.args.len() == 3), field, true),
        Op::LoadRaw(field) => (Kind::Raw, field, false),
        Op::StoreRaw(field) => (Kind::Raw, field, true),
        Op::ShapeOf { .. } => (Kind::Shape, SHAPE, false),
        Op::SetShape(_) => (Kind::Shape, SHAPE, true),
        _ => return None,
    })
}

impl Location {
    /// What `data` reads or writes, and whether it writes.
    pub fn of(function: &Function, data: &InstData) -> Option<(Self, bool)> {
        let (kind, mut field, writes) = access(data)?;
        let offset = if kind == Kind::Raw {
            std::mem::take(&mut field.key).into()
        } else {
            0
        };
        let index = (kind == Kind::Element).then(|| data.args[1]);
        Some((
            Self {
                kind,
                field,
                base: data.args[0],
                index,
                offset,
            }
            .normalized(function),
            writes,
        ))
    }

    /// This location in terms of values that have not been replaced, with constants split off.
    pub fn normalized(mut self, function: &Function) -> Self {
        self.base = function.resolve(self.base);
        self.index = self.index.map(|index| function.resolve(index));
        let mut split = |op: Op, value: Value| {
            let sum = function.producer(value).filter(|data| data.op == op);
            let parts = sum.and_then(|data| {
                Some((
                    data.args[0],
                    function.as_int(function.resolve(data.args[1]))?,
                ))
            });
            let Some((rest, constant)) = parts else {
                return value;
            };
            self.offset = self.offset.wrapping_add(constant);
            function.resolve(rest)
        };
        if self.kind == Kind::Raw {
            self.base = split(Op::Offset, self.base);
        }
        self.index = self
            .index
            .map(|index| split(Op::Binary(BinaryOp::Add), index));
        if let Some(constant) = self.index.and_then(|index| function.as_int(index)) {
            self.offset = self.offset.wrapping_add(constant);
            self.index = None;
        }
        self
    }
}
