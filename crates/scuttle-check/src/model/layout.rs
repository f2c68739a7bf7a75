//! The fields that a program uses, each given a place in every object.

use rustc_hash::FxHashMap;
use scuttle_ir::{Field, Place, Region, Type};

/// The memory of all fields that overlap.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Cell {
    /// The widest of those fields.
    pub field: Field,
    /// It is accessed as more than one type.
    pub mixed: bool,
}

/// The cells of every object, and those of each element of every array.
#[derive(Clone, Debug, Default)]
pub(crate) struct Layout {
    pub fields: Vec<Cell>,
    pub elements: Vec<Cell>,
    positions: FxHashMap<(u32, Region, bool), usize>,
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
        let key = (field.key, field.region, element);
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

    /// The position of `field` in [`fields`](Self::fields) or [`elements`](Self::elements).
    pub fn position(&self, field: Field, element: bool) -> Option<usize> {
        let key = (field.key, field.region, element);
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

    /// How many cells an object with `length` elements has.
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
