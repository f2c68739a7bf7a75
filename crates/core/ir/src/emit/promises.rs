//! Checking what the caller of `bind_loop` has promised, once the loops are complete.

use super::scope::Scope;
use crate::{Block, Op, Regions, SHAPE_REGION};
use scuttle_dominance::{DominatorTree, LoopForest};

/// Panics if a loop has a side entrance, or if it stores outside its regions through a value that
/// is defined before it.
pub(super) fn check(scope: &Scope<'_>, promises: &[(Block, Regions)]) {
    if promises.is_empty() {
        return;
    }
    let function = &scope.function;
    let tree = DominatorTree::new(function);
    let loops = LoopForest::new(&tree);
    for &(header, writes) in promises {
        let Some(id) = loops.headed_by(header.into()) else {
            continue;
        };
        assert!(
            loops.is_reducible(id),
            "`{}`: the loop at {header} has a side entrance",
            function.name
        );
        for &block in loops.blocks(id) {
            for &inst in &function[Block::from(block)].insts {
                let data = &function[inst];
                let region = match data.op {
                    Op::Store { field, .. } | Op::StoreRaw(field) => field.region,
                    Op::SetShape(_) => SHAPE_REGION,
                    _ => continue,
                };
                assert!(
                    writes.contains(region) || scope.birth(data.args[0]) >= scope.start(header),
                    "`{}`: the loop at {header} was promised not to write region {}, but {inst} does",
                    function.name,
                    region.index()
                );
            }
        }
    }
}
