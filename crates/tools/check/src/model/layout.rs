//! The fields that a program uses, and which shapes have them.

use rustc_hash::{FxHashMap, FxHashSet};
use scuttle_ir::{Field, Member, Place, Region, Shape, Type};

/// The memory of all fields that overlap.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Cell {
    /// The widest of those fields.
    pub field: Field,
    /// It is accessed as more than one type.
    pub mixed: bool,
}

/// What the fields of one cell have in common.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
struct CellName {
    key: u32,
    region: Region,
    element: bool,
}

impl CellName {
    fn of(field: Field, element: bool) -> Self {
        Self {
            key: field.key,
            region: field.region,
            element,
        }
    }
}

/// The cells that an object may have, and those that each element of an array may have.
#[derive(Clone, Debug, Default)]
pub(crate) struct Layout {
    pub fields: Vec<Cell>,
    pub elements: Vec<Cell>,
    positions: FxHashMap<CellName, usize>,
    declared: FxHashMap<Shape, FxHashSet<CellName>>,
}

/// How many bytes a value of `ty` takes.
pub(crate) const fn width(ty: Type) -> usize {
    match ty {
        Type::Tagged => 8,
        _ => ty.largest_size() as usize,
    }
}

impl Layout {
    /// Makes room for `field`. Fails, saying why, if the collector could not cope with it.
    pub fn add(&mut self, field: Field, element: bool) -> Result<(), &'static str> {
        let cells = if element {
            &mut self.elements
        } else {
            &mut self.fields
        };
        let key = CellName::of(field, element);
        let at = *self.positions.entry(key).or_insert_with(|| {
            let mixed = false;
            cells.push(Cell { field, mixed });
            cells.len() - 1
        });
        let cell = &mut cells[at];
        if (cell.field.ty == Type::Tagged) != (field.ty == Type::Tagged) {
            return Err("is used for both tagged and raw values");
        }
        cell.mixed |= cell.field.ty != field.ty;
        if width(field.ty) > width(cell.field.ty) {
            cell.field = field;
        }
        let tagged = |cell: &&Cell| cell.field.ty == Type::Tagged;
        if element && self.elements.iter().filter(tagged).count() > 1 {
            return Err("is a second name for the tagged elements of arrays");
        }
        Ok(())
    }

    /// Gives `shape` these `members`. From then on it has only those that it has been given.
    pub fn declare(
        &mut self,
        shape: Shape,
        members: impl Iterator<Item = Member>,
    ) -> Result<(), &'static str> {
        let cells = self.declared.entry(shape).or_default();
        for member in members {
            cells.insert(match member {
                Member::Field(field) => CellName::of(field, false),
                Member::Elements(field) => {
                    if super::has_tagged_elements(shape) != (field.ty == Type::Tagged) {
                        return Err(
                            "only an even shape has tagged elements, and only an odd one raw ones",
                        );
                    }
                    CellName::of(field, true)
                }
            });
        }
        Ok(())
    }

    /// The shapes that may lack some cell, in no order.
    #[cfg(feature = "native")]
    pub fn declared_shapes(&self) -> impl Iterator<Item = Shape> {
        self.declared.keys().copied()
    }

    /// Whether objects of `shape` have the cell of `field`.
    pub fn has(&self, shape: Shape, field: Field, element: bool) -> bool {
        let cells = self.declared.get(&shape);
        cells.is_none_or(|cells| cells.contains(&CellName::of(field, element)))
    }

    /// Whether two shapes have the same cells, and so the same size.
    pub fn have_same_cells(&self, a: Shape, b: Shape) -> bool {
        let agree = |cells: &[Cell], element| {
            let mut fields = cells.iter().map(|cell| cell.field);
            fields.all(|field| self.has(a, field, element) == self.has(b, field, element))
        };
        agree(&self.fields, false) && agree(&self.elements, true)
    }

    /// The position of `field` in [`fields`](Self::fields) or [`elements`](Self::elements).
    pub fn position(&self, field: Field, element: bool) -> Option<usize> {
        let key = CellName::of(field, element);
        self.positions.get(&key).copied()
    }

    /// The number of `place` among an object's cells, where elements follow fields.
    pub fn number(&self, place: Place) -> Option<usize> {
        let position = self.position(place.field, place.index.is_some())?;
        Some(match place.index {
            None => position,
            Some(index) => self.cell_count(index) + position,
        })
    }

    /// How many cells are numbered for an object with `length` elements, whether it has them or not.
    pub fn cell_count(&self, length: u32) -> usize {
        self.fields.len() + length as usize * self.elements.len()
    }

    /// The cell that has `number`, and the element that it is part of.
    pub fn cell(&self, number: usize) -> (Cell, Option<u32>) {
        match number.checked_sub(self.fields.len()) {
            None => (self.fields[number], None),
            Some(past) => {
                let stride = self.elements.len();
                (self.elements[past % stride], Some((past / stride) as u32))
            }
        }
    }
}
