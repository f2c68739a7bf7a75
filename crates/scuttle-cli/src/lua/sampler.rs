//! Sampling the program counter with a timer signal.

use std::io;
use std::rc::Rc;
use std::sync::atomic::{AtomicUsize, Ordering};

use libc::{c_int, c_void};

/// Of CPU time. The kernel rounds it up to its own tick.
const PERIOD_NANOSECONDS: libc::c_long = 1_000_000;
/// Samples past this many between two drains are dropped.
const CAPACITY: usize = 1 << 20;

/// Samples the thread that made it, which must be the only one, until it is dropped.
pub struct Sampler {
    timer: libc::timer_t,
    /// The timer's signal carries its address to the handler.
    buffer: Rc<Buffer>,
}

struct Buffer {
    addresses: Vec<AtomicUsize>,
    written: AtomicUsize,
    read: AtomicUsize,
}

fn check(status: c_int) -> io::Result<()> {
    match status {
        0 => Ok(()),
        _ => Err(io::Error::last_os_error()),
    }
}

impl Sampler {
    pub fn start() -> io::Result<Self> {
        let buffer = Rc::new(Buffer {
            addresses: (0..CAPACITY).map(|_| AtomicUsize::new(0)).collect(),
            written: AtomicUsize::new(0),
            read: AtomicUsize::new(0),
        });
        let handler: extern "C" fn(c_int, *mut libc::siginfo_t, *mut c_void) = take_sample;
        // SAFETY: zeros are valid for these structures, and the buffer outlives the timer.
        unsafe {
            let mut action: libc::sigaction = std::mem::zeroed();
            action.sa_sigaction = handler as libc::sighandler_t;
            // A coroutine's stack may have no room for a signal's frame.
            action.sa_flags = libc::SA_SIGINFO | libc::SA_RESTART | libc::SA_ONSTACK;
            check(libc::sigaction(
                libc::SIGPROF,
                &action,
                std::ptr::null_mut(),
            ))?;

            let mut event: libc::sigevent = std::mem::zeroed();
            event.sigev_notify = libc::SIGEV_SIGNAL;
            event.sigev_signo = libc::SIGPROF;
            event.sigev_value.sival_ptr = Rc::as_ptr(&buffer).cast_mut().cast();
            let mut timer = std::mem::zeroed();
            check(libc::timer_create(
                libc::CLOCK_THREAD_CPUTIME_ID,
                &mut event,
                &mut timer,
            ))?;
            let sampler = Self { timer, buffer };

            let mut times: libc::itimerspec = std::mem::zeroed();
            times.it_value.tv_nsec = PERIOD_NANOSECONDS;
            times.it_interval.tv_nsec = PERIOD_NANOSECONDS;
            check(libc::timer_settime(timer, 0, &times, std::ptr::null_mut()))?;
            Ok(sampler)
        }
    }

    /// Shows `visit` each address that has been sampled since the last call.
    pub fn drain(&self, mut visit: impl FnMut(usize)) {
        let buffer = &*self.buffer;
        let written = buffer.written.load(Ordering::Acquire);
        for number in buffer.read.load(Ordering::Relaxed)..written {
            visit(buffer.addresses[number % CAPACITY].load(Ordering::Relaxed));
        }
        buffer.read.store(written, Ordering::Release);
    }
}

impl Drop for Sampler {
    fn drop(&mut self) {
        // SAFETY: the timer exists. Ignoring the signal discards one that is pending.
        unsafe {
            libc::timer_delete(self.timer);
            libc::signal(libc::SIGPROF, libc::SIG_IGN);
        }
    }
}

extern "C" fn take_sample(_: c_int, info: *mut libc::siginfo_t, context: *mut c_void) {
    // SAFETY: the kernel passes both, and the only timer with this signal carries a live buffer.
    let (buffer, machine) = unsafe {
        if (*info).si_code != libc::SI_TIMER {
            return;
        }
        let buffer = &*(*info).si_value().sival_ptr.cast::<Buffer>();
        (buffer, &(*context.cast::<libc::ucontext_t>()).uc_mcontext)
    };
    #[cfg(target_arch = "x86_64")]
    let address = machine.gregs[libc::REG_RIP as usize] as usize;
    #[cfg(target_arch = "aarch64")]
    let address = machine.pc as usize;
    let written = buffer.written.load(Ordering::Relaxed);
    if written - buffer.read.load(Ordering::Acquire) < CAPACITY {
        buffer.addresses[written % CAPACITY].store(address, Ordering::Relaxed);
        buffer.written.store(written + 1, Ordering::Release);
    }
}
