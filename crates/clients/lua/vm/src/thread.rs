//! The stacks of one coroutine.
//!
//! Slots above the top may be stale, but never dangle: each collection either traces a slot or
//! clears it. So a new frame need not initialize its registers.

use std::mem::swap;
use std::ptr;
use std::sync::atomic::AtomicBool;

use scuttle_lua_heap::{Tracer, Value};

use crate::debug_hook::HookState;
use crate::instr::Instr;
use crate::last_frames::LastFrames;
use crate::{NativeStack, Prototype, limits};

/// The slots beyond the limit, and the nested calls, that each [reserve](Thread::reserves) allows.
const RESERVE_SLOTS: usize = 5000;
const RESERVE_DEPTH: usize = 20;
/// How many nested closing methods each get a reserve.
const CLOSING_RESERVES: usize = 2;
/// No frame below the top reaches further above it than this.
const FRAME_REACH: usize = scuttle_lua_syntax::limits::REGISTERS + 1;
/// The slots of a new thread. There may be very many, most of them shallow.
const FIRST_SLOTS: usize = 20;
/// Room for this many more slots or frames is not worth giving back.
const SLACK: usize = 256;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[repr(u8)]
pub(crate) enum FrameKind {
    Lua,
    /// A Lua frame whose loop is running in the activation above it, which stands for it.
    InCompiledLoop,
    Native,
    /// An entry into compiled code, which stands for any number of frames.
    Compiled,
    Pcall,
    /// Its handler is at its base.
    Xpcall,
    /// Rust code that catches errors. Its handler, or nil, is where a function would be. Programs
    /// do not see it.
    Catch,
    /// A `Catch` around a finalizer.
    Finalizer,
    /// Rust code that calls the debug hook. Programs do not see it.
    Hook,
}

/// What the caller's `Call` op wants, so that a return need not look at it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
#[repr(transparent)]
pub(crate) struct Wanted(pub(crate) u8);

impl Wanted {
    /// The return goes through the driver, which looks at the frame below.
    pub(crate) const ASK_CALLER: Wanted = Wanted(254);
    pub(crate) const ALL: Wanted = Wanted(255);
}

#[derive(Clone, Copy, Debug)]
#[repr(C)]
pub(crate) struct Frame {
    /// The op that a Lua frame is running or waiting in.
    pub(crate) ip: *const Instr,
    /// The first register or argument. The function is just below it.
    pub(crate) base: u32,
    /// Where the function was when it was called, and where its results go. A vararg function is
    /// copied from there to above its extra arguments.
    pub(crate) origin: u32,
    pub(crate) varargs: u32,
    pub(crate) kind: FrameKind,
    pub(crate) wanted: Wanted,
    pub(crate) is_tail_call: bool,
    /// Whether it is a metamethod whose result is simply the value of the op below it.
    pub(crate) gives_op_value: bool,
}

impl Frame {
    #[inline(always)]
    pub(crate) fn new(kind: FrameKind, func: usize) -> Frame {
        Frame {
            ip: ptr::null(),
            base: func as u32 + 1,
            origin: func as u32,
            varargs: 0,
            kind,
            wanted: Wanted::ASK_CALLER,
            is_tail_call: false,
            gives_op_value: false,
        }
    }

    #[inline(always)]
    pub(crate) fn base(&self) -> usize {
        self.base as usize
    }

    #[inline(always)]
    pub(crate) fn origin(&self) -> usize {
        self.origin as usize
    }

    /// Whether it is that of `pcall` or `xpcall`.
    pub(crate) fn protects(&self) -> bool {
        matches!(self.kind, FrameKind::Pcall | FrameKind::Xpcall)
    }

    pub(crate) fn vararg_positions(&self) -> std::ops::Range<usize> {
        self.base() - 1 - self.varargs as usize..self.base() - 1
    }
}

