//! A heap of two-word values in which every allocation makes each unrooted reference stale.

use scuttle_deopt::*;

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Reference {
    pub index: usize,
    /// The number of collections that it has been updated for.
    pub epoch: u64,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Cell {
    Boxed(Raw),
    Object(ObjectHeader, Vec<(Place, Output<usize>)>),
}

pub struct MovingHeap {
    pub cells: Vec<Cell>,
    pub capacity: usize,
    /// `None` if nothing moves and references are not checked.
    epoch: Option<u64>,
}

#[derive(Debug, PartialEq)]
pub struct Full;

impl MovingHeap {
    /// A heap with `objects` objects, whose references have their index as their bits.
    pub fn with_objects(objects: usize) -> Self {
        Self {
            cells: vec![Cell::Object(ObjectHeader::default(), Vec::new()); objects],
            capacity: usize::MAX,
            epoch: Some(0),
        }
    }

    pub fn still() -> Self {
        Self {
            epoch: None,
            ..Self::with_objects(0)
        }
    }

    pub fn is_current(&self, reference: Reference) -> bool {
        self.epoch.is_none_or(|now| now == reference.epoch)
    }

    pub fn index(&self, reference: Reference) -> usize {
        assert!(self.is_current(reference), "stale");
        reference.index
    }

    fn allocate(&mut self, cell: Cell, roots: &mut [Reference]) -> Result<Reference, Full> {
        if let Some(epoch) = &mut self.epoch {
            *epoch += 1;
            roots.iter_mut().for_each(|root| root.epoch += 1);
        }
        if self.cells.len() == self.capacity {
            return Err(Full);
        }
        self.cells.push(cell);
        Ok(Reference {
            index: self.cells.len() - 1,
            epoch: self.epoch.unwrap_or(0),
        })
    }

    fn store(&mut self, object: Reference, place: Place, value: Output<usize>) {
        let index = self.index(object);
        let Cell::Object(_, fields) = &mut self.cells[index] else {
            panic!("boxes are immutable")
        };
        fields.retain(|field| field.0 != place);
        fields.push((place, value));
    }
}

impl Heap for MovingHeap {
    type Value = Reference;
    type Error = Full;

    fn tagged(&self, bits: u128) -> Reference {
        Reference {
            index: bits as usize,
            epoch: (bits >> 64) as u64,
        }
    }

    fn allocate_box(&mut self, value: Unboxed, roots: &mut [Reference]) -> Result<Reference, Full> {
        self.allocate(Cell::Boxed(value.into()), roots)
    }

    fn allocate_object(
        &mut self,
        header: &ObjectHeader,
        roots: &mut [Reference],
    ) -> Result<Reference, Full> {
        self.allocate(Cell::Object(*header, Vec::new()), roots)
    }

    fn store_tagged(&mut self, object: Reference, place: Place, value: Reference) {
        self.store(object, place, Output::Tagged(self.index(value)));
    }

    fn store_raw(&mut self, object: Reference, place: Place, value: Raw) {
        assert_eq!(place.repr, value.repr());
        self.store(object, place, Output::Raw(value));
    }
}
