//! Frames on demand, and what a waiting frame keeps alive.

use crate::machine::{Machine, Payload};
use scuttle::{
    FrameHeap, FrameMarking, LiveFrame, SlotAt, Unit,
    backend::{Frame, TaggedBits},
    deopt::{Heap, ObjectHeader, Place, Raw, Reading, Unboxed},
};
use std::{cell::Cell, rc::Rc};

/// Answers `x` unless it exits, and then the negative of a removed object that holds itself.
const HOLDING: &str = "function holding -> i64 {
    inlined callee = @1 at 0
    b(x: i64):
      context = context
      address = load_raw[ptr 72] context
      ring = alloc[7]
      store[tagged 0] ring, ring
      twice = add x, x
      frame outer = @0:0 after_call [ring, twice, _, #5]
      frame inner = @1:3 after_call [ring] in outer
      status: i64 = call[native invalidates] address, context exit inner at callee:3
      return x
    }";

/// Each new object is the next number from 100. It refuses one if it has no `room`.
#[derive(Default)]
struct Numbering {
    room: i64,
    made: i64,
    stores: Vec<(i64, i64)>,
}

impl Heap for Numbering {
    type Value = i64;
    type Error = ();

    fn tagged(&self, bits: u128) -> i64 {
        bits as i64
    }

    fn allocate_box(&mut self, value: Unboxed, _: &mut [i64]) -> Result<i64, ()> {
        Ok(Raw::from(value).word() as i64)
    }

    fn allocate_object(&mut self, _: &ObjectHeader, _: &mut [i64]) -> Result<i64, ()> {
        if self.made == self.room {
            return Err(());
        }
        self.made += 1;
        Ok(99 + self.made)
    }

    fn store_tagged(&mut self, object: i64, _: Place, value: i64) {
        self.stores.push((object, value));
    }
}

impl FrameHeap for Numbering {
    fn bits(&self, value: i64) -> TaggedBits {
        [value as u64, 0]
    }
}

fn roomy() -> Numbering {
    Numbering {
        room: 9,
        ..Numbering::default()
    }
}

const fn at(frame: usize, slot: usize) -> SlotAt {
    SlotAt { frame, slot }
}

fn newest(machine: &Machine) -> Frame {
    // SAFETY: every compiled frame is in a call of the callback, which is declared to collect.
    let mut frames = unsafe { machine.runtime.stacks().all_frames(&machine.state) };
    frames.next().unwrap()
}

fn live(machine: &Machine) -> LiveFrame<Payload> {
    machine.runtime.inspect(newest(machine)).unwrap()
}

fn installed(text: Payload) -> (Machine, Rc<Unit<Payload>>) {
    let machine = Machine::new(1, 4);
    let unit = machine.runtime.unit();
    machine.install(&unit, text, &[]);
    (machine, Rc::new(unit))
}

/// What the code answers for 21, with `callback` in its call.
fn answer(text: Payload, callback: impl FnOnce(&Machine) + 'static) -> i64 {
    let (machine, unit) = installed(text);
    machine.callback.set(Some(Box::new(callback)));
    let answer = machine.call(&unit, 21);
    assert!(machine.callback.take().is_none());
    assert_eq!(machine.call(&unit, 21), 21, "the code stays in use");
    answer
}

#[test]
fn reading_values_that_exist_leaves_the_frame_running() {
    let read = |machine: &Machine| {
        let (frame, heap) = (live(machine), &mut Numbering::default());
        let sizes = frame
            .frames()
            .map(|(header, slots)| (header.position, slots));
        assert_eq!(Vec::from_iter(sizes), [(0, 4), (3, 1)]);
        let values = [1, 2, 3, 4].map(|slot| frame.get(at(0, slot), heap).unwrap());
        assert_eq!(values, [Some(42), None, Some(5), None]);
        assert!(matches!(frame.peek(at(1, 0)), Reading::Removed(_)));
    };
    assert_eq!(answer(HOLDING, read), 21);
}

