//! Removing parameters and edges.

use crate::{Block, Function, Inst, Op, Type, Value, ValueDef};

impl Function {
    /// Removes each parameter for which `unwanted` holds, and its argument from every edge.
    /// The entry block keeps its parameters.
    pub fn remove_params(&mut self, unwanted: impl Fn(&Self, Value) -> bool) {
        let affected: Vec<bool> = self
            .blocks()
            .map(|block| {
                block != self.entry()
                    && self[block]
                        .params
                        .iter()
                        .any(|&param| unwanted(self, param))
            })
            .collect();
        for block in self.blocks() {
            for index in 0..self[block].edges.len() {
                let target = self[block].edges[index].target;
                if affected[target.index()] {
                    let mut args = std::mem::take(&mut self[block].edges[index].args);
                    let mut params = self[target].params.iter();
                    args.retain(|_| params.next().is_some_and(|&param| !unwanted(self, param)));
                    self[block].edges[index].args = args;
                }
            }
        }
        for block in self.blocks().filter(|block| affected[block.index()]) {
            let mut params = std::mem::take(&mut self[block].params);
            params.retain(|&param| !unwanted(self, param));
            self[block].params = params;
        }
    }

    /// Removes each parameter that has been [replaced](Self::replace).
    pub fn remove_replaced_params(&mut self) {
        self.remove_params(|function, param| matches!(function.def(param), ValueDef::Alias(_)));
    }

    /// Turns `terminator`, which ends `block`, into a jump along its edge `index`.
    pub fn keep_only_edge(&mut self, block: Block, terminator: Inst, index: usize) {
        self[terminator].op = Op::Jump;
        self[terminator].args.clear();
        let edges = &mut self[block].edges;
        edges.swap(0, index);
        edges.truncate(1);
        edges[0].weight = 1;
    }

    /// Whether a derived pointer may be live where one of `blocks` starts or ends, so that
    /// nothing that may collect can be put there. Each block must come after its dominators.
    pub fn has_derived_pointer_between(&self, blocks: &[Block]) -> bool {
        let insts = |block: Block| self[block].insts.iter().map(|&inst| &self[inst]);
        if !blocks
            .iter()
            .flat_map(|&block| insts(block))
            .any(|data| data.op == Op::AddressOf)
        {
            return false;
        }
        let mut derived_in = vec![None; self.value_count()];
        blocks.iter().any(|&block| {
            let crosses = insts(block).any(|data| {
                let mut homes = data
                    .args
                    .iter()
                    .filter_map(|arg| derived_in[arg.index()])
                    .peekable();
                let derives = data.op == Op::AddressOf || homes.peek().is_some();
                let crosses = homes.any(|home| home != block || data.op.is_terminator());
                for &result in data
                    .results
                    .iter()
                    .filter(|&&result| derives && self.ty(result) == Type::Ptr)
                {
                    derived_in[result.index()] = Some(block);
                }
                crosses
            });
            let mut passed = self[block].edges.iter().flat_map(|edge| &edge.args);
            crosses || passed.any(|arg| derived_in[arg.index()].is_some())
        })
    }
}
