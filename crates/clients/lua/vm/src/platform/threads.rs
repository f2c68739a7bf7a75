//! Stacks that are threads, for any host that has `std`.
//!
//! The threads take strict turns: one that sends an [`Order`] or a [`Report`] then waits for the
//! answer, and until that comes touches only its own ends of the channels. So no two ever use the
//! program's data at once, and each message orders all that its sender did before all that its
//! receiver does. That is why they may share what is not `Send`, such as an `Rc`, provided that it
//! does not depend on which thread runs. The client has no thread-local data, holds no lock while Lua
//! code runs, and reads `errno` straight after the call that set it.

use std::cell::Cell;
use std::panic::{self, AssertUnwindSafe};
use std::rc::Rc;
use std::sync::mpsc::{self, Receiver, RecvError, Sender};
use std::{io, mem, thread};

use super::{Switch, Tenancy};

/// Whether a suspended context's frames can be copied away, and its stack used by another.
pub(crate) const CAN_SHARE_STACKS: bool = false;

/// What the system and `std` may take of a thread's stack before its first function runs.
const THREAD_OVERHEAD_BYTES: usize = 256 << 10;

/// A native stack besides the thread's own.
pub struct Stack {
    orders: Sender<Order>,
    reports: Receiver<Report>,
    base: usize,
    thread: Option<thread::JoinHandle<()>>,
}

/// The thread's ends of the channels.
pub(crate) struct Yielder {
    orders: Receiver<Order>,
    reports: Sender<Report>,
}

enum Order {
    Start(Task, usize),
    Resume(usize),
    /// Leave the suspended task by unwinding, or end the thread if it has none.
    Stop,
}

enum Report {
    /// The thread waits for its first order, with its stack from this address down.
    Ready(usize),
    Yielded(usize),
    Finished(thread::Result<()>),
}

type Body<'a> = Box<dyn FnOnce(&Yielder, usize) + 'a>;

struct Task(Body<'static>);

// SAFETY: the threads take turns, and whoever made the task promised that it is tied to none of them.
unsafe impl Send for Task {}

impl Stack {
    /// A stack with `bytes` to use. Only the pages that are touched take memory.
    ///
    /// # Errors
    /// If the system has no room for it.
    pub fn new(bytes: usize) -> io::Result<Stack> {
        let (order_sender, order_receiver) = mpsc::channel();
        let (report_sender, report_receiver) = mpsc::channel();
        let yielder = Yielder {
            orders: order_receiver,
            reports: report_sender,
        };
        let builder = thread::Builder::new().stack_size(bytes + THREAD_OVERHEAD_BYTES);
        let thread = builder.spawn(move || yielder.serve())?;
        let Ok(Report::Ready(base)) = wait_for(&report_receiver) else {
            return Err(io::Error::other("the thread did not start"));
        };
        Ok(Stack {
            orders: order_sender,
            reports: report_receiver,
            base,
            thread: Some(thread),
        })
    }

    /// The address from which it grows down.
    pub(crate) fn base(&self) -> usize {
        self.base
    }

    /// Calls `work` on this stack. A panic goes on in the caller.
    ///
    /// # Safety
    /// The stack is another thread's, which runs while this one waits. So nothing that `work` uses or
    /// returns is tied to one thread, as thread-local data and a lock's guard are.
    pub unsafe fn run<T>(&mut self, work: impl FnOnce() -> T) -> T {
        let mut result = None;
        let body: Body<'_> = Box::new(|_, _| result = Some(work()));
        // SAFETY: the body cannot yield, so it has ended when the report comes.
        let body = unsafe { mem::transmute::<Body<'_>, Body<'static>>(body) };
        if let Report::Finished(Err(payload)) = self.give_turn(Order::Start(Task(body), 0)) {
            panic::resume_unwind(payload);
        }
        result.expect("the work has returned")
    }

    fn give_turn(&self, order: Order) -> Report {
        self.orders.send(order).ok();
        wait_for(&self.reports).expect("the thread lives as long as its stack")
    }
}

impl Drop for Stack {
    fn drop(&mut self) {
        self.orders.send(Order::Stop).ok();
        if let Some(thread) = self.thread.take() {
            thread.join().ok();
        }
    }
}

impl Yielder {
    /// The thread's whole life.
    fn serve(&self) {
        let marker = 0u8;
        let mut report = Report::Ready((&raw const marker).addr());
        while let Order::Start(Task(body), count) = self.give_turn(report) {
            report = Report::Finished(panic::catch_unwind(AssertUnwindSafe(|| body(self, count))));
        }
    }

    /// Goes back to the resumer, and returns the count of the next.
    pub fn suspend(&self, count: usize) -> usize {
        match self.give_turn(Report::Yielded(count)) {
            Order::Resume(count) => count,
            // Unlike `panic!`, this prints nothing.
            Order::Stop => panic::resume_unwind(Box::new(())),
            Order::Start(..) => unreachable!("a stack has one task at a time"),
        }
    }

    fn give_turn(&self, report: Report) -> Order {
        self.reports.send(report).ok();
        wait_for(&self.orders).unwrap_or(Order::Stop)
    }
}

/// A thread that waits takes no signal, so that Ctrl-C ends a read by the one that runs.
fn wait_for<T>(channel: &Receiver<T>) -> Result<T, RecvError> {
    cfg_select! {
        unix => {
            // SAFETY: zeros are a set of signals, and the mask is put back as it was.
            unsafe {
                let mut all: libc::sigset_t = mem::zeroed();
                let mut before: libc::sigset_t = mem::zeroed();
                libc::sigfillset(&mut all);
                libc::pthread_sigmask(libc::SIG_BLOCK, &all, &mut before);
                let message = channel.recv();
                libc::pthread_sigmask(libc::SIG_SETMASK, &before, std::ptr::null_mut());
                message
            }
        }
        _ => { channel.recv() }
    }
}

/// A function that runs on a stack of its own, and can be suspended.
pub(crate) struct Context<T: Tenancy<Stack>, R> {
    tenancy: T,
    state: State,
    result: Rc<Cell<Option<R>>>,
}

enum State {
    New(Task),
    Suspended,
    Finished,
}

impl<T: Tenancy<Stack>, R: 'static> Context<T, R> {
    /// # Safety
    /// `body` is as [`Stack::run`] asks. Whenever it is suspended, its frames own nothing that needs
    /// dropping.
    pub unsafe fn new(tenancy: T, body: impl FnOnce(&Yielder, usize) -> R + 'static) -> Self {
        let result = Rc::new(Cell::new(None));
        let destination = result.clone();
        let task = Task(Box::new(move |yielder, count| {
            destination.set(Some(body(yielder, count)));
        }));
        Context {
            tenancy,
            state: State::New(task),
            result,
        }
    }

    pub fn resume(&mut self, count: usize) -> Switch<R> {
        let order = match mem::replace(&mut self.state, State::Finished) {
            State::New(task) => Order::Start(task, count),
            State::Suspended => Order::Resume(count),
            State::Finished => panic!("a finished context is resumed"),
        };
        match self.tenancy.stack().give_turn(order) {
            Report::Yielded(count) => {
                self.state = State::Suspended;
                Switch::Yield(count)
            }
            Report::Finished(Ok(())) => Switch::Return(self.result.take().expect("it returned")),
            Report::Finished(Err(payload)) => panic::resume_unwind(payload),
            Report::Ready(_) => unreachable!("a thread starts once"),
        }
    }
}