#[test]
fn a_removed_object_is_built_once_and_the_frame_exits_with_it() {
    let read = |machine: &Machine| {
        let (first, second, heap) = (live(machine), live(machine), &mut roomy());
        assert_eq!(first.get(at(1, 0), heap), Ok(Some(100)));
        assert_eq!(second.get(at(0, 0), heap), Ok(Some(100)));
        assert_eq!(live(machine).get(at(0, 1), heap), Ok(Some(42)));
        assert_eq!((heap.made, &heap.stores[..]), (1, &[(100, 100)][..]));
    };
    assert_eq!(answer(HOLDING, read), -100);
}

#[test]
fn a_changed_slot_reaches_the_interpreter_as_the_collector_has_left_it() {
    let change = |machine: &Machine| {
        live(machine)
            .open(&mut roomy())
            .unwrap()
            .set(at(0, 0), [600, 0]);
        newest(machine).visit_roots(|words| words[0] += 1);
    };
    assert_eq!(answer(HOLDING, change), -601);
}

#[test]
fn a_copy_of_the_stack_outlives_its_frames_and_keeps_their_code() {
    for is_open in [false, true] {
        let (machine, unit) = installed(HOLDING);
        let (saved, heap) = (Rc::new(Cell::new(None)), &mut roomy());
        let place = saved.clone();
        machine.callback.set(Some(Box::new(move |machine| {
            if is_open {
                let frame = live(machine);
                frame.open(&mut roomy()).unwrap().set(at(0, 0), [600, 0]);
            }
            // SAFETY: the only compiled frame is in a call that is declared to collect.
            let copy = unsafe { machine.runtime.copy_stack(machine.state.current()) };
            place.set(Some(copy));
        })));
        machine.call(&unit, 21);
        assert_eq!(machine.call(&unit, 4), 4, "it overwrites the native stack");
        machine.install(&unit, HOLDING, &[]);
        assert_eq!(machine.free(), 0);

        let frame = live(&machine);
        assert_eq!(frame.get(at(0, 1), heap), Ok(Some(42)));
        let first = if is_open { 600 } else { 100 };
        assert_eq!(frame.get(at(0, 0), heap), Ok(Some(first)));
        drop((frame, saved.take()));
        assert_eq!(machine.free(), 1);
    }
}

#[test]
fn a_frame_that_could_not_be_opened_goes_on() {
    let fail = |machine: &Machine| {
        let full = &mut Numbering::default();
        assert_eq!(live(machine).get(at(0, 0), full), Err(()));
    };
    assert_eq!(answer(HOLDING, fail), 21);
}

#[test]
fn only_the_frame_that_was_asked_for_exits() {
    let (machine, unit) = installed(HOLDING);
    let again = unit.clone();
    machine.callback.set(Some(Box::new(move |machine| {
        let request = |machine: &Machine| assert!(newest(machine).request_exit());
        machine.callback.set(Some(Box::new(request)));
        assert_eq!(machine.call(&again, 1), -7);
    })));
    assert_eq!(machine.call(&unit, 21), 21);
    assert!(unit.current().is_some());
}

#[test]
fn a_frame_whose_call_cannot_invalidate_cannot_be_inspected() {
    const PLAIN: &str = "function plain -> i64 {
        b(x: i64):
          context = context
          address = load_raw[ptr 72] context
          status: i64 = call[native] address, context
          return x
        }";
    let refuse = |machine: &Machine| {
        assert!(machine.runtime.inspect(newest(machine)).is_none());
        assert!(!newest(machine).request_exit());
    };
    assert_eq!(answer(PLAIN, refuse), 21);
}

#[test]
fn a_frame_keeps_its_variables_alive_and_exits_if_anything_else_dies() {
    const SPECIALIZED: &str = "function specialized -> i64 {
        b(x: i64):
          context = context
          address = load_raw[ptr 72] context
          frame s = @0:0 after_call [x, #5]
          status: i64 = call[native invalidates] address, context exit s
          frame t = @0:1 retry [x, #6]
          is_odd = eq status, -1
          guard is_odd exit t
          return x
        }";
    for (dead, expected) in [(0, 21), (6, -21)] {
        let collect = move |machine: &Machine| {
            let (mut marking, mut marked) = (FrameMarking::default(), Vec::new());
            marking.mark(newest(machine), |words| marked.push(words[0]));
            assert_eq!(marked, [5]);
            marking.finish(|words| words[0] != dead);
        };
        assert_eq!(answer(SPECIALIZED, collect), expected);
    }
}