#[derive(Default)]
pub(crate) struct Thread {
    pub(crate) slots: Vec<Value>,
    /// The end of the live slots. While the top frame is a running Lua frame, it is kept only from
    /// an op that makes an open list to the next.
    pub(crate) top: usize,
    /// Never empty. Its capacity exceeds the number of slots, and each frame takes a slot, so the
    /// interpreter pushes frames without a check.
    pub(crate) frames: Vec<Frame>,
    /// The positions of the pending to-be-closed variables, in ascending order.
    pub(crate) to_close: Vec<usize>,
    /// Pending to-be-closed values whose frames the pending error has taken, innermost first.
    pub(crate) orphans: Vec<Value>,
    /// Values that are in no frame and are being closed, outermost first, each with the position from
    /// which its closing method may use the stack.
    pub(crate) closing: Vec<(usize, Value)>,
    /// The frames of the error that killed the coroutine, if compiled code had to unwind some.
    pub(crate) last_frames: Option<Box<LastFrames>>,
    pub(crate) hook: Option<Box<HookState>>,
    /// Whether the hook itself or a finalizer is running, during which there are no events.
    pub(crate) hook_is_suspended: bool,
    /// Whether it has a hook that is not suspended.
    pub(crate) is_hooked: bool,
    /// How many calls from Rust are in progress, here and in the coroutines that wait for this one.
    pub(crate) native_depth: usize,
    /// How many of those in this coroutine forbid yielding.
    pub(crate) yield_barriers: usize,
    pub(crate) running_handlers: usize,
    /// How many `__close` methods are running.
    pub(crate) running_closers: usize,
    /// How many of the frames are those of `pcall` or `xpcall`.
    pub(crate) protected_calls: usize,
    /// How many of the frames are markers of compiled code.
    pub(crate) activations: usize,
    /// Whether it is to stay out of compiled code, so that it can yield without keeping a native stack.
    pub(crate) must_interpret: bool,
    /// How many more hot calls and loop iterations it interprets before it asks for compiled code.
    pub(crate) patience: u32,
    /// Whether the heap's count of its memory may be out of date.
    pub(crate) needs_counting: bool,
    /// While a yield is leaving the native stack as an error would, the number of its values.
    pub(crate) yielding: Option<usize>,
    /// The lowest usable address of the native stack.
    pub(crate) native_floor: usize,
    /// The compiler's state, while another coroutine runs.
    pub(crate) native_stack: NativeStack,
    /// Whether its frames and the compiler's state may be those of different coroutines.
    pub(crate) is_switching: AtomicBool,
}

impl Thread {
    pub(crate) fn new() -> Thread {
        let slots = Vec::with_capacity(FIRST_SLOTS);
        Thread::with_buffers(slots, Vec::with_capacity(FIRST_SLOTS + 2))
    }

    /// Makes it as new, but for the capacity of its stacks.
    pub(crate) fn reset(&mut self) {
        let slots = std::mem::take(&mut self.slots);
        *self = Thread::with_buffers(slots, std::mem::take(&mut self.frames));
    }

    fn with_buffers(mut slots: Vec<Value>, mut frames: Vec<Frame>) -> Thread {
        let len = slots.len().clamp(FIRST_SLOTS, 4 * FIRST_SLOTS);
        slots.clear();
        slots.resize(len, Value::NIL);
        frames.clear();
        frames.reserve(len + 2);
        frames.push(Frame::new(FrameKind::Catch, 0));
        Thread {
            slots,
            top: 1,
            frames,
            needs_counting: true,
            ..Thread::default()
        }
    }

