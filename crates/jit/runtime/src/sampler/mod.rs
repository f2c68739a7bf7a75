//! A sampling profiler for compiled code, and for the frames of a client's interpreter.
//!
//! The signal handler allocates nothing: it counts stacks in a tree whose room is reserved.

mod memory;
mod unwind;

cfg_select! {
    all(
        target_os = "linux",
        target_pointer_width = "64",
        any(target_arch = "x86_64", target_arch = "aarch64"),
    ) => {
        mod linux;
        use linux as system;
    }
    _ => {
        mod elsewhere;
        use elsewhere as system;
    }
}

use crate::{CodeSpace, StackState};
use rustc_hash::FxHashMap;
use std::sync::atomic::{AtomicU8, Ordering};
use std::{fmt, io, ops::ControlFlow};
use system::Timer;
use unwind::{Registers, Unwinder};

pub use memory::SampledMemory;

/// How many frames of distinct stacks there is room for.
const MOST_NODES: usize = 200_000;

/// Samples the stack of the thread that started it, for each millisecond of its CPU time.
///
/// ```
/// use scuttle_runtime::{CodeSpace, SampledFrame, Sampler, StackState};
/// use std::sync::atomic::AtomicU8;
///
/// let (space, state, activity) = (CodeSpace::new(), StackState::default(), AtomicU8::new(3));
/// // SAFETY: the state and the activity outlive the sampler, which is the only user of SIGPROF.
/// if let Ok(sampler) = unsafe { Sampler::start(&space, &state, Some(&activity)) } {
///     std::hint::black_box((0..3_000_000u64).map(|n| n % 7).sum::<u64>());
///     for sample in sampler.finish() {
///         assert_eq!(sample.stack, [SampledFrame::Client(3)]);
///     }
/// }
/// ```
pub struct Sampler(Timer<Tally>);

/// One stack, and how much time it had.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Sample {
    /// From the oldest frame in. Only the running stack is seen, and of it at most the
    /// innermost 256 frames.
    pub stack: Vec<SampledFrame>,
    /// Milliseconds of CPU time.
    pub count: u64,
}

/// One level of a [`Sample`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum SampledFrame {
    /// A frame of compiled code.
    #[non_exhaustive]
    Compiled {
        /// Its [`Code::id`](crate::Code::id).
        code: u64,
        /// The inlined copy that it is in, by the code's intervals.
        inline: u32,
    },
    /// The client's own code was running, and its activity byte had this value.
    Client(u8),
    /// Frames of the client's, which called the compiled code after them. Only a sampler without a
    /// [`ClientStack`] gives this.
    Between,
    /// Frames that there was no room for.
    Omitted,
    /// A frame that the [`ClientStack`] has given as a [function](ClientFrame::Function).
    Function(u64),
}

/// The frames that a client keeps itself, such as those of interpreted and library functions.
///
/// # Safety
/// [`walk`](Self::walk) is fit for a signal handler that has stopped the thread at any instruction: it
/// does not allocate, lock or panic, and follows no pointer that the thread may be changing.
pub unsafe trait ClientStack {
    /// Visits the frames of the running stack, innermost first, until `visit` breaks. While the
    /// client switches stacks, it visits none.
    fn walk(
        &self,
        memory: &mut SampledMemory,
        visit: &mut dyn FnMut(ClientFrame) -> ControlFlow<()>,
    );
}

/// One level of a [`ClientStack`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum ClientFrame {
    /// A function, by a number that the client can name after the run.
    Function(u64),
    /// The place of one [activation](crate::Activation)'s compiled frames. The client notes it before
    /// it enters the code, and until after it has left or has taken the frames back.
    Activation,
}

