//! The parameters that one search would need. They are made only if all of it succeeds.

use crate::{
    contents::{Contents, Point},
    escapes::Escapes,
    history::Version,
    location::Location,
};
use rustc_hash::FxHashMap;
use scuttle_ir::{Block, Function, Op, Value, emit::Scope};
use std::ops::Range;

/// What a location holds.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Content {
    Value(Value),
    /// Whatever the edges into this merge bring.
    Merge(usize),
}

struct Merge {
    block: Block,
    /// The version at the start of the block.
    version: Version,
    location: Location,
    /// One input for each incoming edge.
    inputs: Range<usize>,
    /// What it has turned out to be; at first itself.
    content: Content,
}

#[derive(Default)]
pub(crate) struct Merges {
    merges: Vec<Merge>,
    inputs: Vec<Content>,
    /// The source and the index of each input's edge.
    edges: Vec<(Block, usize)>,
    numbers: FxHashMap<(Block, Location), usize>,
}

impl Merges {
    #[inline]
    pub fn clear(&mut self) {
        if !self.merges.is_empty() {
            self.clear_merges();
        }
    }

    fn clear_merges(&mut self) {
        for merge in self.merges.drain(..) {
            self.numbers.remove(&(merge.block, merge.location));
        }
        self.inputs.clear();
        self.edges.clear();
    }

    /// The content of `location` at the start of `block`.
    pub fn at(&mut self, block: Block, version: Version, location: Location) -> Content {
        let next = self.merges.len();
        let number = *self.numbers.entry((block, location)).or_insert(next);
        if number == next {
            self.merges.push(Merge {
                block,
                version,
                location,
                inputs: 0..0,
                content: Content::Merge(number),
            });
        }
        Content::Merge(number)
    }

    pub fn get(&self, number: usize) -> Option<(Block, Location)> {
        self.merges
            .get(number)
            .map(|merge| (merge.block, merge.location))
    }

    pub fn add_input(&mut self, source: Block, index: usize, content: Content) {
        self.edges.push((source, index));
        self.inputs.push(content);
    }

    /// Gives the merge `number` the inputs that were added since the previous one was closed.
    pub fn close(&mut self, number: usize) {
        let start = number
            .checked_sub(1)
            .map_or(0, |previous| self.merges[previous].inputs.end);
        self.merges[number].inputs = start..self.inputs.len();
    }

    fn resolve(&self, mut content: Content) -> Content {
        while let Content::Merge(number) = content
            && self.merges[number].content != content
        {
            content = self.merges[number].content;
        }
        content
    }

    /// Drops the merges that have one input besides themselves. `load`, whose content is `root`,
    /// may have been found on a back edge.
    #[inline]
    pub fn simplify(&mut self, scope: &Scope<'_>, load: Option<Value>, root: Content) -> Content {
        if let Content::Value(_) = root {
            return root;
        }
        for input in &mut self.inputs {
            if Some(*input) == load.map(Content::Value) {
                *input = root;
            }
        }
        match self.drop_redundant(root) {
            Content::Merge(_) if self.use_constants(scope) => self.drop_redundant(root),
            content => content,
        }
    }

    /// Replaces each input that is known to be constant on its edge, and tells whether any was.
    /// Doing so any earlier would hide that all edges bring one value.
    fn use_constants(&mut self, scope: &Scope<'_>) -> bool {
        let mut any = false;
        for (input, &(source, _)) in self.inputs.iter_mut().zip(&self.edges) {
            if let Content::Value(value) = *input
                && let Some(simpler) = scope.equal_at_end(value, source)
                && scope.function.as_const(simpler).is_some()
            {
                *input = Content::Value(simpler);
                any = true;
            }
        }
        any
    }

