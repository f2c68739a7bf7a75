//! What allocation sinking tells the passes that copy code.

use crate::{Block, Function, Inst, Value};

/// What keeps allocation sinking from removing objects. With the default, a pass copies code only
/// for the reasons that it finds by itself.
///
/// Hints name the entities of one function as it is, so any change to it outdates them.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Hints {
    /// Edges on which an object must be allocated.
    pub forced: Vec<ForcedEdge>,
    /// Back edges, by block and index, on which an object from before the loop has just escaped.
    pub escaped: Vec<(Block, usize)>,
    /// Loads and stores at a variable index, each with the length of the new array that it reaches.
    pub indexed: Vec<(Inst, usize)>,
}

impl Hints {
    /// Whether nothing is in the way.
    pub fn is_empty(&self) -> bool {
        self.forced.is_empty() && self.escaped.is_empty() && self.indexed.is_empty()
    }

    /// Sets [`forced`](Self::forced).
    #[must_use]
    pub fn with_forced(mut self, forced: Vec<ForcedEdge>) -> Self {
        self.forced = forced;
        self
    }

    /// Sets [`escaped`](Self::escaped).
    #[must_use]
    pub fn with_escaped(mut self, escaped: Vec<(Block, usize)>) -> Self {
        self.escaped = escaped;
        self
    }

    /// Sets [`indexed`](Self::indexed).
    #[must_use]
    pub fn with_indexed(mut self, indexed: Vec<(Inst, usize)>) -> Self {
        self.indexed = indexed;
        self
    }
}

/// An edge on which an object is allocated only because of what other edges bring to its target.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct ForcedEdge {
    /// The block that it leaves.
    pub from: Block,
    /// Which of that block's edges it is.
    pub index: usize,
    /// The values that refer to the object, or to a removed object that holds it.
    pub references: Vec<Value>,
    /// How many objects that is, with those that it holds.
    pub objects: usize,
    /// A number that objects share if they have one shape and length.
    pub class: u32,
}

impl ForcedEdge {
    /// The edge `index` of `from`, which forces the one object of class 0 behind `references`.
    pub fn new(from: Block, index: usize, references: Vec<Value>) -> Self {
        Self {
            from,
            index,
            references,
            objects: 1,
            class: 0,
        }
    }

    /// Sets [`objects`](Self::objects).
    #[must_use]
    pub fn with_objects(mut self, objects: usize) -> Self {
        self.objects = objects;
        self
    }

    /// Sets [`class`](Self::class).
    #[must_use]
    pub fn with_class(mut self, class: u32) -> Self {
        self.class = class;
        self
    }

    /// The edge as a dominator tree names it.
    pub fn edge(&self) -> scuttle_dominance::Edge {
        scuttle_dominance::Edge {
            from: self.from.into(),
            index: self.index as u32,
        }
    }

    /// The block where the edges meet.
    pub fn target(&self, function: &Function) -> Block {
        function[self.from].edges[self.index].target
    }

    /// The parameters of the target that receive one of the references.
    pub fn receivers(&self, function: &Function) -> impl Iterator<Item = Value> {
        let edge = &function[self.from].edges[self.index];
        let passed = edge.args.iter().zip(&function[edge.target].params);
        passed.filter_map(|(arg, &param)| self.references.contains(arg).then_some(param))
    }
}
