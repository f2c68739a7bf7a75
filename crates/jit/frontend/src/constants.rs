//! What a piece of code names.

use crate::{Client, Units};
use rustc_hash::FxHashMap;
use scuttle_ir::{FunctionId, HeapRef, Shape, Site};
use std::rc::{Rc, Weak};

/// Everything of the client's that one piece of code names. The client keeps these alive for as long
/// as the code may run, or [drops the code](Units::drop_code_unless) when one dies.
pub struct Constants<C: Client> {
    pub(crate) objects: Vec<C::Value>,
    /// By [`FunctionId`], the compiled function first. `None` stands for any without bytecode.
    functions: Vec<Option<Named<C>>>,
    shapes: Vec<Shape>,
    sites: Vec<Site>,
    pub(crate) makes_calls: bool,
}

struct Named<C: Client> {
    function: C::Function,
    units: Weak<Units<C>>,
}

impl<C: Client> Default for Constants<C> {
    fn default() -> Self {
        Self {
            objects: Vec::new(),
            functions: Vec::new(),
            shapes: Vec::new(),
            sites: Vec::new(),
            makes_calls: false,
        }
    }
}

impl<C: Client> std::fmt::Debug for Constants<C> {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let mut fields = f.debug_struct("Constants");
        fields
            .field("shapes", &self.shapes)
            .field("sites", &self.sites)
            .finish_non_exhaustive()
    }
}

impl<C: Client> Constants<C> {
    /// The objects, by [`HeapRef`], as they were when the code was installed. If they move, the code's
    /// own references are [visited](scuttle_runtime::Runtime::visit_constants) and these are not.
    pub fn objects(&self) -> &[C::Value] {
        &self.objects
    }

    /// One of the [objects](Self::objects).
    pub fn object(&self, name: HeapRef) -> C::Value {
        self.objects[name.0 as usize]
    }

    /// The compiled function, those that it inlines, and those that it mentions.
    pub fn functions(&self) -> impl Iterator<Item = C::Function> {
        self.functions.iter().flatten().map(|it| it.function)
    }

    /// One of them; `None` for a [function without bytecode](crate::Builder::call_through).
    pub fn function(&self, id: FunctionId) -> Option<C::Function> {
        Some(self.functions.get(id.0 as usize)?.as_ref()?.function)
    }

    /// The shapes that it tests for, allocates or sets.
    pub fn shapes(&self) -> &[Shape] {
        &self.shapes
    }

    /// The sites that it allocates for.
    pub fn sites(&self) -> &[Site] {
        &self.sites
    }

    pub(crate) fn units(&self, id: FunctionId) -> Option<Rc<Units<C>>> {
        self.functions.get(id.0 as usize)?.as_ref()?.units.upgrade()
    }

    pub(crate) fn with_heap_notes(
        self,
        shapes: Vec<Shape>,
        mut sites: Vec<Site>,
        makes_calls: bool,
    ) -> Self {
        sites.sort_unstable();
        sites.dedup();
        Self {
            shapes,
            sites,
            makes_calls,
            ..self
        }
    }
}

/// Gives each object and function one name.
pub(crate) struct Names<C: Client> {
    pub constants: Constants<C>,
    objects: FxHashMap<C::Value, HeapRef>,
    functions: FxHashMap<Option<C::Function>, FunctionId>,
}

impl<C: Client> Default for Names<C> {
    fn default() -> Self {
        Self {
            constants: Constants::default(),
            objects: FxHashMap::default(),
            functions: FxHashMap::default(),
        }
    }
}

impl<C: Client> Names<C> {
    pub fn object(&mut self, object: C::Value) -> HeapRef {
        *self.objects.entry(object).or_insert_with(|| {
            self.constants.objects.push(object);
            HeapRef(self.constants.objects.len() as u32 - 1)
        })
    }

    pub fn function(
        &mut self,
        function: C::Function,
        units: impl FnOnce() -> Rc<Units<C>>,
    ) -> FunctionId {
        self.name(Some(function), || {
            let units = Rc::downgrade(&units());
            Some(Named { function, units })
        })
    }

    pub fn native(&mut self) -> FunctionId {
        self.name(None, || None)
    }

    /// The name that `function` has, or would get next.
    pub fn id_for(&self, function: C::Function) -> FunctionId {
        let next = FunctionId(self.constants.functions.len() as u32);
        self.functions.get(&Some(function)).copied().unwrap_or(next)
    }

    fn name(
        &mut self,
        key: Option<C::Function>,
        new: impl FnOnce() -> Option<Named<C>>,
    ) -> FunctionId {
        *self.functions.entry(key).or_insert_with(|| {
            self.constants.functions.push(new());
            FunctionId(self.constants.functions.len() as u32 - 1)
        })
    }
}
