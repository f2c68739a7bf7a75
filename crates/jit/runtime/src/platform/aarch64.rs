//! AArch64. The context is in `x21`. Compiled code keeps nothing in `x16` and `x17` across a call, and
//! never uses `x18`, which Apple reserves.

use super::thunk::Thunk;
use crate::stack::state::offsets;

/// Whether code can be run on this host.
pub const IS_SUPPORTED: bool = true;

/// Whether a call leaves its return address on the stack.
pub const CALL_PUSHES_RETURN_ADDRESS: bool = false;

/// Adds `thunk` to `code`, and gives the offset of its start. Its literals follow its instructions.
pub fn append_thunk(code: &mut Vec<u8>, state_offset: i32, thunk: Thunk) -> usize {
    let start = code.len().next_multiple_of(8);
    code.resize(start, 0);
    let (instructions, literals): ([u32; 6], &[i64]) = match thunk {
        Thunk::Preserving {
            target,
            returns_in_memory,
        } => {
            let stub = match returns_in_memory {
                true => preserve_and_call::<1> as *const (),
                false => preserve_and_call::<0> as *const (),
            };
            let instructions = [
                0xa9bf_7bfd, // stp x29, x30, [sp, #-16]!
                0xa9bf_07e0, // stp x0, x1, [sp, #-16]!
                0x5800_0080, // ldr x0, target
                0x5800_00a1, // ldr x1, state_offset
                0x5800_00d0, // ldr x16, stub
                0xd61f_0200, // br x16
            ];
            (instructions, &[target as i64, state_offset.into(), stub as i64])
        }
        Thunk::Recording => {
            let instructions = [
                0x5800_00d0, // ldr x16, walk_start
                0xf870_6ab0, // ldr x16, [x21, x16]
                0xf85f_0211, // ldur x17, [x16, #-16]
                0xa93f_7a1d, // stp x29, x30, [x16, #-16]
                0xd61f_0220, // br x17
                0,
            ];
            (instructions, &[(state_offset + offsets::WALK_START).into()])
        }
    };
    code.extend(instructions.iter().flat_map(|it| it.to_le_bytes()));
    code.extend(literals.iter().flat_map(|it| it.to_le_bytes()));
    start
}

/// Completes the `bl` in `field`, which goes `distance` bytes, unless that is too far.
pub fn link_call(field: &mut [u8; 4], distance: i64) -> Option<()> {
    if !(-1 << 27..1 << 27).contains(&distance) {
        return None;
    }
    let instructions = (distance >> 2) as u32 & 0x03ff_ffff;
    *field = (u32::from_le_bytes(*field) | instructions).to_le_bytes();
    Some(())
}

/// Makes the processor fetch the bytes that have just been written. The kernel does so only when a
/// page first becomes executable, and code pages are written many times.
///
/// # Safety
/// The bytes are mapped and readable.
pub(super) unsafe fn flush_instruction_cache(start: *const u8, size: usize) {
    // SAFETY: the caller vouches for the bytes.
    let flushed = unsafe { clear_cache::clear_cache(start, start.add(size)) };
    assert!(flushed, "a process may flush its own code");
}

/// The stub of [`Thunk::Preserving`], with the target in `x0` and the state's offset in `x1`. Its
/// frame has `q0` to `q31`, then `x2` to `x15` as if from `x0`, which leaves room for the state.
// SAFETY: only thunks come here, having pushed a frame record and then `x0` and `x1`. All registers
// that the target may clobber and that compiled code uses are restored.
#[unsafe(naked)]
unsafe extern "C" fn preserve_and_call<const RETURNS_IN_MEMORY: u8>() {
    std::arch::naked_asm!(
        // `bti c`, for a program that is built with branch protection.
        "hint #34",
        "add x29, sp, #16",
        "sub sp, sp, #640",
        ".irp n, 0,1,2,3,4,5,6,7,8,9,10,11,12,13,14,15,16,17,18,19,20,21,22,23,24,25,26,27,28,29,30,31",
        "str q\\n, [sp, #16 * \\n]",
        ".endr",
        ".irp n, 2,3,4,5,6,7,8,9,10,11,12,13,14,15",
        "str x\\n, [sp, #512 + 8 * \\n]",
        ".endr",
        "mov x17, x0",
        "add x16, x21, x1",
        "str x16, [sp, #512]",
        "add x0, x29, #16",
        "str x0, [x16, #{walk_start}]",

        "mov x0, x21",
        ".if {returns_in_memory}",
        "ldp x8, x1, [x16, #{arguments}]",
        "ldp x2, x3, [x16, #{arguments} + 16]",
        "ldr x4, [x16, #{arguments} + 32]",
        ".else",
        "ldp x1, x2, [x16, #{arguments}]",
        "ldp x3, x4, [x16, #{arguments} + 16]",
        "ldr x5, [x16, #{arguments} + 32]",
        ".endif",
        "blr x17",

        "ldr x16, [sp, #512]",
        "stp x0, x1, [x16, #{arguments}]",
        ".irp n, 0,1,2,3,4,5,6,7,8,9,10,11,12,13,14,15,16,17,18,19,20,21,22,23,24,25,26,27,28,29,30,31",
        "ldr q\\n, [sp, #16 * \\n]",
        ".endr",
        ".irp n, 2,3,4,5,6,7,8,9,10,11,12,13,14,15",
        "ldr x\\n, [sp, #512 + 8 * \\n]",
        ".endr",
        "add sp, sp, #640",
        "ldp x0, x1, [sp], #16",
        "ldp x29, x30, [sp], #16",
        "ret",
        returns_in_memory = const RETURNS_IN_MEMORY,
        walk_start = const offsets::WALK_START,
        arguments = const offsets::ARGUMENTS,
    )
}
