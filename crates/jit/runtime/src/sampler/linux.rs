//! A signal for each tick of a thread's CPU time, and reading memory that may not be there.

use super::unwind::Registers;
use libc::{c_int, c_void};
use std::os::fd::{AsRawFd, FromRawFd, OwnedFd};
use std::{io, mem, ptr};

/// The kernel rounds it up to its own tick, and counts the periods that it has passed over.
const PERIOD: libc::timespec = libc::timespec {
    tv_sec: 0,
    tv_nsec: 1_000_000,
};
/// The thread may be on a coroutine's stack that has no room, so the handler has its own.
const STACK_BYTES: usize = 128 << 10;

/// Calls a function on its `T` from a signal handler, until it is stopped or dropped.
pub(super) struct Timer<T> {
    // Dropped first, which ends the signals.
    signals: Signals,
    shared: Shared<T>,
}

/// The signal carries the address of this.
struct Target<T> {
    state: T,
    tick: fn(&mut T, Registers, u64),
    timer: libc::timer_t,
}

/// Not a `Box`, whose moves would claim that the handler's pointer does not exist.
struct Shared<T>(Vec<Target<T>>);

struct Signals {
    timer: Option<libc::timer_t>,
    earlier_stack: libc::stack_t,
    _stack: Vec<u8>,
}

fn check(status: c_int) -> io::Result<()> {
    match status {
        0 => Ok(()),
        _ => Err(io::Error::last_os_error()),
    }
}

impl<T> Timer<T> {
    /// `tick` gets the interrupted registers, and the milliseconds since its last call.
    ///
    /// # Safety
    /// `tick` is fit for a signal handler. Only timers of this `T` use `SIGPROF`, at most one to a
    /// thread, and nothing changes the thread's signal stack while this one lives.
    pub unsafe fn start(state: T, tick: fn(&mut T, Registers, u64)) -> io::Result<Self> {
        let timer = ptr::null_mut();
        let mut shared = Shared(vec![Target { state, tick, timer }]);
        let (target, mut signals) = (shared.0.as_mut_ptr(), Signals::on_own_stack()?);
        let handler: extern "C" fn(c_int, *mut libc::siginfo_t, *mut c_void) = handle::<T>;
        // SAFETY: zeros are valid for these structures, and the target outlives the signals.
        unsafe {
            let mut action: libc::sigaction = mem::zeroed();
            action.sa_sigaction = handler as libc::sighandler_t;
            action.sa_flags = libc::SA_SIGINFO | libc::SA_RESTART | libc::SA_ONSTACK;
            check(libc::sigaction(libc::SIGPROF, &action, ptr::null_mut()))?;

            let mut event: libc::sigevent = mem::zeroed();
            event.sigev_notify = libc::SIGEV_THREAD_ID;
            event.sigev_notify_thread_id = libc::gettid();
            event.sigev_signo = libc::SIGPROF;
            event.sigev_value.sival_ptr = target.cast();
            let clock = libc::CLOCK_THREAD_CPUTIME_ID;
            check(libc::timer_create(
                clock,
                &mut event,
                &raw mut (*target).timer,
            ))?;
            let timer = *signals.timer.insert((*target).timer);

            let times = libc::itimerspec {
                it_interval: PERIOD,
                it_value: PERIOD,
            };
            check(libc::timer_settime(timer, 0, &times, ptr::null_mut()))?;
        }
        Ok(Self { signals, shared })
    }

    pub fn stop(mut self) -> T {
        drop(self.signals);
        self.shared.0.remove(0).state
    }
}

impl Signals {
    fn on_own_stack() -> io::Result<Self> {
        let mut stack = vec![0; STACK_BYTES];
        let own = libc::stack_t {
            ss_sp: stack.as_mut_ptr().cast(),
            ss_flags: 0,
            ss_size: STACK_BYTES,
        };
        let mut earlier_stack = own;
        // SAFETY: the memory is kept until the earlier stack has been put back.
        check(unsafe { libc::sigaltstack(&own, &mut earlier_stack) })?;
        Ok(Self {
            timer: None,
            earlier_stack,
            _stack: stack,
        })
    }
}

