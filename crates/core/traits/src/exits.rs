//! Frame states: what an interpreter needs in order to take over from compiled code.

use crate::{InstId, StateId, ValueId};

/// The values that deoptimization reads. An ahead-of-time compiler keeps every default.
///
/// An *exit* is an instruction with a frame state. It may leave compiled code in mid-block.
/// Exits can share a state, and states can share a parent.
pub trait FrameStates {
    /// One more than the largest state id.
    fn state_bound(&self) -> usize {
        0
    }

    /// The innermost frame that `inst` rebuilds when it exits.
    fn exit_state(&self, _inst: InstId) -> Option<StateId> {
        None
    }

    /// The frame of the function into which `state`'s function is inlined.
    fn parent_state(&self, _state: StateId) -> Option<StateId> {
        None
    }

    /// The values in the slots of `state` itself, without those of its parent.
    fn state_values(&self, _state: StateId) -> impl Iterator<Item = ValueId> {
        core::iter::empty()
    }

    /// The values in the fields of the removed objects that `inst` describes.
    fn described_values(&self, _inst: InstId) -> impl Iterator<Item = ValueId> {
        core::iter::empty()
    }
}
