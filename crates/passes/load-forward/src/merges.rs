//! The parameters that one search would need. They are made only if all of it succeeds.

use crate::{
    history::{History, Version},
    location::Location,
    survey::Survey,
};
use rustc_hash::FxHashMap;
use scuttle_dominance::DominatorTree;
use scuttle_ir::{Block, Function, Op, Value};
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
    numbers: FxHashMap<(Block, Location), usize>,
}

impl Merges {
    pub fn clear(&mut self) {
        for merge in self.merges.drain(..) {
            self.numbers.remove(&(merge.block, merge.location));
        }
        self.inputs.clear();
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

    pub fn add_input(&mut self, content: Content) {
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
    pub fn simplify(&mut self, load: Value, root: Content) -> Content {
        const ROUNDS: usize = 4;
        for input in self
            .inputs
            .iter_mut()
            .filter(|input| **input == Content::Value(load))
        {
            *input = root;
        }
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
    pub fn are_worth_carrying(&self, function: &Function, survey: &Survey) -> bool {
        const MOST_PARAMS: usize = 10;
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
            function[block].params.len() < MOST_PARAMS
                && !(only_reloads && survey.blocks[block.index()].is_header)
        })
    }

    /// Lets later searches find the parameters that [`Self::commit`] made.
    pub fn record(&self, history: &mut History, survey: &Survey) {
        for merge in &self.merges {
            let times = &survey.blocks[merge.block.index()];
            history.record(
                merge.version,
                merge.location,
                self.value(merge.content),
                times.own.start..times.scope_end,
            );
        }
    }

    /// Makes a parameter for each merge that is left, and tells how many that was.
    pub fn commit(
        &mut self,
        function: &mut Function,
        tree: &DominatorTree,
        survey: &mut Survey,
    ) -> usize {
        let needed: Vec<_> = self.needed().collect();
        for &number in &needed {
            let merge = &mut self.merges[number];
            let param = function.add_param(merge.block, merge.location.field.ty);
            survey.define(param, survey.blocks[merge.block.index()].own.start);
            merge.content = Content::Value(param);
        }
        for merge in needed.iter().map(|&number| &self.merges[number]) {
            for (edge, &input) in tree
                .incoming(merge.block.into())
                .iter()
                .zip(&self.inputs[merge.inputs.clone()])
            {
                function[Block::from(edge.from)].edges[edge.index as usize]
                    .args
                    .push(self.value(input));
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
