//! Each contract of a heap or a machine is broken in turn.

use crate::generate::Exit;
use crate::moving_heap::{Cell, Full, MovingHeap, Reference};
use scuttle_deopt::{contracts::*, *};

/// A heap and a machine that have the mistake with this name.
struct Mistaken {
    mistake: &'static str,
    heap: MovingHeap,
    calls: std::cell::Cell<u128>,
}

impl Mistaken {
    fn new(mistake: &'static str) -> Self {
        Self {
            mistake,
            heap: MovingHeap::with_objects(1),
            calls: 0.into(),
        }
    }

    /// Zero, unless `method` is the one that drifts or has no answer.
    fn answer(&self, method: &str) -> Option<u128> {
        match self.mistake.strip_prefix(method) {
            Some(" drifts") => Some(self.calls.replace(self.calls.get() + 1)),
            Some(" is missing") => None,
            _ => Some(0),
        }
    }

    fn cell(&self, value: Reference) -> Option<&Cell> {
        let is_current = self.heap.is_current(value);
        self.heap.cells.get(value.index).filter(|_| is_current)
    }
}

impl Machine for Mistaken {
    fn read(&self, _: Location, _: Repr) -> Option<u128> {
        self.answer("read")
    }

    fn pooled(&self, _: u32) -> Option<u128> {
        self.answer("pooled")
    }

    fn compute(&self, _: u32, _: &[Raw], _: Repr) -> Option<u128> {
        self.answer("compute")
    }
}

impl Heap for Mistaken {
    type Value = Reference;
    type Error = Full;

    fn tagged(&self, bits: u128) -> Reference {
        self.heap.tagged(bits + self.answer("tagged").unwrap())
    }

    fn allocate_box(&mut self, value: Unboxed, roots: &mut [Reference]) -> Result<Reference, Full> {
        match self.mistake {
            "box ignores roots" => self.heap.allocate_box(value, &mut []),
            "wrong box" => self.heap.allocate_box(Unboxed::Bool(true), roots),
            "full" => Err(Full),
            _ => self.heap.allocate_box(value, roots),
        }
    }

    fn allocate_object(
        &mut self,
        header: &ObjectHeader,
        roots: &mut [Reference],
    ) -> Result<Reference, Full> {
        match self.mistake {
            "object ignores the last root" => {
                let others = roots.len() - 1;
                self.heap.allocate_object(header, &mut roots[..others])
            }
            "old object" => Ok(roots[0]),
            "wrong shape" => self.heap.allocate_object(&ObjectHeader::new(9), roots),
            _ => self.heap.allocate_object(header, roots),
        }
    }

    fn store_tagged(&mut self, object: Reference, place: Place, value: Reference) {
        let is_wrong = self.mistake == "wrong value";
        (self.heap).store_tagged(object, place, if is_wrong { object } else { value });
    }

    fn store_raw(&mut self, object: Reference, place: Place, value: Raw) {
        if self.mistake != "no raw store" {
            self.heap.store_raw(object, place, value);
        }
    }
}

impl Inspect for Mistaken {
    fn shape(&self, value: Reference) -> Option<u32> {
        match self.cell(value)? {
            Cell::Object(header, _) => Some(header.shape),
            Cell::Boxed(_) => None,
        }
    }

    fn is_box_of(&self, value: Reference, content: Unboxed) -> bool {
        self.cell(value) == Some(&Cell::Boxed(content.into()))
    }

    fn load(&self, object: Reference, place: Place) -> Output<Reference> {
        let Some(Cell::Object(_, fields)) = self.cell(object) else {
            return Output::Dead;
        };
        match fields.iter().find(|field| field.0 == place) {
            Some(&(_, Output::Tagged(index))) => Output::Tagged(Reference { index, ..object }),
            Some(&(_, Output::Raw(raw))) => Output::Raw(raw),
            _ => Output::Dead,
        }
    }
}

/// Checks an exit that calls every method, and makes a box just before an object.
fn check(mistake: &'static str) -> Result<(), Violation> {
    let (mut builder, id) = (TableBuilder::new(), ObjectId(0));
    let number = Source::Location(Repr::I64, Location(0));
    let sum = builder.computed(0, Repr::I64, &[number]);
    let fields = vec![
        (Place::field(0, Repr::Tagged), Source::Pooled(0)),
        (Place::field(1, Repr::I64), number),
    ];
    let exit = Exit {
        objects: vec![(id, ObjectHeader::new(1), fields)],
        ..Exit::with_slots(&[sum, Source::Object(id)])
    };
    let exit = exit.add_to(&mut builder);
    let translation = builder.finish().unwrap().decode(exit).unwrap();
    check_rebuilding(
        &translation,
        &Mistaken::new(mistake),
        &mut Mistaken::new(mistake),
    )
}

#[test]
fn a_moving_heap_keeps_the_contracts() {
    assert_eq!(check("none"), Ok(()));
}

#[test]
fn each_mistake_is_blamed_on_its_method() {
    const DRIFTS: &str = "differs from one call to the next";
    const ROOTS: &str = "does not keep its roots alive and up to date";
    for (mistake, method, problem) in [
        ("read drifts", "Machine::read", DRIFTS),
        ("pooled drifts", "Machine::pooled", DRIFTS),
        ("compute drifts", "Machine::compute", DRIFTS),
        ("read is missing", "Machine::read", "no location 0"),
        ("pooled is missing", "Machine::pooled", "constant 0"),
        ("compute is missing", "Machine::compute", "be computed"),
        ("tagged drifts", "Heap::tagged", DRIFTS),
        ("box ignores roots", "Heap::allocate_box", ROOTS),
        ("wrong box", "Heap::allocate_box", "of something else"),
        ("full", "Heap::allocate_box", "fails"),
        (
            "object ignores the last root",
            "Heap::allocate_object",
            ROOTS,
        ),
        ("old object", "Heap::allocate_object", "among its roots"),
        ("wrong shape", "Heap::allocate_object", "header's shape"),
        ("wrong value", "Heap::store_tagged", "write field 0"),
        ("no raw store", "Heap::store_raw", "write field 1"),
    ] {
        let violation = check(mistake).expect_err(mistake);
        assert_eq!(violation.method(), method, "{mistake}");
        assert!(violation.to_string().ends_with(problem), "{violation}");
    }
}
