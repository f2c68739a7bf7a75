//! Rebuilds two inlined frames and a removed cycle in a heap that knows nothing else of Scuttle.

use scuttle_deopt::{
    FrameHeader, Heap, Location, Machine, ObjectHeader, ObjectId, Origin, Place, Rebuilder, Repr,
    Source, TableBuilder, Unboxed,
};
use std::{convert::Infallible, error::Error};

/// A value is an index into the arena.
struct Arena(Vec<Cell>);

#[derive(Debug, PartialEq)]
enum Cell {
    Nil,
    Number(Unboxed),
    Pair([usize; 2]),
}

impl Arena {
    /// A collector would trace and update `_roots` here.
    fn allocate(&mut self, cell: Cell, _roots: &mut [usize]) -> Result<usize, Infallible> {
        self.0.push(cell);
        Ok(self.0.len() - 1)
    }
}

impl Heap for Arena {
    type Value = usize;
    type Error = Infallible;

    fn tagged(&self, bits: u128) -> usize {
        bits as usize
    }

    fn allocate_box(&mut self, value: Unboxed, roots: &mut [usize]) -> Result<usize, Infallible> {
        self.allocate(Cell::Number(value), roots)
    }

    fn allocate_object(
        &mut self,
        _: &ObjectHeader,
        roots: &mut [usize],
    ) -> Result<usize, Infallible> {
        self.allocate(Cell::Pair([0, 0]), roots)
    }

    fn store_tagged(&mut self, object: usize, place: Place, value: usize) {
        if let Cell::Pair(fields) = &mut self.0[object] {
            fields[place.key as usize] = value;
        }
    }
}

/// The registers that an exit has saved.
struct Saved([u64; 2]);

impl Machine for Saved {
    fn read(&self, location: Location, _: Repr) -> Option<u128> {
        self.0.get(location.0 as usize).map(|&word| word.into())
    }
}

fn main() -> Result<(), Box<dyn Error>> {
    // At compile time: a pair of a double and itself was removed, and both frames refer to it.
    let mut builder = TableBuilder::new();
    let pair = Source::Object(ObjectId(0));
    let fields = [
        (
            Place::field(0, Repr::Tagged),
            Source::Location(Repr::F64, Location(1)),
        ),
        (Place::field(1, Repr::Tagged), pair),
    ];
    let object = builder.object(ObjectId(0), ObjectHeader::default(), &fields);
    let header = FrameHeader::new;
    let nil = Source::Location(Repr::Tagged, Location(0));
    let caller = builder.frame(None, header(1, 12), &[nil, pair]);
    let callee = builder.frame(Some(caller), header(2, 3), &[pair, Source::Dead]);
    let exit = builder.exit(0, Origin::default(), callee, &[object], &[]);
    let table = builder.finish()?;

    // When the guard fails.
    let mut arena = Arena(vec![Cell::Nil]);
    let translation = table.decode(exit)?;
    let mut rebuilder = Rebuilder::new();
    let rebuilt = rebuilder.rebuild(&translation, &Saved([0, 1.5f64.to_bits()]), &mut arena)?;
    for frame in rebuilt.frames() {
        let FrameHeader {
            function, position, ..
        } = frame.header;
        println!("function {function} at {position}: {:?}", frame.slots);
    }
    println!("heap: {:?}", arena.0);
    assert_eq!(
        arena.0[1..],
        [Cell::Pair([2, 1]), Cell::Number(Unboxed::F64(1.5))]
    );
    Ok(())
}
