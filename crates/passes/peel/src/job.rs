//! Choosing among the planned copies, and making them.

use crate::{options::Options, survey::Survey};
use cranelift_entity::EntitySet;
use rustc_hash::FxHashMap;
use scuttle_dominance::{Edge, LoopId};
use scuttle_ir::{
    Block, Function, PassContext,
    pass::{Analyses, Duplicator, Growth, Motive},
};

/// The name of each kind of rewrite.
pub const REWRITES: &[&str] = &[
    Purpose::Invariants.name(),
    Purpose::Boxes.name(),
    Purpose::Objects.name(),
    Purpose::Escapes.name(),
    Purpose::Unroll.name(),
];

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Purpose {
    Invariants,
    Boxes,
    Objects,
    Escapes,
    Unroll,
}

impl Purpose {
    const fn name(self) -> &'static str {
        match self {
            Self::Invariants => "peel.invariants",
            Self::Boxes => "peel.boxes",
            Self::Objects => "peel.objects",
            Self::Escapes => "peel.escapes",
            Self::Unroll => "peel.unroll",
        }
    }

    pub fn motive(self) -> Motive {
        match self {
            Self::Invariants | Self::Boxes => Motive::Speed,
            Self::Objects | Self::Escapes | Self::Unroll => Motive::Objects,
        }
    }
}

/// A loop to be copied. The original runs first, so the edges into it stay as they are.
pub(crate) struct Job {
    pub id: LoopId,
    pub purpose: Purpose,
    /// For the original and each copy, the version to which each back edge leads.
    pub routes: Vec<Vec<usize>>,
    /// The original is only a way into the copies, and must not be copied again.
    pub retires_original: bool,
}

impl Job {
    /// A job that runs `copies` iterations in front of the loop.
    pub fn peeling(survey: &Survey<'_>, id: LoopId, purpose: Purpose, copies: usize) -> Self {
        let back_edges = survey.loops.back_edges(survey.tree, id).len();
        let routes = (1..=copies)
            .chain([copies])
            .map(|next| vec![next; back_edges]);
        Self {
            id,
            purpose,
            routes: routes.collect(),
            retires_original: false,
        }
    }

    fn copies(&self) -> usize {
        self.routes.len() - 1
    }

    /// Makes the copies of the loop, which has `blocks`, and leads each back edge to its version.
    pub fn apply(
        &self,
        function: &mut Function,
        duplicator: &mut Duplicator,
        growth: &mut Growth,
        blocks: &[Block],
        back_edges: &[Edge],
    ) {
        let times = if self.purpose == Purpose::Unroll {
            u8::try_from(self.copies()).unwrap_or(u8::MAX)
        } else {
            1
        };
        growth.add_peels(blocks[0], times);
        let subgraph = duplicator.subgraph(function, blocks);
        let mut versions = vec![blocks.to_vec()];
        for _ in 0..self.copies() {
            let copy = duplicator.copy(function, subgraph);
            growth.inherit(blocks, copy);
            versions.push(copy.to_vec());
        }
        if self.retires_original {
            growth.add_peels(blocks[0], u8::MAX);
        }
        let positions: FxHashMap<Block, usize> = blocks.iter().copied().zip(0..).collect();
        for (version, routes) in versions.iter().zip(&self.routes) {
            for (edge, &next) in back_edges.iter().zip(routes) {
                let from = version[positions[&edge.from.into()]];
                function[from].edges[edge.index as usize].target = versions[next][0];
            }
        }
    }
}

pub(crate) fn sort_by_heat(survey: &Survey<'_>, jobs: &mut [Job]) {
    let heat = |job: &Job| survey.frequency(survey.header(job.id));
    jobs.sort_by(|a, b| heat(b).total_cmp(&heat(a)));
}

/// The first of `jobs` that do not overlap and that the budget allows. Those for objects must come
/// first.
pub(crate) fn choose(
    function: &Function,
    analyses: &Analyses,
    jobs: Vec<Job>,
    growth: &mut Growth,
    options: &Options,
    context: &mut PassContext,
) -> Vec<Job> {
    let loops = analyses.loops(function);
    let size_of = |blocks: &[_]| -> usize {
        let length = |&block| function[Block::from(block)].insts.len();
        blocks.iter().map(length).sum()
    };
    let size = size_of(loops.order());
    let mut taken = EntitySet::<Block>::new();
    let mut chosen = Vec::new();
    for job in jobs {
        let motive = job.purpose.motive();
        if motive == Motive::Speed && growth.objects_first && chosen.is_empty() {
            break;
        }
        let blocks = loops.blocks(job.id).iter().map(|&block| Block::from(block));
        let cost = size_of(loops.blocks(job.id)) * job.copies();
        let is_free = |block| !taken.contains(block) && Duplicator::can_copy(function, block);
        if cost <= options.max_size
            && blocks.clone().all(is_free)
            && growth.take(motive, cost, size)
            && context.fire(job.purpose.name())
        {
            taken.extend(blocks);
            chosen.push(job);
        }
    }
    chosen
}