impl Sampler {
    /// Starts to sample the code of `space` that runs with `state`. In `activity` the client may
    /// keep a number for what its own code is doing, such as interpreting or collecting.
    ///
    /// # Safety
    /// `state` and `activity` stay where they are until the sampler is finished or dropped. Until
    /// then the thread has no other sampler, and does not change its signal stack. From here on
    /// nothing but samplers uses `SIGPROF` in the process.
    ///
    /// # Errors
    /// If the host is not Linux on x86-64 or AArch64, or gives no timer or no memory.
    pub unsafe fn start(
        space: &CodeSpace,
        state: &StackState,
        activity: Option<&AtomicU8>,
    ) -> io::Result<Self> {
        // SAFETY: the caller makes the same promise.
        unsafe { Self::start_with(space, state, activity, None) }
    }

    /// The same, but the samples also have the frames of `client`, if there is one.
    ///
    /// # Safety
    /// As for [`start`](Self::start).
    ///
    /// # Errors
    /// As for [`start`](Self::start).
    pub unsafe fn start_with(
        space: &CodeSpace,
        state: &StackState,
        activity: Option<&AtomicU8>,
        client: Option<Box<dyn ClientStack>>,
    ) -> io::Result<Self> {
        let unwinder = Unwinder::new(space.clone(), client)?;
        let (mut nodes, mut children) = (Vec::new(), FxHashMap::default());
        nodes.try_reserve_exact(MOST_NODES)?;
        children.try_reserve(MOST_NODES)?;
        nodes.push(Node {
            parent: ROOT,
            frame: SampledFrame::Omitted,
            count: 0,
        });
        let tally = Tally {
            unwinder,
            state,
            activity: activity.map_or(std::ptr::null(), std::ptr::from_ref),
            nodes,
            children,
        };
        // SAFETY: the caller vouches for the signal, and `Tally::tick` is fit for a handler.
        unsafe { Timer::start(tally, Tally::tick) }.map(Self)
    }

    /// Stops, and gives each stack that has been seen.
    pub fn finish(self) -> Vec<Sample> {
        let nodes = self.0.stop().nodes;
        let counted = nodes.iter().enumerate().filter(|(_, node)| node.count > 0);
        let samples = counted.map(|(last, node)| {
            let parent = |&at: &usize| Some(nodes[at].parent).filter(|&it| it != ROOT);
            let path = std::iter::successors(Some(last), parent);
            let mut stack: Vec<_> = path.map(|at| nodes[at].frame).collect();
            stack.reverse();
            Sample {
                stack,
                count: node.count,
            }
        });
        samples.collect()
    }
}

impl fmt::Debug for Sampler {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Sampler").finish_non_exhaustive()
    }
}

/// The node above all stacks. It counts those that there is no room for.
const ROOT: usize = 0;

struct Node {
    parent: usize,
    frame: SampledFrame,
    count: u64,
}

/// All that the handler touches.
struct Tally {
    unwinder: Unwinder,
    state: *const StackState,
    activity: *const AtomicU8,
    nodes: Vec<Node>,
    children: FxHashMap<(usize, SampledFrame), usize>,
}

impl Tally {
    fn tick(&mut self, registers: Registers, milliseconds: u64) {
        // SAFETY: whoever started the sampler keeps both. The stack may be half written, which the
        // unwinder allows for.
        let (stack, activity) = unsafe {
            let activity = self
                .activity
                .as_ref()
                .map_or(0, |it| it.load(Ordering::Relaxed));
            ((*self.state).stack.as_ptr().read_volatile(), activity)
        };
        let frames = self.unwinder.unwind(registers, stack, activity);
        let leaf = frames.iter().rev().try_fold(ROOT, |parent, &frame| {
            let known = self.children.get(&(parent, frame)).copied();
            if known.is_some() || self.nodes.len() == MOST_NODES {
                return known;
            }
            self.children.insert((parent, frame), self.nodes.len());
            self.nodes.push(Node {
                parent,
                frame,
                count: 0,
            });
            Some(self.nodes.len() - 1)
        });
        self.nodes[leaf.unwrap_or(ROOT)].count += milliseconds;
    }
}