    /// Swaps two threads, neither of which is yielding, but for the compiler's state. It is most of the
    /// cost of a switch, so it skips the fields that are empty in both.
    #[inline(always)]
    pub(crate) fn swap(&mut self, other: &mut Thread) {
        let is_unusual = self.is_unusual() || other.is_unusual();
        let Thread {
            slots,
            top,
            frames,
            to_close,
            orphans,
            closing,
            last_frames,
            hook,
            hook_is_suspended,
            is_hooked,
            native_depth,
            yield_barriers,
            running_handlers,
            running_closers,
            protected_calls,
            activations,
            must_interpret,
            patience,
            needs_counting,
            yielding: _,
            native_floor,
            native_stack: _,
            is_switching: _,
        } = self;
        swap(slots, &mut other.slots);
        swap(top, &mut other.top);
        swap(frames, &mut other.frames);
        swap(native_depth, &mut other.native_depth);
        swap(yield_barriers, &mut other.yield_barriers);
        swap(protected_calls, &mut other.protected_calls);
        swap(activations, &mut other.activations);
        swap(native_floor, &mut other.native_floor);
        swap(patience, &mut other.patience);
        swap(must_interpret, &mut other.must_interpret);
        swap(needs_counting, &mut other.needs_counting);
        if is_unusual {
            std::hint::cold_path();
            swap(to_close, &mut other.to_close);
            swap(orphans, &mut other.orphans);
            swap(closing, &mut other.closing);
            swap(last_frames, &mut other.last_frames);
            swap(hook, &mut other.hook);
            swap(hook_is_suspended, &mut other.hook_is_suspended);
            swap(is_hooked, &mut other.is_hooked);
            swap(running_handlers, &mut other.running_handlers);
            swap(running_closers, &mut other.running_closers);
        }
    }

    /// Whether any of the fields that most threads leave empty is not.
    #[inline(always)]
    fn is_unusual(&self) -> bool {
        let counts = self.to_close.len()
            | self.orphans.len()
            | self.closing.len()
            | usize::from(self.last_frames.is_some())
            | self.running_handlers
            | self.running_closers;
        counts != 0 || self.hook.is_some() || self.hook_is_suspended
    }

    /// Takes one from its patience, and tells whether there was any.
    #[inline(always)]
    pub(crate) fn spend_patience(&mut self) -> bool {
        std::hint::cold_path();
        if self.patience == 0 {
            return false;
        }
        self.patience -= 1;
        true
    }

    pub(crate) fn footprint(&self) -> usize {
        // There is room for a frame for each slot, but a call takes at least two slots.
        let used_frames = self.frames.capacity().min(self.slots.len() / 2 + SLACK);
        size_of::<Thread>()
            + size_of::<Value>() * self.slots.capacity()
            + size_of::<Frame>() * used_frames
            + self.last_frames.as_deref().map_or(0, |it| it.footprint)
    }

    /// Frees what an earlier, deeper call has left of the value stack.
    pub(crate) fn shrink(&mut self) {
        if self.slots.capacity() > 2 * self.slots.len() + SLACK {
            self.slots.shrink_to_fit();
            self.frames.shrink_to(self.slots.len() + 2);
        }
    }

    #[inline(always)]
    pub(crate) fn frame(&self) -> &Frame {
        self.frames.last().expect("the root frame stays")
    }

    #[inline(always)]
    pub(crate) fn frame_mut(&mut self) -> &mut Frame {
        self.frames.last_mut().expect("the root frame stays")
    }

    #[inline(always)]
    pub(crate) fn function_of(&self, frame: &Frame) -> Value {
        self.slots[frame.base() - 1]
    }

    /// The prototype and the pc of a Lua frame.
    #[inline(always)]
    pub(crate) fn position_of(&self, frame: &Frame) -> (Prototype, usize) {
        let closure = self
            .function_of(frame)
            .as_closure()
            .expect("a Lua frame has a closure");
        let prototype = Prototype::of(closure);
        (prototype, prototype.pc_of(frame.ip))
    }

    #[inline(always)]
    pub(crate) fn push(&mut self, value: Value) -> usize {
        let position = self.top;
        self.make_room(position + 1);
        self.slots[position] = value;
        self.top = position + 1;
        position
    }

    #[inline(always)]
    pub(crate) fn pop(&mut self) -> Value {
        self.top -= 1;
        self.slots[self.top]
    }

