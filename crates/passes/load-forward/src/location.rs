//! Names for the memory that an instruction reads or writes.

use cranelift_entity::packed_option::PackedOption;
use scuttle_ir::{BinaryOp, Field, Function, Op, Regions, SHAPE_REGION, Type, Value};
use std::ops::BitOr;

/// How many classes memory is sorted into, by region and key. Locations that overlap share one.
pub(crate) const CLASSES: u32 = u64::BITS;

/// Some of memory: whole regions, and classes that are written in known places.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) struct Writes {
    classes: u64,
    regions: Regions,
}

impl Writes {
    pub const NONE: Self = Self::regions(Regions::NONE);
    pub const ALL: Self = Self::regions(Regions::ALL);

    pub const fn regions(regions: Regions) -> Self {
        Self {
            classes: 0,
            regions,
        }
    }

    pub const fn class(class: u32) -> Self {
        Self {
            classes: 1 << class,
            regions: Regions::NONE,
        }
    }

    #[inline]
    pub fn intersects(self, other: Self) -> bool {
        self.classes & other.classes != 0 || self.regions.intersects(other.regions)
    }
}

impl BitOr for Writes {
    type Output = Self;

    #[inline]
    fn bitor(self, other: Self) -> Self {
        Self {
            classes: self.classes | other.classes,
            regions: self.regions.union(other.regions),
        }
    }
}

/// The first keys of the first regions get a class each.
#[inline]
pub(crate) fn class_of(kind: Kind, field: Field) -> u32 {
    // Raw keys are offsets from any pointer, so they say nothing by themselves.
    let key = if kind == Kind::Raw { 0 } else { field.key };
    let start = u32::from(field.region.index()) * 39;
    (key % 61 + start) % CLASSES
}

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
    pub index: PackedOption<Value>,
    /// The constant part of an index, or the bytes from a pointer.
    pub offset: i64,
}

impl std::hash::Hash for Location {
    fn hash<H: std::hash::Hasher>(&self, state: &mut H) {
        state.write_u64(u64::from(self.base.as_u32()) << 32 | u64::from(self.field.key));
        state.write_u64(
            (self.offset as u64) << 32 | u64::from(self.index.expand().map_or(0, Value::as_u32)),
        );
    }
}

/// The kind and field that `op` reads or writes, and whether it writes.
#[inline]
pub(crate) fn access(op: Op, args: &[Value]) -> Option<(Kind, Field, bool)> {
    const SHAPE: Field = Field::new(0, Type::I32, SHAPE_REGION);
    let in_object = |indexed| if indexed { Kind::Element } else { Kind::Field };
    Some(match op {
        Op::Load(field) => (in_object(args.len() == 2), field, false),
        Op::Store { field, .. } => (in_object(args.len() == 3), field, true),
        Op::LoadRaw(field) => (Kind::Raw, field, false),
        Op::StoreRaw(field) => (Kind::Raw, field, true),
        Op::ShapeOf { .. } => (Kind::Shape, SHAPE, false),
        Op::SetShape(_) => (Kind::Shape, SHAPE, true),
        _ => return None,
    })
}

impl Location {
    /// What `op` reads or writes, and whether it writes.
    #[inline]
    pub fn of(function: &Function, op: Op, args: &[Value]) -> Option<(Self, bool)> {
        let (kind, mut field, writes) = access(op, args)?;
        let offset = if kind == Kind::Raw {
            std::mem::take(&mut field.key).into()
        } else {
            0
        };
        let index = (kind == Kind::Element).then(|| args[1]).into();
        Some((
            Self {
                kind,
                field,
                base: args[0],
                index,
                offset,
            }
            .normalized(function),
            writes,
        ))
    }

    #[inline]
    pub fn class(&self) -> u32 {
        class_of(self.kind, self.field)
    }

    /// What a write must intersect in order to change this location.
    #[inline]
    pub fn memory(&self) -> Writes {
        Writes::class(self.class()) | Writes::regions(Regions::only(self.field.region))
    }

    /// Whether a value that names this location has been replaced.
    #[inline]
    pub fn is_outdated(&self, function: &Function) -> bool {
        let is_replaced = |value| function.resolve(value) != value;
        is_replaced(self.base) || self.index.expand().is_some_and(is_replaced)
    }

    /// This location in terms of values that have not been replaced, with constants split off.
    #[inline]
    pub fn normalized(mut self, function: &Function) -> Self {
        self.base = function.resolve(self.base);
        if self.kind == Kind::Raw || self.index.is_some() {
            self.split_constants(function);
        }
        self
    }

    fn split_constants(&mut self, function: &Function) {
        let index = self.index.map(|index| function.resolve(index));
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
        let index = index.map(|index| split(Op::Binary(BinaryOp::Add), index));
        self.index = index.into();
        if let Some(constant) = index.and_then(|index| function.as_int(index)) {
            self.offset = self.offset.wrapping_add(constant);
            self.index = None.into();
        }
    }
}
