//! The way from a slow path into the runtime, with every register preserved.
//!
//! A slow path calls a thunk after its function's code. The thunk names the target and the
//! [`StackState`](crate::StackState), and jumps to the one stub that saves the registers.

use super::state::offsets;

pub(crate) fn append_thunk(code: &mut Vec<u8>, state_offset: i32, target: usize) {
    // push rax; push r11; lea r11, [r15 + state_offset]
    code.extend([0x50, 0x41, 0x53, 0x4d, 0x8d, 0x9f]);
    code.extend(state_offset.to_le_bytes());
    // movabs rax, target
    code.extend([0x48, 0xb8]);
    code.extend(target.to_le_bytes());
    // jmp [rip], with the address after it
    code.extend([0xff, 0x25, 0, 0, 0, 0]);
    code.extend((preserve_and_call as *const () as usize).to_le_bytes());
}

/// Calls `rax` with the context and the arguments in the state at `r11`, and leaves the results
/// there. The caller's stack pointer, 352 bytes above the saved vectors, is noted for stack walks.
// SAFETY: only thunks come here, with the return address, `rax` and `r11` on a stack that was
// aligned before the call. All registers that the target may clobber are restored.
#[unsafe(naked)]
unsafe extern "C" fn preserve_and_call() {
    std::arch::naked_asm!(
        ".irp register, rcx, rdx, rsi, rdi, r8, r9, r10, r11",
        "push \\register",
        ".endr",
        "sub rsp, 264",
        ".irp n, 0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15",
        "movaps [rsp + 16 * \\n], xmm\\n",
        ".endr",
        "lea rdi, [rsp + 352]",
        "mov [r11 + {stack_pointer}], rdi",
        "mov rdi, r15",
        "mov rsi, [r11 + {arguments}]",
        "mov rdx, [r11 + {arguments} + 8]",
        "mov rcx, [r11 + {arguments} + 16]",
        "mov r8, [r11 + {arguments} + 24]",
        "mov r9, [r11 + {arguments} + 32]",
        "call rax",
        ".irp n, 0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15",
        "movaps xmm\\n, [rsp + 16 * \\n]",
        ".endr",
        "add rsp, 264",
        "pop r11",
        "mov [r11 + {arguments}], rax",
        "mov [r11 + {arguments} + 8], rdx",
        ".irp register, r10, r9, r8, rdi, rsi, rdx, rcx, r11, rax",
        "pop \\register",
        ".endr",
        "ret",
        stack_pointer = const offsets::STACK_POINTER,
        arguments = const offsets::ARGUMENTS,
    )
}