impl<T: Tenancy<Stack>, R> Drop for Context<T, R> {
    fn drop(&mut self) {
        if let State::Suspended = self.state {
            self.tenancy.stack().give_turn(Order::Stop);
        }
    }
}

/// No other stack reads this one.
pub(crate) fn commit_stack<const BYTES: usize>() {}

#[cfg(test)]
mod tests {
    use super::*;

    const BYTES: usize = 1 << 20;

    // SAFETY: each test has one context on a stack at a time.
    unsafe impl Tenancy<Stack> for Rc<Stack> {
        fn stack(&self) -> &Stack {
            self
        }

        fn private_stack(&mut self) -> Option<&mut Stack> {
            Rc::get_mut(self)
        }
    }

    fn new_stack() -> Rc<Stack> {
        Rc::new(Stack::new(BYTES).unwrap())
    }

    fn context(
        stack: &Rc<Stack>,
        body: impl FnOnce(&Yielder, usize) -> usize + 'static,
    ) -> Context<Rc<Stack>, usize> {
        // SAFETY: no body depends on its thread, and this module drops what suspended frames own.
        unsafe { Context::new(stack.clone(), body) }
    }

    #[test]
    fn counts_pass_both_ways_through_nested_contexts() {
        let mut inner = context(&new_stack(), |yielder, first| {
            first * yielder.suspend(first + 1)
        });
        let mut outer = context(&new_stack(), move |yielder, first| {
            assert_eq!(inner.resume(first), Switch::Yield(4));
            assert_eq!(inner.resume(yielder.suspend(7)), Switch::Return(15));
            9
        });
        assert_eq!(outer.resume(3), Switch::Yield(7));
        assert_eq!(outer.resume(5), Switch::Return(9));
    }

    #[test]
    fn a_dropped_context_runs_no_further_and_leaves_its_stack_for_the_next() {
        let (stack, steps) = (new_stack(), Rc::new(Cell::new(0)));
        for resumptions in [0, 1, 2, 1] {
            let counter = steps.clone();
            let mut endless = context(&stack, move |yielder, _| {
                loop {
                    counter.update(|count| count + 1);
                    yielder.suspend(0);
                }
            });
            for _ in 0..resumptions {
                assert_eq!(endless.resume(0), Switch::Yield(0));
            }
            drop(endless);
            assert_eq!((steps.take(), Rc::strong_count(&steps)), (resumptions, 1));
        }
    }

    #[test]
    fn a_panic_reaches_the_resumer() {
        let stack = new_stack();
        let mut failing = context(&stack, |_, count| panic::resume_unwind(Box::new(count)));
        let payload = panic::catch_unwind(AssertUnwindSafe(|| failing.resume(6))).unwrap_err();
        assert_eq!(payload.downcast_ref(), Some(&6usize));
        drop(failing);
        assert_eq!(context(&stack, |_, it| it).resume(2), Switch::Return(2));
    }

    #[test]
    fn work_borrows_from_its_caller_and_has_the_whole_stack() {
        fn descend(floor: usize, lowest: &mut usize) {
            let mut frame = [0u8; 512];
            if frame.as_ptr().addr() > floor {
                descend(floor, lowest);
            }
            *lowest = std::hint::black_box(&mut frame).as_ptr().addr().min(*lowest);
        }

        let mut stack = Stack::new(BYTES).unwrap();
        let (floor, mut lowest) = (stack.base() - BYTES, usize::MAX);
        // SAFETY: the work does not depend on its thread.
        unsafe { stack.run(|| descend(floor, &mut lowest)) };
        assert!((floor - 4096..=floor).contains(&lowest));
    }
}
