//! Frame states and exits: how to hand control back to the interpreter.

use crate::{Allocation, Field, FrameState, FunctionId, Position, Value, VirtualId};

/// How the interpreter goes on in a rebuilt frame.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Resume {
    /// Run the operation at the frame's position, which has had no effect yet.
    Retry,
    /// The operation at the position has made a call; finish it with the results.
    AfterCall,
    /// An error is pending; unwind from the position.
    Unwind,
    /// Not a frame, but a call yet to be made for the parent: the slots are the callee and the
    /// arguments. The inliner's guards exit so.
    Invoke,
    /// A continuation that the client defines.
    Client(u16),
}

/// The content of a frame's slot or of a removed object's field.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Slot {
    /// Nothing will read it.
    Dead,
    /// A value. An unboxed one in a frame or a tagged field is boxed when the exit is taken.
    Value(Value),
    /// A removed object, which the exit describes.
    Virtual(VirtualId),
}

impl Slot {
    /// The value, if the slot holds one.
    #[inline]
    pub const fn value(self) -> Option<Value> {
        match self {
            Self::Value(value) => Some(value),
            _ => None,
        }
    }
}

/// One interpreter frame.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct FrameStateData {
    /// The function that the frame runs.
    pub function: FunctionId,
    /// Where it is.
    pub position: Position,
    /// How it goes on.
    pub resume: Resume,
    /// Its variables, in an order that the client chooses.
    pub slots: Vec<Slot>,
    /// The frame that it was inlined into. A parent has a smaller id than its children.
    pub parent: Option<FrameState>,
}

/// A field or an element of a removed object.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Place {
    /// The field, or the array's elements.
    pub field: Field,
    /// Which element.
    pub index: Option<u32>,
}

/// A removed object as one exit sees it.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct VirtualObject {
    /// The name that slots know it by.
    pub id: VirtualId,
    /// Its present shape, its site and its space.
    pub allocation: Allocation,
    /// The length, if it is an array.
    pub length: Option<u32>,
    /// What has been stored in it. Other places hold their defaults.
    pub fields: Vec<(Place, Slot)>,
}

/// Where an instruction goes when it leaves compiled code.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Exit {
    /// The innermost frame.
    pub state: FrameState,
    /// Each removed object that the frames reach. They belong to the exit, not to the state,
    /// since two exits can share a state and see different fields.
    pub objects: Vec<VirtualObject>,
}

impl Exit {
    /// An exit to `state` with no removed objects.
    pub const fn new(state: FrameState) -> Self {
        Self {
            state,
            objects: Vec::new(),
        }
    }

    /// The content of every described field.
    #[inline]
    pub fn described(&self) -> impl Iterator<Item = Slot> {
        self.objects
            .iter()
            .flat_map(|object| &object.fields)
            .map(|&(_, slot)| slot)
    }

    /// The content of every described field, to be changed.
    #[inline]
    pub fn described_mut(&mut self) -> impl Iterator<Item = &mut Slot> {
        self.objects
            .iter_mut()
            .flat_map(|object| &mut object.fields)
            .map(|(_, slot)| slot)
    }
}
