//! What edges pass to integer parameters, within one sweep and from one sweep to the next.

use crate::{
    facts::{Drift, Facts, Term},
    interval::Interval,
};
use scuttle_dominance::DominatorTree;
use scuttle_ir::{Block, Edge, Function};

/// What holds for all of some edges' arguments to one parameter.
#[derive(Clone, Copy, PartialEq, Eq)]
struct Inputs {
    interval: Interval,
    drift: Option<Drift>,
    /// A limit that is defined above the loop.
    limit: Option<Term>,
}

#[derive(Clone, Copy, Default)]
struct Param {
    forward: Option<Inputs>,
    back: Option<Inputs>,
    /// What the previous sweep proved of the back edges.
    proven: Option<Inputs>,
}

pub(crate) struct Merges {
    params: Vec<Param>,
    /// For each value, its row in `params`, if it has one.
    rows: Vec<Option<u32>>,
    /// For each value that is not a constant, the block that defines it.
    homes: Vec<Block>,
    is_header: Vec<bool>,
    settled: bool,
}

impl Merges {
    pub fn new(function: &Function, tree: &DominatorTree) -> Self {
        let mut merges = Self {
            params: Vec::new(),
            rows: vec![None; function.value_count()],
            homes: vec![function.entry(); function.value_count()],
            is_header: vec![false; function.block_count()],
            settled: true,
        };
        for &id in &tree.preorder()[1..] {
            let block = Block::from(id);
            merges.is_header[block.index()] = tree.is_header(id);
            for &param in function[block]
                .params
                .iter()
                .filter(|&&param| function.ty(param).is_int())
            {
                merges.rows[param.index()] = Some(merges.params.len() as u32);
                merges.params.push(Param::default());
                merges.settled &= !merges.is_header[block.index()];
            }
            let results = function[block]
                .insts
                .iter()
                .flat_map(|&inst| &function[inst].results);
            function[block]
                .params
                .iter()
                .chain(results)
                .for_each(|value| merges.homes[value.index()] = block);
        }
        merges
    }

    /// Whether another sweep has little more to prove about loops.
    pub fn are_settled(&self) -> bool {
        self.settled
    }

    /// Whether any parameter of `block` is an integer.
    pub fn has_integers(&self, function: &Function, block: Block) -> bool {
        function[block]
            .params
            .iter()
            .any(|param| self.rows[param.index()].is_some())
    }

    pub fn finish_sweep(&mut self) {
        self.settled = true;
        for param in &mut self.params {
            self.settled &= param.back == param.proven;
            *param = Param {
                proven: param.back,
                ..Param::default()
            };
        }
    }

    /// Notes the arguments of `edge`, with `facts` as they are along it.
    pub fn follow(
        &mut self,
        function: &Function,
        tree: &DominatorTree,
        facts: &Facts,
        source: Block,
        edge: &Edge,
    ) {
        let is_back = tree.is_back_edge(source.into(), edge.target.into());
        for (&arg, param) in edge.args.iter().zip(&function[edge.target].params) {
            let Some(row) = self.rows[param.index()] else {
                continue;
            };
            let param = &mut self.params[row as usize];
            let holds =
                |limit: &Term| facts.is_at_most(function, arg, limit.value, limit.offset.into());
            let is_invariant = |limit: &Term| {
                tree.strictly_dominates(self.homes[limit.value.index()].into(), edge.target.into())
            };
            let mut inputs = Inputs {
                interval: facts.interval(function, arg),
                drift: facts.drift(arg),
                limit: None,
            };
            let earlier = if is_back {
                &mut param.back
            } else {
                &mut param.forward
            };
            inputs.limit = match *earlier {
                Some(earlier) => earlier.limit.filter(holds),
                None if is_back => facts.limits(arg).find(is_invariant),
                None => param.proven.and_then(|proven| proven.limit).filter(holds),
            };
            if let Some(earlier) = *earlier {
                inputs.interval = inputs.interval.hull(earlier.interval);
                inputs.drift = inputs
                    .drift
                    .zip(earlier.drift)
                    .filter(|(a, b)| a.from == b.from)
                    .map(|(a, b)| Drift {
                        at_least: a.at_least && b.at_least,
                        at_most: a.at_most && b.at_most,
                        ..a
                    });
            }
            *earlier = Some(inputs);
        }
    }

    /// Gives the parameters of `block` their facts. All its forward edges have been followed.
    pub fn define_params(&self, function: &Function, block: Block, facts: &mut Facts) {
        for &value in &function[block].params {
            let Some(param) = self.rows[value.index()].map(|row| &self.params[row as usize]) else {
                continue;
            };
            let Some(forward) = param.forward else {
                continue;
            };
            if !self.is_header[block.index()] {
                facts.define(value, forward.interval);
                facts.drifts.define(value, forward.drift);
                continue;
            }
            facts.drifts.define(
                value,
                Some(Drift {
                    from: value,
                    at_least: true,
                    at_most: true,
                }),
            );
            let Some(back) = param.proven else { continue };
            let mut interval = forward.interval.hull(back.interval);
            if let Some(drift) = back.drift.filter(|drift| drift.from == value) {
                interval.low = if drift.at_least {
                    forward.interval.low
                } else {
                    interval.low
                };
                interval.high = if drift.at_most {
                    forward.interval.high
                } else {
                    interval.high
                };
            }
            facts.define(value, interval);
            if let Some(limit) = forward.limit {
                facts.add_limit(function, value, limit);
            }
        }
    }
}
