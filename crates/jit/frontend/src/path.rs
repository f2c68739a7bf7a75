//! What one path through the bytecode knows of the interpreter's frame.

use scuttle_ir::{FrameState, FrameStateData, Function, Origin, Value};
use smallvec::SmallVec;
use std::{
    cell::{Cell, OnceCell},
    rc::Rc,
};

/// The frame's slots. One that is dead may have no value. Paths share them until one writes.
pub(crate) type Slots = Rc<Vec<Option<Value>>>;

/// How far the current operation has got. Where paths meet, the greater counts.
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Progress {
    /// Nothing that it has done can be seen, so it may start again.
    #[default]
    Checking,
    /// The checkpoint is after it.
    Finished,
    /// It has made a call, or changed something older than itself.
    Acting,
}

#[derive(Clone, Default)]
pub(crate) struct Path {
    pub slots: Slots,
    /// The latest point from which the interpreter can repeat all that the path has done since.
    /// Every guard exits to it, and the next effect ends it.
    pub checkpoint: Option<Rc<Snapshot>>,
    pub progress: Progress,
    /// The [findings](crate::proofs::Findings) of the current operation that hold here.
    pub findings: SmallVec<[u32; 4]>,
    /// How often it has written something that an earlier case or operation could see.
    pub writes: u32,
    /// How often it has run code that may change the shape of an object.
    pub calls: u32,
    /// About how often it runs for each entry into the compiled code.
    pub frequency: f64,
}

impl Path {
    /// Takes in all of `other` but its slots.
    pub fn merge(&mut self, other: &Self) {
        if self.checkpoint.as_ref().map(Rc::as_ptr) != other.checkpoint.as_ref().map(Rc::as_ptr) {
            self.checkpoint = None;
        }
        self.progress = self.progress.max(other.progress);
        self.findings.retain(|it| other.findings.contains(it));
        self.writes = self.writes.max(other.writes);
        self.calls = self.calls.max(other.calls);
        self.frequency += other.frequency;
    }
}

/// A frame and those that wait for it. It enters the IR only when something exits to it.
pub(crate) struct Snapshot {
    frame: Cell<Option<FrameStateData>>,
    parent: Option<Rc<Snapshot>>,
    state: OnceCell<FrameState>,
    pub origin: Origin,
    /// The number of the first instruction that came after it.
    pub first_inst: usize,
}

impl Snapshot {
    pub fn new(
        frame: FrameStateData,
        parent: Option<Rc<Self>>,
        origin: Origin,
        first_inst: usize,
    ) -> Rc<Self> {
        Rc::new(Self {
            frame: Cell::new(Some(frame)),
            parent,
            state: OnceCell::new(),
            origin,
            first_inst,
        })
    }

    pub fn state(&self, function: &mut Function) -> FrameState {
        *self.state.get_or_init(|| {
            let parent = self.parent.as_ref().map(|it| it.state(function));
            let frame = self.frame.take().expect("it has no state yet");
            function.add_state(frame.with_parent(parent))
        })
    }
}
