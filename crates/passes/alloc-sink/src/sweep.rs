//! Running the function once on abstract objects, with what is known about its loops.

use crate::{
    analysis::{Analysis, Arrival},
    exits::Exits,
    heap::Heap,
    loops::close_loop,
    merge::{Headers, enter, enter_function},
    model::Ir,
    transfer::{Effect, transfer},
};
use alloc::vec;
use index_vec::{IndexVec, index_vec};
use scuttle_dominance::Edge;
use scuttle_traits::{BlockId, InstId, ObjectOp, OverBudget};
use smallvec::SmallVec;

/// What one sweep leaves for the next.
pub(crate) struct Sweeper {
    arrivals: IndexVec<BlockId, SmallVec<[Arrival; 2]>>,
    /// It allocates, or has an operand that has had a [meaning](crate::values).
    is_relevant: IndexVec<InstId, bool>,
    /// The generation of values in which each block was last read in full.
    read_in: IndexVec<BlockId, u32>,
}

impl Sweeper {
    pub fn new(ir: &impl Ir) -> Self {
        Self {
            arrivals: (0..ir.block_bound()).map(|_| SmallVec::new()).collect(),
            is_relevant: index_vec![false; ir.inst_bound()],
            read_in: index_vec![0; ir.block_bound()],
        }
    }

    /// With `exits`, it also describes the removed objects at each.
    pub fn sweep(
        &mut self,
        analysis: &mut Analysis<'_, impl Ir>,
        mut exits: Option<Exits>,
    ) -> Result<(), OverBudget> {
        analysis.begin_sweep();
        let tree = analysis.tree;
        let mut headers = Headers::default();
        for &block in analysis.loops.order() {
            let arrivals = &mut self.arrivals[block];
            let mut heap = if !arrivals.is_empty() {
                enter(analysis, &mut headers, block, arrivals)?
            } else if block == analysis.ir.entry() {
                enter_function(analysis, &mut headers, block)
            } else {
                continue;
            };
            arrivals.clear();
            let taken = self.run_block(analysis, exits.as_mut(), block, &mut heap)?;
            for (index, &target) in (0..).zip(tree.successors(block)) {
                if taken.is_some_and(|taken| taken != index as usize) {
                    continue;
                }
                let arrival = Arrival {
                    edge: Edge { from: block, index },
                    heap: heap.clone(),
                };
                if tree.is_back_edge(block, target) {
                    close_loop(analysis, &headers, target, arrival)?;
                } else {
                    self.arrivals[target].push(arrival);
                }
            }
        }
        Ok(())
    }

    /// Runs `block`, and returns the only edge that it can leave by, if folding shows one.
    fn run_block(
        &mut self,
        analysis: &mut Analysis<'_, impl Ir>,
        mut exits: Option<&mut Exits>,
        block: BlockId,
        heap: &mut Heap,
    ) -> Result<Option<usize>, OverBudget> {
        let ir = analysis.ir;
        let made = analysis.edits.made.len();
        let read_in = self.read_in[block];
        let mut steps = 0;
        let mut taken = None;
        for inst in ir.insts(block) {
            steps += 1;
            let is_relevant = &mut self.is_relevant[inst];
            if read_in != analysis.values.generation() && !*is_relevant {
                let op = ir.classify(inst);
                if let ObjectOp::Box { value } = op {
                    if let Some(result) = ir.results(inst).next() {
                        analysis.boxes.insert(result, value);
                    }
                }
                *is_relevant = matches!(op, ObjectOp::Allocate { .. })
                    || ir
                        .operands(inst)
                        .any(|it| analysis.values.has_had_meaning(it));
            }
            if *is_relevant {
                match transfer(analysis, heap, block, inst) {
                    Effect::Stays => {}
                    Effect::Removed => continue,
                    Effect::Takes(edge) => {
                        taken = Some(edge);
                        continue;
                    }
                }
            }
            if let Some(exits) = &mut exits {
                if let Some(state) = ir.exit_state(inst) {
                    exits.describe(analysis, heap, inst, state)?;
                }
            }
        }
        self.read_in[block] = analysis.values.generation();
        (analysis.budget).spend(steps + analysis.edits.made.len() - made)?;
        Ok(taken)
    }
}
