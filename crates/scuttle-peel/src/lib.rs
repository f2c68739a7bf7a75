//! Copying loops, so that other passes find less in them.
//!
//! 1. *Peeling* runs the first iteration in front of the loop. Value numbering and load forwarding
//!    then remove invariant guards and loads, and carried values arrive as boxes that can be undone.
//! 2. *Versioning* gives the back edges that carry a new object a second copy of the loop. The first
//!    keeps running while the variable is nil, or an object from the interpreter; in the second the
//!    object can be removed. If every back edge carries one, this is peeling. Objects of several
//!    shapes get a version each, and so do the iterations after an object's rare escape.
//! 3. *Unrolling* peels a loop once for each element of a small new array that it indexes, or
//!    each link of a short new chain that it follows, so that every copy knows which one it has.
//!
//! ```
//! use scuttle_ir::{Function, PassContext};
//!
//! let mut function: Function = "
//! function spin @0 -> i64 {
//! entry(ok: bool, n: i64):
//!   jump head(0)
//! head(i: i64):
//!   frame s = @0:0 retry [i]
//!   guard ok exit s
//!   next = add i, 1
//!   more = lt next, n
//!   branch more, head(next) weight 9, done
//! done:
//!   return next
//! }"
//! .parse()?;
//!
//! assert!(scuttle_peel::run(&mut function, &Default::default(), &Default::default(), &mut PassContext::default()));
//!
//! let after: Function = "
//! function spin @0 -> i64 {
//! entry(ok: bool, n: i64):
//!   jump first(0)
//! first(zero: i64):
//!   frame s0 = @0:0 retry [zero]
//!   guard ok exit s0
//!   one = add zero, 1
//!   any = lt one, n
//!   branch any, head(one) weight 9, done(one)
//! head(i: i64):
//!   frame s = @0:0 retry [i]
//!   guard ok exit s
//!   next = add i, 1
//!   more = lt next, n
//!   branch more, head(next) weight 9, done(next)
//! done(result: i64):
//!   return result
//! }"
//! .parse()?;
//! assert_eq!(function.to_string(), after.to_string());
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```
//!
//! # Why it is legal
//!
//! Every path runs the instructions that it ran before, and each copied exit has the frames of its
//! original. Copies are entered only at their headers, so loops stay reducible.
//!
//! # Cost
//!
//! Near-linear. It copies the hottest loops first, within the function's [`Growth`].
//!
//! # What it leaves alone
//!
//! Irreducible and cold loops, and a loop that overlaps one copied in the same run. For invariants
//! and boxes it peels only innermost loops of up to 400 instructions that repeat and seldom call,
//! and only once. For objects it
//! copies a loop of up to 3,000 instructions, at most three times: that many generations can be
//! alive at once, as in `a, b = b, f(a, b)`.

#![forbid(unsafe_code)]

mod carried;
mod invariants;
mod unroll;

use rustc_hash::FxHashMap;
use scuttle_dominance::{DominatorTree, Edge, Frequencies, LoopForest, LoopId};
use scuttle_ir::{
    Block, Function, PassContext, ValueDef,
    pass::{Duplicator, Growth, Hints, Motive},
};
use scuttle_traits::Layout;

const INVARIANTS: &str = "peel.invariants";
const BOXES: &str = "peel.boxes";
const OBJECTS: &str = "peel.objects";
const ESCAPES: &str = "peel.escapes";
const UNROLL: &str = "peel.unroll";

/// The name of each kind of rewrite.
pub const REWRITES: &[&str] = &[INVARIANTS, BOXES, OBJECTS, ESCAPES, UNROLL];

/// The most instructions that are copied for one loop.
const MAX_SIZE: usize = 3000;
/// A loop is cold if its header runs less often than this, both in a call and beside the hottest.
const COLD: f64 = 0.05;

/// The options of [`run`]. A later release may add some.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Options {}

/// Copies the loops that are worth it. Returns whether there were any.
pub fn run(
    function: &mut Function,
    hints: &Hints,
    options: &Options,
    context: &mut PassContext,
) -> bool {
    let Options {} = options;
    let tree = DominatorTree::new(function);
    let loops = LoopForest::new(&tree);
    if loops.is_empty() {
        return false;
    }
    let survey = Survey::new(function, &tree, &loops);
    let mut jobs = unroll::plan(&survey, hints);
    // An escape may be on a slow path that unrolling shows never to be taken.
    if jobs.is_empty() {
        jobs = carried::plan_escapes(&survey, &hints.escaped);
    }
    jobs.extend(carried::plan(&survey, &hints.forced));
    survey.sort(&mut jobs);
    let mut optional = invariants::plan(&survey);
    survey.sort(&mut optional);
    jobs.extend(optional);
    let mut growth = function.growth;
    let jobs = survey.choose(jobs, &mut growth, context);
    function.growth = growth;
    let mut duplicator = Duplicator::new(function);
    let changed = !jobs.is_empty();
    for job in jobs {
        let blocks: Vec<Block> = loops
            .blocks(job.id)
            .iter()
            .map(|&block| block.into())
            .collect();
        apply(
            function,
            &mut duplicator,
            &blocks,
            loops.back_edges(&tree, job.id),
            &job,
        );
    }
    duplicator.finish(function);
    changed
}

/// A loop to be copied. The original runs first, so the edges into it stay as they are.
struct Job {
    id: LoopId,
    rewrite: &'static str,
    /// For the original and each copy, the version to which each back edge leads.
    routes: Vec<Vec<usize>>,
    /// The original is only a way into the copies, and must not be copied again.
    retires_original: bool,
}

impl Job {
    fn copies(&self) -> usize {
        self.routes.len() - 1
    }
}

/// What the planners share.
struct Survey<'a> {
    function: &'a Function,
    tree: &'a DominatorTree,
    loops: &'a LoopForest,
    frequencies: Frequencies,
    /// The least frequency of a header that is not cold.
    warm: f64,
    /// The block of each instruction.
    homes: Vec<Option<Block>>,
    /// The instructions in front of each position of the loop order, and in all.
    offsets: Vec<usize>,
}

impl<'a> Survey<'a> {
    fn new(function: &'a Function, tree: &'a DominatorTree, loops: &'a LoopForest) -> Self {
        let (mut homes, mut offsets, mut size) = (vec![None; function.inst_count()], vec![0], 0);
        for block in loops.order().iter().map(|&block| Block::from(block)) {
            function[block]
                .insts
                .iter()
                .for_each(|inst| homes[inst.index()] = Some(block));
            size += function[block].insts.len();
            offsets.push(size);
        }
        let weight = |edge: Edge| function.edge_weight(edge.from, edge.index as usize);
        let frequencies = Frequencies::new(tree, loops, weight);
        let headers = loops.loops().map(|id| frequencies.block(loops.header(id)));
        let warm = COLD * headers.fold(0.0, f64::max).min(1.0);
        Self {
            function,
            tree,
            loops,
            frequencies,
            warm,
            homes,
            offsets,
        }
    }

    fn header(&self, id: LoopId) -> Block {
        self.loops.header(id).into()
    }

    fn size(&self, id: LoopId) -> usize {
        let start = self.loops.start(id);
        self.offsets[start + self.loops.blocks(id).len()] - self.offsets[start]
    }

    fn frequency(&self, block: Block) -> f64 {
        self.frequencies.block(block.into())
    }

    fn is_candidate(&self, id: LoopId) -> bool {
        self.loops.is_reducible(id)
            && self.size(id) <= MAX_SIZE
            && self.frequency(self.header(id)) >= self.warm
    }

    fn blocks(&self, id: LoopId) -> impl Iterator<Item = Block> {
        self.loops.blocks(id).iter().map(|&block| block.into())
    }

    fn defines(&self, id: LoopId, value: scuttle_ir::Value) -> bool {
        let home = match self.function.def(value) {
            ValueDef::Param(block) => Some(block),
            ValueDef::Result(inst) => self.homes[inst.index()],
            _ => None,
        };
        home.is_some_and(|block| self.loops.contains(id, block.into()))
    }

    fn args(&self, edge: Edge) -> &[scuttle_ir::Value] {
        &self.function[Block::from(edge.from)].edges[edge.index as usize].args
    }

    /// A job that runs `copies` iterations in front of the loop.
    fn peel(&self, id: LoopId, rewrite: &'static str, copies: usize) -> Job {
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

    fn sort(&self, jobs: &mut [Job]) {
        let heat = |job: &Job| self.frequency(self.header(job.id));
        jobs.sort_by(|a, b| heat(b).total_cmp(&heat(a)));
    }

    /// The first of `jobs` that do not overlap and that the budget allows.
    fn choose(
        &self,
        mut jobs: Vec<Job>,
        growth: &mut Growth,
        context: &mut PassContext,
    ) -> Vec<Job> {
        let size = self.offsets[self.offsets.len() - 1];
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

fn apply(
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
