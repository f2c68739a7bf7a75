//! The least that a client needs: it runs a loop in machine code, and reads the frame that a
//! failed guard hands back. Its values are 63-bit integers, and it has no heap.

use scuttle_cranelift::{
    Abi, Answers, Backend, Boxing, CodeSpace, Condition, Emitter, Entry, Layout, ObjectModel,
    Options, StackState, Tagged, Width, Word,
};
use scuttle_deopt::Reading;
use scuttle_ir::{Allocation, Field, Function, Shape, Space, Type};
use std::mem::offset_of;

const SUM: &str = "function sum -> i64 {
    entry(limit: i64):
      jump top(1, 0)
    top(i: i64, total: i64):
      frame here = @0:3 retry [i, total]
      is_low = lt total, 100
      guard is_low exit here
      more = le i, limit
      branch more, body weight 20, done
    body:
      next = add i, 1
      sum = add total, i
      jump top(next, sum)
    done:
      return total
    }";

/// Stands for the interpreter, which would go on from the rebuilt frames.
const RESUME: &str = "function resume -> i64 {\nentry:\nreturn -1\n}";

#[derive(Default)]
#[repr(C)]
struct Vm {
    state: StackState,
    stack_limit: usize,
    code: CodeSpace,
}

unsafe extern "C" fn deoptimize(context: *mut u8) {
    // SAFETY: `main` passes a `Vm`, and this is the handler of the code in its space.
    let exit = unsafe {
        let vm = &*(context as *const Vm);
        vm.code.taken_exit(&vm.state)
    };
    let translation = exit.translation();
    for frame in translation.frames() {
        for (slot, &source) in frame.slots.iter().enumerate() {
            if let Ok(Reading::Value(raw)) = translation.read(source, &exit) {
                println!(
                    "  slot {slot} at position {}: {}",
                    frame.header.position,
                    raw.word()
                );
            }
        }
    }
}

struct Integers;

impl ObjectModel for Integers {
    fn abi(&self) -> Abi {
        let (state, limit) = (offset_of!(Vm, state), offset_of!(Vm, stack_limit));
        Abi::new(Width::OneWord, state as i32, limit as i32, deoptimize)
    }

    fn boxing(&self, _: Type) -> Boxing {
        Boxing::Inline
    }

    fn box_value(&self, e: &mut Emitter<'_>, _: Type, value: Word) -> Tagged {
        let doubled = e.shl(value, 1);
        Tagged::one(e.or(doubled, 1))
    }

    fn unbox(&self, e: &mut Emitter<'_>, _: Type, value: Tagged) -> Word {
        e.shr(value.first(), 1)
    }

    fn is_box(&self, e: &mut Emitter<'_>, ty: Type, value: Tagged, _: Answers) -> Condition {
        let tag = e.and(value.first(), i64::from(ty == Type::I64));
        !e.equal(tag, 0)
    }

    fn is_object(&self, e: &mut Emitter<'_>, _: Tagged, _: Answers) -> Condition {
        e.equal(0, 1)
    }

    fn field_offset(&self, _: Field) -> i32 {
        no_objects()
    }

    fn element_offset(&self, _: Field) -> i32 {
        no_objects()
    }

    fn length(&self, _: &mut Emitter<'_>, _: Word) -> Word {
        no_objects()
    }

    fn shape_of(&self, _: &mut Emitter<'_>, _: Word) -> Word {
        no_objects()
    }

    fn set_shape(&self, _: &mut Emitter<'_>, _: Word, _: Shape) {
        no_objects()
    }

    fn layout(&self, _: Shape, _: bool) -> Layout {
        no_objects()
    }

    fn allocate(&self, _: &mut Emitter<'_>, _: Space, _: Word) -> Word {
        no_objects()
    }

    fn initialize(&self, _: &mut Emitter<'_>, _: Word, _: Allocation, _: Option<Word>) {
        no_objects()
    }
}

fn no_objects() -> ! {
    unreachable!("this language has no objects")
}

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let (vm, mut backend) = (Vm::default(), Backend::new()?);
    let entry = Entry::new(
        &mut backend,
        &vm.code,
        Integers.abi(),
        &[Type::I64],
        &[Type::I64],
    )?;
    let mut install = |function: Function, options| {
        let compiled = backend.compile(&function, &Integers, &options)?;
        vm.code.install(compiled, |_| no_objects())
    };
    let resume = install(RESUME.parse()?, Options::default())?;
    let sum = install(SUM.parse()?, Options::resuming_at(resume.address()))?;

    for limit in [10, 20] {
        let mut result = [0];
        // SAFETY: the entry has the signature of `sum`, which is installed and touches no memory.
        unsafe {
            entry.call(
                &raw const vm as *mut u8,
                sum.address(),
                &[limit],
                &mut result,
            )
        };
        println!("sum({limit}) gave {}", result[0] as i64);
    }
    Ok(())
}