    #[inline(always)]
    pub(crate) fn set(&mut self, position: usize, value: Value) {
        self.slots[position] = value;
    }

    #[inline]
    pub(crate) fn set_top(&mut self, top: usize) {
        while self.top < top {
            self.push(Value::NIL);
        }
        self.top = top;
    }

    /// Panics unless `position` is above the slots of the waiting frames, whose closures and cells
    /// the interpreter uses without a check.
    #[inline(always)]
    pub(crate) fn assert_in_frame(&self, position: usize) {
        assert!(
            position >= self.frame().base(),
            "the position is below the running frame"
        );
    }

    /// The position of the first of the `count` values on top, which must be the running frame's.
    #[inline(always)]
    pub(crate) fn first_of_last(&self, count: usize) -> usize {
        let first = self.top.saturating_sub(count);
        self.assert_in_frame(first);
        first
    }

    #[inline]
    pub(crate) fn push_all(&mut self, values: &[Value]) {
        for &value in values {
            self.push(value);
        }
    }

    /// Moves the values from `first` to the top so that they start at `to`, and end at the top.
    #[inline]
    pub(crate) fn shift(&mut self, first: usize, to: usize) {
        let count = self.top - first;
        self.make_room(to + count);
        match count {
            1 => self.slots[to] = self.slots[first],
            _ => self.slots.copy_within(first..self.top, to),
        }
        self.top = to + count;
    }

    /// Makes the slots below `end` usable, whatever the limit.
    #[inline(always)]
    pub(crate) fn make_room(&mut self, end: usize) {
        if end > self.slots.len() {
            self.grow(end);
        }
    }

    #[cold]
    fn grow(&mut self, end: usize) {
        self.needs_counting = true;
        let generous = end + end.clamp(32, 4096);
        self.slots
            .resize(generous.min(limits::STACK_SLOTS).max(end), Value::NIL);
        self.frames
            .reserve(self.slots.len() + 2 - self.frames.len());
    }

    /// By how many steps the limits are raised. Message handlers and closing methods must run even
    /// where the program has reached a limit.
    #[inline]
    pub(crate) fn reserves(&self) -> usize {
        self.running_handlers.min(1) + self.running_closers.min(CLOSING_RESERVES)
    }

    /// How many calls may nest beyond a limit on their depth.
    #[inline]
    pub(crate) fn spare_depth(&self) -> usize {
        RESERVE_DEPTH * self.reserves()
    }

    #[inline]
    pub(crate) fn slot_limit(&self) -> usize {
        limits::STACK_SLOTS + RESERVE_SLOTS * self.reserves()
    }

    /// Takes back the slots of the reserves that have ended, for their next use.
    pub(crate) fn restore_limit(&mut self) {
        self.slots
            .truncate(self.slot_limit().max(self.top + FRAME_REACH));
    }

    pub(crate) fn has_pending_close(&self, level: usize) -> bool {
        self.to_close
            .last()
            .is_some_and(|&position| position >= level)
    }

    /// Traces the live slots, and clears or gives back the others.
    pub(crate) fn trace(&mut self, tracer: &mut Tracer) {
        // A full collection does not count the running thread.
        self.needs_counting |= tracer.is_marking();
        self.slots.truncate(self.top + FRAME_REACH);
        let (live, stale) = self.slots.split_at_mut(self.top);
        live.iter_mut()
            .chain(&mut self.orphans)
            .chain(self.closing.iter_mut().map(|(_, value)| value))
            .for_each(|value| tracer.value(value));
        stale.fill(Value::NIL);
        if let Some(frames) = &mut self.last_frames {
            frames.trace(tracer);
        }
        if let Some(hook) = &mut self.hook {
            hook.trace(tracer);
        }
        let ample = 2 * self.slots.len() + (1 << 15);
        if self.slots.capacity() > 2 * ample {
            self.slots.shrink_to(ample);
            self.frames.shrink_to(ample);
        }
    }
}
