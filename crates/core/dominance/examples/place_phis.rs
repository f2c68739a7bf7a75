//! Finds where a variable needs phis, in an IR that knows nothing of Scuttle.

use scuttle_dominance::{DominatorTree, Frontiers, LoopForest};
use scuttle_traits::{BlockId, ControlFlow, contracts};

struct Block {
    name: &'static str,
    assigns: &'static [&'static str],
    successors: &'static [usize],
}

struct Function(Vec<Block>);

// The adapter starts here.
impl ControlFlow for Function {
    fn block_bound(&self) -> usize {
        self.0.len()
    }

    fn entry(&self) -> BlockId {
        BlockId::new(0)
    }

    fn successors(&self, block: BlockId) -> impl Iterator<Item = BlockId> {
        let successors = self.0[block.index()].successors;
        successors.iter().map(|&to| BlockId::new(to))
    }
}
// The adapter ends here.

fn main() -> Result<(), contracts::Violation> {
    let block = |name, assigns, successors| Block {
        name,
        assigns,
        successors,
    };
    let function = Function(vec![
        block("entry", &["i", "sum"], &[1]),
        block("head", &[], &[2, 5]),
        block("body", &[], &[3, 4]),
        block("odd", &["sum"], &[4]),
        block("latch", &["i"], &[1]),
        block("done", &[], &[]),
    ]);
    let block = |id: BlockId| &function.0[id.index()];

    contracts::check_control_flow(&function)?;
    let tree = DominatorTree::new(&function);
    let loops = LoopForest::new(&tree);
    for &id in tree.preorder() {
        let indent = "  ".repeat(tree.depth(id) as usize);
        let depth = loops.block_depth(id);
        println!("{indent}{} (in {depth} loops)", block(id).name);
    }

    let mut frontiers = Frontiers::new(&tree);
    for (variable, expected) in [("i", &["head"][..]), ("sum", &["head", "latch"])] {
        let all = tree.preorder().iter().copied();
        let assigning = all.filter(|&id| block(id).assigns.contains(&variable));
        let merges = frontiers.iterated(&tree, assigning);
        let names: Vec<_> = merges.iter().map(|&id| block(id).name).collect();
        println!("{variable} needs a phi in {names:?}");
        assert_eq!(names, expected);
    }
    Ok(())
}

#[test]
fn phis_go_where_assignments_meet() {
    main().unwrap();
}
