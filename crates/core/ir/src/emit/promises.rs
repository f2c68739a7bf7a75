//! Checking what the caller of `bind_loop` has promised, once the loops are complete.

use super::scope::Scope;
use crate::{Block, Op, Regions, SHAPE_REGION, pass::Cfg};
use rustc_hash::FxHashSet;

/// Panics if a loop has a side entrance, or if it stores outside its regions through a value that
/// is defined before it.
pub(super) fn check(scope: &Scope<'_>, promises: &[(Block, Regions)]) {
    if promises.is_empty() {
        return;
    }
    let function = &scope.function;
    let cfg = Cfg::new(function);
    for &(header, writes) in promises {
        let sources = |block| cfg.incoming(block).iter().map(|&(source, _)| source);
        let is_late = |&source: &Block| scope.start(source) >= scope.start(header);
        let mut work = Vec::from_iter(sources(header).filter(is_late));
        let mut seen = FxHashSet::default();
        while let Some(block) = work.pop() {
            assert!(
                block != function.entry(),
                "`{}`: the loop at {header} has a side entrance",
                function.name
            );
            if seen.insert(block) {
                check_stores(scope, block, header, writes);
                if block != header {
                    work.extend(sources(block));
                }
            }
        }
    }
}

fn check_stores(scope: &Scope<'_>, block: Block, header: Block, writes: Regions) {
    let function = &scope.function;
    for &inst in &function[block].insts {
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