    fn drop_redundant(&mut self, root: Content) -> Content {
        const ROUNDS: usize = 4;
        let mut values = self
            .inputs
            .iter()
            .filter(|input| matches!(input, Content::Value(_)));
        if let Some(&only) = values
            .next()
            .filter(|&first| values.all(|other| other == first))
        {
            self.merges
                .iter_mut()
                .for_each(|merge| merge.content = only);
            return only;
        }
        for _ in 0..ROUNDS {
            let mut changed = false;
            for number in (0..self.merges.len()).rev() {
                let (merge, itself) = (&self.merges[number], Content::Merge(number));
                let mut inputs = self.inputs[merge.inputs.clone()]
                    .iter()
                    .map(|&input| self.resolve(input))
                    .filter(|&input| input != itself);
                if let Some(only) = inputs
                    .next()
                    .filter(|&first| merge.content == itself && inputs.all(|other| other == first))
                {
                    self.merges[number].content = only;
                    changed = true;
                }
            }
            if !changed {
                break;
            }
        }
        self.resolve(root)
    }

    /// Whether nothing but constants flows into the merges.
    pub fn are_constant(&self, function: &Function) -> bool {
        self.inputs.iter().all(
            |&input| !matches!(input, Content::Value(value) if function.as_const(value).is_none()),
        )
    }

    fn needed(&self) -> impl Iterator<Item = usize> {
        (0..self.merges.len())
            .filter(|&number| self.merges[number].content == Content::Merge(number))
    }

    /// Whether the parameters are likely to get registers and to save more than they cost.
    pub fn are_worth_carrying(&self, scope: &Scope<'_>) -> bool {
        let function = &scope.function;
        let mut blocks = self.needed().map(|number| self.merges[number].block);
        // What is only loaded again after a call gains nothing from going round a loop.
        let is_reload = |input: &Content| match *input {
            Content::Value(value) => function
                .producer(value)
                .is_some_and(|data| matches!(data.op, Op::Load(_) | Op::LoadRaw(_))),
            Content::Merge(_) => true,
        };
        let only_reloads = self.inputs.iter().all(is_reload);
        blocks.all(|block| {
            let is_header = scope
                .original()
                .is_some_and(|analyses| analyses.tree(function).is_header(block.into()));
            !(is_crowded(function, block) || only_reloads && is_header)
        })
    }

    /// Lets later searches find the parameters that [`Self::commit`] made.
    pub fn record(&self, scope: &Scope<'_>, contents: &mut Contents) {
        for merge in &self.merges {
            let from = Point {
                block: merge.block,
                time: scope.start(merge.block),
            };
            let value = self.value(merge.content);
            contents.record(merge.version, merge.location, value, from);
        }
    }

    /// Makes a parameter for each merge that is left, and tells how many that was.
    pub fn commit(&mut self, scope: &mut Scope<'_>, escapes: &mut Escapes) -> usize {
        let now = scope.now();
        let function = &mut scope.function;
        let needed: Vec<_> = self.needed().collect();
        for &number in &needed {
            let merge = &mut self.merges[number];
            let param = function.add_param(merge.block, merge.location.field.ty);
            escapes.add_param(param, now);
            merge.content = Content::Value(param);
        }
        for &number in &needed {
            for input in self.merges[number].inputs.clone() {
                let (source, index) = self.edges[input];
                let value = self.value(self.inputs[input]);
                escapes.escape(value, now);
                function[source].edges[index].args.push(value);
            }
        }
        needed.len()
    }

    /// The value that `content` has after [`Self::commit`].
    pub fn value(&self, content: Content) -> Value {
        match self.resolve(content) {
            Content::Value(value) => value,
            Content::Merge(_) => unreachable!("load-forward: every merge has been given a value"),
        }
    }
}

/// Whether one more parameter of `block` is unlikely to get a register.
fn is_crowded(function: &Function, block: Block) -> bool {
    const MOST_PARAMS: usize = 10;
    // Replaced parameters stay listed until the walk ends. Counting stops early to stay cheap.
    const MOST_LISTED: usize = 256;
    let params = &function[block].params;
    let mut kept = params
        .iter()
        .filter(|&&param| function.resolve(param) == param);
    params.len() > MOST_LISTED || kept.nth(MOST_PARAMS - 1).is_some()
}
