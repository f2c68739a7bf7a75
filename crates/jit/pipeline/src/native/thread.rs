//! Compiling on a thread of its own.

use super::{Compiler, Work};
use crate::Options;
use std::{
    io,
    panic::{AssertUnwindSafe, catch_unwind},
    sync::{
        Arc, Mutex, PoisonError,
        atomic::{AtomicUsize, Ordering},
        mpsc::{self, Receiver, Sender, TryRecvError},
    },
};

/// Cranelift recurses on some inputs. The pages are not touched until it does.
const STACK_BYTES: usize = 16 << 20;

type Job = Box<dyn FnOnce(&mut Compiler, &Shared) + Send>;

/// A thread with a [`Compiler`], which does jobs in the order in which they come.
///
/// The client builds a function and notes its assumptions in an `Attempt`, submits it, and goes on.
/// Later it polls the ticket, and `Attempt::install` checks that the assumptions still hold. Meanwhile
/// the client keeps alive the objects that the function names.
///
/// Dropping this does not wait: the thread ends after the job that it is doing.
///
/// ```
/// use scuttle_pipeline::{CompilerThread, Options};
///
/// let thread = CompilerThread::spawn(Options::default())?;
/// let function = "function f -> i64 {\nentry(x: i64):\ny = add x, 0\nreturn y\n}".parse()?;
/// let ticket = thread.submit(|compiler| {
///     let prepared = compiler.prepare(function, None).ok()?;
///     Some(compiler.optimizer_mut().optimize(prepared).to_string())
/// });
/// assert!(!ticket.wait().flatten().unwrap().contains("add"));
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Debug)]
pub struct CompilerThread {
    jobs: Sender<Job>,
    shared: Arc<Shared>,
}

#[derive(Debug, Default)]
struct Shared {
    backlog: AtomicUsize,
    work: Mutex<Work>,
}

/// The result of a job, once there is one. Dropping it cancels a job that has not begun.
#[derive(Debug)]
pub struct Ticket<T> {
    result: Receiver<T>,
    /// The job holds this weakly.
    _wanted: Arc<()>,
}

/// How far a job has got.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Progress<T> {
    /// It has not ended.
    Waiting,
    /// It has given this.
    Done(T),
    /// It has panicked, or its result has been taken. The thread goes on with the next.
    Panicked,
}

impl CompilerThread {
    /// Starts the thread.
    ///
    /// # Errors
    /// If the processor is not supported, or the system gives no thread.
    pub fn spawn(options: Options) -> io::Result<Self> {
        let compiler = Compiler::new(options).map_err(io::Error::other)?;
        let (jobs, queue) = mpsc::channel();
        let shared = Arc::<Shared>::default();
        let theirs = shared.clone();
        let builder = std::thread::Builder::new().name("scuttle compiler".to_owned());
        builder
            .stack_size(STACK_BYTES)
            .spawn(move || serve(compiler, &queue, &theirs))?;
        Ok(Self { jobs, shared })
    }

    /// Has the thread do `job`, after those before it.
    pub fn submit<T: Send + 'static>(
        &self,
        job: impl FnOnce(&mut Compiler) -> T + Send + 'static,
    ) -> Ticket<T> {
        let (sender, result) = mpsc::sync_channel(1);
        let wanted = Arc::new(());
        let is_wanted = Arc::downgrade(&wanted);
        let job: Job = Box::new(move |compiler, shared| {
            if is_wanted.strong_count() > 0 {
                let result = job(compiler);
                *shared.work.lock().unwrap_or_else(PoisonError::into_inner) = compiler.work();
                sender.send(result).ok();
            }
        });
        self.shared.backlog.fetch_add(1, Ordering::Relaxed);
        if self.jobs.send(job).is_err() {
            self.shared.backlog.fetch_sub(1, Ordering::Relaxed);
        }
        Ticket {
            result,
            _wanted: wanted,
        }
    }

    /// How many jobs have not ended.
    pub fn backlog(&self) -> usize {
        self.shared.backlog.load(Ordering::Relaxed)
    }

    /// What the jobs that have ended have cost.
    pub fn work(&self) -> Work {
        let work = self.shared.work.lock();
        work.unwrap_or_else(PoisonError::into_inner).clone()
    }
}

fn serve(mut compiler: Compiler, queue: &Receiver<Job>, shared: &Shared) {
    for job in queue {
        let outcome = catch_unwind(AssertUnwindSafe(|| job(&mut compiler, shared)));
        if outcome.is_err() {
            compiler.recover();
        }
        shared.backlog.fetch_sub(1, Ordering::Relaxed);
    }
}

impl<T> Ticket<T> {
    /// Takes the result, if there is one by now.
    pub fn poll(&mut self) -> Progress<T> {
        match self.result.try_recv() {
            Ok(result) => Progress::Done(result),
            Err(TryRecvError::Empty) => Progress::Waiting,
            Err(TryRecvError::Disconnected) => Progress::Panicked,
        }
    }

    /// Waits for the result; `None` if the job panics.
    pub fn wait(self) -> Option<T> {
        self.result.recv().ok()
    }
}
