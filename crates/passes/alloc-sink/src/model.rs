//! The abstract values and objects that the analysis computes with.

use crate::reason::Reason;
use core::hash::Hash;
use index_vec::{Idx, IndexVec};
use scuttle_traits::{FrameStates, InstId, Layout, RemovableObjects, ValueId};
use smallvec::SmallVec;

/// Everything that the analysis asks for.
pub(crate) trait Ir: Layout + FrameStates + RemovableObjects {}

impl<I: Layout + FrameStates + RemovableObjects> Ir for I {}

pub(crate) type Map<K, V> = hashbrown::HashMap<K, V, rustc_hash::FxBuildHasher>;
pub(crate) type Set<K> = hashbrown::HashSet<K, rustc_hash::FxBuildHasher>;

index_vec::define_index_type! {
    /// An abstract object. At any one point, different ids are different objects.
    pub(crate) struct Obj = u32;
}
index_vec::define_index_type! {
    /// A field of the IR, in order of first sight.
    pub(crate) struct FieldId = u32;
}
index_vec::define_index_type! {
    /// A shape of the IR, in order of first sight.
    pub(crate) struct ShapeId = u32;
}
index_vec::define_index_type! {
    /// A block parameter that the plan adds.
    pub(crate) struct PhiId = u32;
}
index_vec::define_index_type! {
    /// A materialization: an allocation that the plan adds.
    pub(crate) struct MadeId = u32;
}

/// What a value of the IR or a field of a removed object stands for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Val {
    /// A value that stays in the IR.
    Old(ValueId),
    /// An object whose state is in the heap. Elsewhere than in the analysis: a removed one.
    Object(Obj),
    Phi(PhiId),
    Made(MadeId),
    Default(FieldId),
    Integer {
        like: ValueId,
        value: i64,
    },
}

impl Val {
    pub fn object(self) -> Option<Obj> {
        match self {
            Self::Object(object) => Some(object),
            _ => None,
        }
    }
}

/// A field or an element.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct Place {
    pub field: FieldId,
    pub index: Option<u32>,
}

/// The content of an object that has not been allocated.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Virtual {
    pub shape: ShapeId,
    pub length: Option<u32>,
    /// Sorted by place.
    pub fields: SmallVec<[(Place, Val); 4]>,
}

impl Virtual {
    pub fn new(shape: ShapeId, length: Option<u32>) -> Self {
        Self {
            shape,
            length,
            fields: SmallVec::new(),
        }
    }

    fn find(&self, place: Place) -> Result<usize, usize> {
        self.fields.binary_search_by_key(&place, |field| field.0)
    }

    pub fn has(&self, place: Place) -> bool {
        self.find(place).is_ok()
    }

    pub fn get(&self, place: Place) -> Val {
        (self.find(place)).map_or(Val::Default(place.field), |at| self.fields[at].1)
    }

    pub fn set(&mut self, place: Place, value: Val) {
        match self.find(place) {
            Ok(at) => self.fields[at].1 = value,
            Err(at) => self.fields.insert(at, (place, value)),
        }
    }

    pub fn places(&self) -> impl Iterator<Item = Place> {
        self.fields.iter().map(|field| field.0)
    }

    pub fn children(&self) -> impl Iterator<Item = Obj> {
        self.fields.iter().filter_map(|field| field.1.object())
    }

    pub fn is_like(&self, other: &Self) -> bool {
        (self.shape, self.length) == (other.shape, other.length)
    }
}

/// An object at one point of the program.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum State {
    Virtual(Virtual),
    /// It has been allocated, and this value refers to it.
    Real(Val),
}

/// Something that may differ between the edges into a block.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) enum Anchor {
    /// The parameter at this position.
    Param(usize),
    Field(Obj, Place),
    /// Whether the object has been allocated.
    Existence(Obj),
    /// The value that refers to the object once it has been.
    Address(Obj),
}

impl Anchor {
    /// The object that it is a part or an aspect of.
    pub fn object(self) -> Option<Obj> {
        match self {
            Self::Param(_) => None,
            Self::Field(it, _) | Self::Existence(it) | Self::Address(it) => Some(it),
        }
    }
}

/// Why an object has to exist, and the instruction to blame.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Cause {
    pub reason: Reason,
    pub inst: Option<InstId>,
}

impl Cause {
    pub fn at(reason: Reason, inst: InstId) -> Self {
        Self {
            reason,
            inst: Some(inst),
        }
    }

    pub fn plain(reason: Reason) -> Self {
        Self { reason, inst: None }
    }
}

/// The items of a list of pairs, sorted by the first, that begin with `key`.
pub(crate) fn related(pairs: &[(Obj, Obj)], key: Obj) -> impl Iterator<Item = Obj> {
    let rest = &pairs[pairs.partition_point(|pair| pair.0 < key)..];
    (rest.iter()).map_while(move |&(first, second)| (first == key).then_some(second))
}

/// Dense ids for the IR's opaque shapes or fields.
#[derive(Debug)]
pub(crate) struct Interner<I: Idx, T> {
    ids: Map<T, I>,
    pub items: IndexVec<I, T>,
}

impl<I: Idx, T: Copy + Eq + Hash> Interner<I, T> {
    pub fn new() -> Self {
        Self {
            ids: Map::default(),
            items: IndexVec::new(),
        }
    }

    pub fn id(&mut self, item: T) -> I {
        *self
            .ids
            .entry(item)
            .or_insert_with(|| self.items.push(item))
    }
}