impl Drop for Signals {
    fn drop(&mut self) {
        // SAFETY: the timer exists, and zeros are valid for these structures.
        unsafe {
            let (mut signal, mut mask) = (mem::zeroed(), mem::zeroed());
            libc::sigemptyset(&mut signal);
            libc::sigaddset(&mut signal, libc::SIGPROF);
            libc::pthread_sigmask(libc::SIG_BLOCK, &signal, &mut mask);
            if let Some(timer) = self.timer {
                libc::timer_delete(timer);
            }
            // A signal that is pending would outlive its target.
            libc::sigtimedwait(&signal, ptr::null_mut(), &mem::zeroed());
            libc::pthread_sigmask(libc::SIG_SETMASK, &mask, ptr::null_mut());
            libc::sigaltstack(&self.earlier_stack, ptr::null_mut());
        }
    }
}

extern "C" fn handle<T>(_: c_int, info: *mut libc::siginfo_t, context: *mut c_void) {
    // SAFETY: the kernel passes both. A timer with this signal carries a live target, which only
    // this handler touches, and the signal is blocked while it runs.
    unsafe {
        if (*info).si_code != libc::SI_TIMER {
            return;
        }
        let errno = *libc::__errno_location();
        let target = &mut *(*info).si_value().sival_ptr.cast::<Target<T>>();
        let registers = registers_of(&(*context.cast::<libc::ucontext_t>()).uc_mcontext);
        let passed_over = u64::try_from(libc::timer_getoverrun(target.timer)).unwrap_or(0);
        (target.tick)(&mut target.state, registers, 1 + passed_over);
        *libc::__errno_location() = errno;
    }
}

#[cfg(target_arch = "x86_64")]
fn registers_of(machine: &libc::mcontext_t) -> Registers {
    let register = |number: c_int| machine.gregs[number as usize] as usize;
    Registers {
        program_counter: register(libc::REG_RIP),
        stack_pointer: register(libc::REG_RSP),
        frame_pointer: register(libc::REG_RBP),
        link: None,
    }
}

#[cfg(target_arch = "aarch64")]
fn registers_of(machine: &libc::mcontext_t) -> Registers {
    Registers {
        program_counter: machine.pc as usize,
        stack_pointer: machine.sp as usize,
        frame_pointer: machine.regs[29] as usize,
        link: Some(machine.regs[30] as usize),
    }
}

/// Reads memory by sending it through a pipe, so that the kernel checks the address. Emulators and
/// sandboxes often lack `process_vm_readv`.
pub(super) struct Reader {
    output: OwnedFd,
    input: OwnedFd,
}

impl Reader {
    pub fn new() -> io::Result<Self> {
        let mut ends = [0; 2];
        // SAFETY: the call fills the array with two new descriptors, which nothing else owns.
        let [output, input] = unsafe {
            check(libc::pipe2(ends.as_mut_ptr(), libc::O_CLOEXEC | libc::O_NONBLOCK))?;
            ends.map(|end| OwnedFd::from_raw_fd(end))
        };
        Ok(Self { output, input })
    }

    /// Fills `words`, at most a page, from `address`. Says whether all of that could be read.
    pub fn read(&self, address: usize, words: &mut [usize]) -> bool {
        let size = size_of_val(words);
        // SAFETY: the kernel writes only `words`, and checks the other address itself. The pipe is
        // read even after a failed write, so it is empty for the next.
        let length = unsafe {
            libc::write(self.input.as_raw_fd(), address as *const c_void, size);
            libc::read(self.output.as_raw_fd(), words.as_mut_ptr().cast(), size)
        };
        length == size as isize
    }
}
