//! Choosing among the planned copies, and making them.

use crate::{
    BOXES, INVARIANTS, UNROLL,
    survey::{MAX_SIZE, Survey},
};
use rustc_hash::FxHashMap;
use scuttle_dominance::{Edge, LoopId};
use scuttle_ir::{
    Block, Function, PassContext,
    pass::{Duplicator, Growth, Motive},
};

/// A loop to be copied. The original runs first, so the edges into it stay as they are.
pub(crate) struct Job {
    pub id: LoopId,
    pub rewrite: &'static str,
    /// For the original and each copy, the version to which each back edge leads.
    pub routes: Vec<Vec<usize>>,
    /// The original is only a way into the copies, and must not be copied again.
    pub retires_original: bool,
}

impl Job {
    fn copies(&self) -> usize {
        self.routes.len() - 1
    }
}

impl Survey<'_> {
    /// A job that runs `copies` iterations in front of the loop.
    pub fn peel(&self, id: LoopId, rewrite: &'static str, copies: usize) -> Job {
        let back_edges = self.loops.back_edges(self.tree, id).len();
        let routes = (1..=copies)
            .chain([copies])
            .map(|next| vec![next; back_edges]);
        Job {
            id,
            rewrite,
            routes: routes.collect(),
            retires_original: false,
        }
    }

    pub fn sort(&self, jobs: &mut [Job]) {
        let heat = |job: &Job| self.frequency(self.header(job.id));
        jobs.sort_by(|a, b| heat(b).total_cmp(&heat(a)));
    }

    /// The first of `jobs` that do not overlap and that the budget allows.
    pub fn choose(
        &self,
        mut jobs: Vec<Job>,
        growth: &mut Growth,
        context: &mut PassContext,
    ) -> Vec<Job> {
        let size = self.total_size();
        let mut is_taken = vec![false; self.function.block_count()];
        jobs.retain(|job| {
            let cost = self.size(job.id) * job.copies();
            let is_free = |block: Block| {
                !is_taken[block.index()] && Duplicator::can_copy(self.function, block)
            };
            let motive = match job.rewrite {
                INVARIANTS | BOXES => Motive::Speed,
                _ => Motive::Objects,
            };
            let is_chosen = cost <= MAX_SIZE
                && self.blocks(job.id).all(is_free)
                && growth.take(motive, cost, size)
                && context.fire(job.rewrite);
            if is_chosen {
                self.blocks(job.id)
                    .for_each(|block| is_taken[block.index()] = true);
            }
            is_chosen
        });
        jobs
    }
}

/// Makes the copies of `job`, whose loop has `blocks`, and leads each back edge to its version.
pub(crate) fn apply(
    function: &mut Function,
    duplicator: &mut Duplicator,
    blocks: &[Block],
    back_edges: &[Edge],
    job: &Job,
) {
    let peels = &mut function[blocks[0]].peels;
    *peels = peels.saturating_add(if job.rewrite == UNROLL {
        job.copies() as u8
    } else {
        1
    });
    let subgraph = duplicator.subgraph(function, blocks);
    let mut versions = vec![blocks.to_vec()];
    versions.extend((0..job.copies()).map(|_| duplicator.copy(function, subgraph).to_vec()));
    if job.retires_original {
        function[blocks[0]].peels = u8::MAX;
    }
    let positions: FxHashMap<Block, usize> = blocks.iter().copied().zip(0..).collect();
    for (version, routes) in versions.iter().zip(&job.routes) {
        for (edge, &next) in back_edges.iter().zip(routes) {
            let from = version[positions[&edge.from.into()]];
            function[from].edges[edge.index as usize].target = versions[next][0];
        }
    }
}
