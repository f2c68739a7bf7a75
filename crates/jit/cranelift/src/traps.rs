//! Pointing the conditional traps that stand for guards at their exits.
//!
//! Such an exit has all of its values in their homes, and the call of the deopt handler needs no
//! register. So a stub after the code only writes the exit's number to the frame and goes to that call.

use crate::Error;
use cranelift_codegen::ir::TrapCode;
use rustc_hash::FxHashMap;
use std::ops::Range;

/// The code of those traps.
pub(crate) const GUARD: TrapCode = TrapCode::unwrap_user(2);

/// A guard in the machine code.
pub(crate) struct Trap {
    /// The number of its exit.
    pub exit: u32,
    /// The instructions that have its conditional jump.
    pub test: Range<usize>,
    /// The trapping instruction that the jump goes to.
    pub offset: usize,
}

/// Where every stub goes.
#[derive(Clone, Copy)]
pub(crate) struct Handler {
    /// The offset that the call of the deopt handler returns to.
    pub return_offset: usize,
    /// How far the word for the exit's number is below the frame pointer.
    pub number_depth: u32,
}

/// Appends a stub for each exit of `traps`, and makes them go there.
pub(crate) fn link(code: &mut Vec<u8>, traps: &[Trap], handler: Handler) -> Result<(), Error> {
    let linked = match cfg!(target_arch = "aarch64") {
        true => link_for::<Aarch64>(code, traps, handler),
        false => link_for::<X86_64>(code, traps, handler),
    };
    linked.ok_or_else(|| Error::Limit("a guard cannot be linked to its exit".into()))
}

fn link_for<P: Processor>(code: &mut Vec<u8>, traps: &[Trap], handler: Handler) -> Option<()> {
    let common = P::append_common(code, handler)?;
    let mut stubs = FxHashMap::default();
    for trap in traps {
        let stub = *stubs.entry(trap.exit).or_insert(code.len());
        if stub == code.len() {
            P::append_stub(code, trap.exit, common)?;
        }
        P::redirect(code, trap, stub)?;
    }
    Some(())
}

/// Each gives `None` if a jump cannot be made.
trait Processor {
    /// The end of every stub, which has the exit's number in a scratch register. Gives its offset.
    fn append_common(code: &mut Vec<u8>, handler: Handler) -> Option<usize>;
    fn append_stub(code: &mut Vec<u8>, exit: u32, common: usize) -> Option<()>;
    fn redirect(code: &mut [u8], trap: &Trap, stub: usize) -> Option<()>;
}

struct X86_64;

impl X86_64 {
    /// The operand of a jump that ends at `end`.
    fn displacement(end: usize, target: usize) -> Option<[u8; 4]> {
        Some(
            i32::try_from(target as i64 - end as i64)
                .ok()?
                .to_le_bytes(),
        )
    }

    fn append_jump(code: &mut Vec<u8>, target: usize) -> Option<()> {
        code.push(0xe9);
        code.extend(Self::displacement(code.len() + 4, target)?);
        Some(())
    }
}

impl Processor for X86_64 {
    fn append_common(code: &mut Vec<u8>, handler: Handler) -> Option<usize> {
        let start = code.len();
        // mov [rbp - number_depth], eax
        code.extend([0x89, 0x85]);
        code.extend((-i32::try_from(handler.number_depth).ok()?).to_le_bytes());
        Self::append_jump(code, handler.return_offset - 5)?;
        Some(start)
    }

    fn append_stub(code: &mut Vec<u8>, exit: u32, common: usize) -> Option<()> {
        // mov eax, exit
        code.push(0xb8);
        code.extend(exit.to_le_bytes());
        Self::append_jump(code, common)
    }

    /// The trap is too short to be replaced by a jump, so the conditional jump is changed. An operand
    /// could have the same six bytes; only if nothing else has them is it known which is which.
    fn redirect(code: &mut [u8], trap: &Trap, stub: usize) -> Option<()> {
        let mut ends = (trap.test.start + 6..=trap.test.end).filter(|&end| {
            matches!(code[end - 6..end - 4], [0x0f, 0x80..=0x8f])
                && Self::displacement(end, trap.offset).is_some_and(|it| code[end - 4..end] == it)
        });
        let (Some(end), None) = (ends.next(), ends.next()) else {
            return None;
        };
        code[end - 4..end].copy_from_slice(&Self::displacement(end, stub)?);
        Some(())
    }
}

struct Aarch64;

impl Aarch64 {
    /// `b target`, for the offset `at`.
    fn branch(at: usize, target: usize) -> Option<[u8; 4]> {
        let distance = target as i64 - at as i64;
        let instruction = 0x1400_0000 | (distance >> 2) as u32 & 0x03ff_ffff;
        (-1 << 27..1 << 27)
            .contains(&distance)
            .then(|| instruction.to_le_bytes())
    }

    /// `movz` and `movk`, to a 32-bit register.
    fn append_move(code: &mut Vec<u8>, register: u32, constant: u32) {
        code.extend((0x5280_0000 | (constant & 0xffff) << 5 | register).to_le_bytes());
        code.extend((0x72a0_0000 | (constant >> 16) << 5 | register).to_le_bytes());
    }
}

impl Processor for Aarch64 {
    fn append_common(code: &mut Vec<u8>, handler: Handler) -> Option<usize> {
        let start = code.len().next_multiple_of(4);
        code.resize(start, 0);
        Self::append_move(code, 17, handler.number_depth);
        code.extend(0xcb11_03b1_u32.to_le_bytes()); // sub x17, x29, x17
        code.extend(0xb900_0230_u32.to_le_bytes()); // str w16, [x17]
        code.extend(Self::branch(code.len(), handler.return_offset - 4)?);
        Some(start)
    }

    fn append_stub(code: &mut Vec<u8>, exit: u32, common: usize) -> Option<()> {
        Self::append_move(code, 16, exit);
        code.extend(Self::branch(code.len(), common)?);
        Some(())
    }

    fn redirect(code: &mut [u8], trap: &Trap, stub: usize) -> Option<()> {
        code[trap.offset..][..4].copy_from_slice(&Self::branch(trap.offset, stub)?);
        Some(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_operand_that_looks_like_the_jump_is_never_changed() {
        let trap = |start| Trap {
            exit: 0,
            test: start..16,
            offset: 16,
        };
        // movabs rax, (what would be a jump to the trap); jne trap; ud2
        let mut code = *b"\x48\xb8\x0f\x85\x08\0\0\0\0\0\x0f\x85\0\0\0\0\x0f\x0b";
        let before = code;
        assert_eq!(X86_64::redirect(&mut code, &trap(0), 20), None);
        assert_eq!(code, before);
        assert_eq!(X86_64::redirect(&mut code, &trap(10), 20), Some(()));
        assert_eq!(code[10..16], *b"\x0f\x85\x04\0\0\0");
    }
}
