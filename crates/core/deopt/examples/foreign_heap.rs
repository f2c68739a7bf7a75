//! Rebuilds two inlined frames and a removed cycle, in a heap that knows nothing of Scuttle and
//! moves every object at each allocation.

use scuttle_deopt::{
    FrameHeader, Heap, Location, Machine, ObjectHeader, ObjectId, Origin, Output, Place, Rebuilder,
    Repr, Source, TableBuilder, Unboxed, contracts,
};
use std::error::Error;

#[derive(Clone, Copy, Debug, PartialEq)]
enum Value {
    Nil,
    /// An index into the arena.
    Reference(usize),
}

#[derive(Debug, PartialEq)]
enum Cell {
    Number(f64),
    Pair([Value; 2]),
}

struct Arena(Vec<Cell>);

impl Arena {
    /// Puts `cell` first, which moves all the others.
    fn allocate(&mut self, cell: Cell, roots: &mut [Value]) -> Value {
        let fields = self.0.iter_mut().flat_map(|cell| match cell {
            Cell::Number(_) => &mut [][..],
            Cell::Pair(fields) => fields,
        });
        for value in fields.chain(roots) {
            if let Value::Reference(index) = value {
                *index += 1;
            }
        }
        self.0.insert(0, cell);
        Value::Reference(0)
    }

    fn get(&self, value: Value) -> Option<&Cell> {
        match value {
            Value::Nil => None,
            Value::Reference(index) => self.0.get(index),
        }
    }
}

/// The registers that an exit has saved. Zero is nil, and a reference is one more than its index.
struct Saved([u64; 2]);

// The adapter starts here.
const PAIR: u32 = 0;

impl Machine for Saved {
    fn read(&self, location: Location, _: Repr) -> Option<u128> {
        self.0.get(location.0 as usize).map(|&word| word.into())
    }
}

impl Heap for Arena {
    type Value = Value;
    type Error = &'static str;

    fn tagged(&self, bits: u128) -> Value {
        let index = (bits as usize).checked_sub(1);
        index.map_or(Value::Nil, Value::Reference)
    }

    fn allocate_box(&mut self, value: Unboxed, roots: &mut [Value]) -> Result<Value, Self::Error> {
        match value {
            Unboxed::F64(number) => Ok(self.allocate(Cell::Number(number), roots)),
            _ => Err("the only numbers are doubles"),
        }
    }

    fn allocate_object(
        &mut self,
        header: &ObjectHeader,
        roots: &mut [Value],
    ) -> Result<Value, Self::Error> {
        match header.shape {
            PAIR => Ok(self.allocate(Cell::Pair([Value::Nil; 2]), roots)),
            _ => Err("the only objects are pairs"),
        }
    }

    fn store_tagged(&mut self, object: Value, place: Place, value: Value) {
        let Value::Reference(index) = object else {
            return;
        };
        if let Cell::Pair(fields) = &mut self.0[index] {
            fields[place.key as usize] = value;
        }
    }
}

// Only the check of the contracts needs this.
impl contracts::Inspect for Arena {
    fn shape(&self, value: Value) -> Option<u32> {
        matches!(self.get(value)?, Cell::Pair(_)).then_some(PAIR)
    }

    fn is_box_of(&self, value: Value, content: Unboxed) -> bool {
        matches!(self.get(value), Some(&Cell::Number(number)) if content == Unboxed::F64(number))
    }

    fn load(&self, object: Value, place: Place) -> Output<Value> {
        match self.get(object) {
            Some(Cell::Pair(fields)) => Output::Tagged(fields[place.key as usize]),
            _ => Output::Dead,
        }
    }
}
// The adapter ends here.

fn main() -> Result<(), Box<dyn Error>> {
    // At compile time: a pair of a double and itself was removed, and both frames refer to it.
    let mut builder = TableBuilder::new();
    let (id, field) = (ObjectId(0), |key| Place::field(key, Repr::Tagged));
    let pair = Source::Object(id);
    let argument = Source::Location(Repr::Tagged, Location(0));
    let double = Source::Location(Repr::F64, Location(1));
    let fields = [(field(0), double), (field(1), pair)];
    let object = builder.object(id, ObjectHeader::new(PAIR), &fields);
    let caller = builder.frame(None, FrameHeader::new(1, 12), &[argument, pair]);
    let callee = builder.frame(Some(caller), FrameHeader::new(2, 3), &[pair, Source::Dead]);
    let exit = builder.exit(0, Origin::default(), callee, &[object], &[]);
    let table = builder.finish()?;

    // When the guard fails, the first register refers to the only object there is.
    let new_arena = || Arena(vec![Cell::Pair([Value::Nil; 2])]);
    let saved = Saved([1, 1.5f64.to_bits()]);
    let translation = table.decode(exit)?;
    contracts::check_rebuilding(&translation, &saved, &mut new_arena())?;

    let (mut arena, mut rebuilder) = (new_arena(), Rebuilder::new());
    let rebuilt = rebuilder.rebuild(&translation, &saved, &mut arena)?;
    for frame in rebuilt.frames() {
        let (function, position) = (frame.header.function, frame.header.position);
        println!("function {function} at {position}: {:?}", frame.slots);
    }
    println!("heap: {:?}", arena.0);

    let [number, pair, argument] = [0, 1, 2].map(Value::Reference);
    let slots = rebuilt.frames().map(|frame| frame.slots);
    assert!(slots.eq([[Some(argument), Some(pair)], [Some(pair), None]]));
    assert_eq!(
        arena.0[..2],
        [Cell::Number(1.5), Cell::Pair([number, pair])]
    );
    Ok(())
}

#[test]
fn the_cycle_is_rebuilt_while_everything_moves() {
    main().unwrap();
}
