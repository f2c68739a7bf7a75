//! x86-64, with the System V or the Windows convention. The context is in `r15`.

use super::thunk::Thunk;
use crate::stack::state::offsets;

/// Whether code can be run on this host.
pub const IS_SUPPORTED: bool = true;

/// Whether a call leaves its return address on the stack.
pub const CALL_PUSHES_RETURN_ADDRESS: bool = true;

/// Adds `thunk` to `code`, and gives the offset of its start.
pub fn append_thunk(code: &mut Vec<u8>, state_offset: i32, thunk: Thunk) -> usize {
    let Thunk::Preserving {
        target,
        returns_in_memory,
    } = thunk
    else {
        unreachable!("a call records its own return address");
    };
    let stub = match returns_in_memory {
        true => preserve_and_call::<1> as *const (),
        false => preserve_and_call::<0> as *const (),
    };
    let start = code.len();
    // push rax; push r11; lea r11, [r15 + state_offset]
    code.extend([0x50, 0x41, 0x53, 0x4d, 0x8d, 0x9f]);
    code.extend(state_offset.to_le_bytes());
    // movabs rax, target
    code.extend([0x48, 0xb8]);
    code.extend(target.to_le_bytes());
    // jmp [rip], with the address after it
    code.extend([0xff, 0x25, 0, 0, 0, 0]);
    code.extend((stub as usize).to_le_bytes());
    start
}

/// Completes the `field` of a call that goes `distance` bytes, unless that is too far.
pub fn link_call(field: &mut [u8; 4], distance: i64) -> Option<()> {
    *field = i32::try_from(distance).ok()?.to_le_bytes();
    Some(())
}

/// The processor keeps its caches coherent, but Windows asks to be told of new code all the same.
///
/// # Safety
/// The bytes are mapped.
#[cfg_attr(not(windows), expect(unused_variables))]
pub(super) unsafe fn flush_instruction_cache(start: *const u8, size: usize) {
    #[cfg(windows)]
    {
        use windows_sys::Win32::System::Diagnostics::Debug::FlushInstructionCache;
        use windows_sys::Win32::System::Threading::GetCurrentProcess;
        // SAFETY: the caller vouches for the bytes.
        let flushed = unsafe { FlushInstructionCache(GetCurrentProcess(), start.cast(), size) };
        assert!(flushed != 0, "a process may flush its own code");
    }
}

/// The room that a callee on Windows expects: for its four register arguments, and two more.
const OUTGOING: usize = if cfg!(windows) { 48 } else { 0 };

/// The stub of [`Thunk::Preserving`], with the target in `rax` and the state in `r11`. The caller's
/// stack pointer is 352 bytes above the saved vectors.
// SAFETY: only thunks come here, with the return address, `rax` and `r11` on a stack that was
// aligned before the call. All registers that the target may clobber are restored.
#[unsafe(naked)]
unsafe extern "C" fn preserve_and_call<const RETURNS_IN_MEMORY: u8>() {
    std::arch::naked_asm!(
        ".irp register, rcx, rdx, rsi, rdi, r8, r9, r10, r11",
        "push \\register",
        ".endr",
        "sub rsp, {outgoing} + 264",
        ".irp n, 0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15",
        "movaps [rsp + {outgoing} + 16 * \\n], xmm\\n",
        ".endr",
        "lea rdi, [rsp + {outgoing} + 352]",
        "mov [r11 + {walk_start}], rdi",

        ".if {is_windows}",
        "mov rcx, r15",
        "mov rdx, [r11 + {arguments}]",
        "mov r8, [r11 + {arguments} + 8]",
        "mov r9, [r11 + {arguments} + 16]",
        "movups xmm0, [r11 + {arguments} + 24]",
        "movaps [rsp + 32], xmm0",
        ".if {returns_in_memory}",
        "xchg rcx, rdx",
        ".endif",
        ".else",
        "mov rdi, r15",
        "mov rsi, [r11 + {arguments}]",
        "mov rdx, [r11 + {arguments} + 8]",
        "mov rcx, [r11 + {arguments} + 16]",
        "mov r8, [r11 + {arguments} + 24]",
        "mov r9, [r11 + {arguments} + 32]",
        ".if {returns_in_memory}",
        "xchg rdi, rsi",
        ".endif",
        ".endif",
        "call rax",

        ".irp n, 0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15",
        "movaps xmm\\n, [rsp + {outgoing} + 16 * \\n]",
        ".endr",
        "add rsp, {outgoing} + 264",
        "pop r11",
        "mov [r11 + {arguments}], rax",
        "mov [r11 + {arguments} + 8], rdx",
        ".irp register, r10, r9, r8, rdi, rsi, rdx, rcx, r11, rax",
        "pop \\register",
        ".endr",
        "ret",
        is_windows = const cfg!(windows) as u8,
        returns_in_memory = const RETURNS_IN_MEMORY,
        outgoing = const OUTGOING,
        walk_start = const offsets::WALK_START,
        arguments = const offsets::ARGUMENTS,
    )
}
