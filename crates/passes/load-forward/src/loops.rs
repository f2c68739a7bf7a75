//! What each loop of a complete function may write.

use crate::location::{Writes, access, class_of};
use cranelift_entity::{SecondaryMap, packed_option::PackedOption};
use scuttle_ir::{Block, Function, Op, Value, pass::Analyses};

/// For each loop header, what may be written in older objects before a back edge returns to it.
pub(crate) fn summarize(function: &Function, analyses: &Analyses) -> SecondaryMap<Block, Writes> {
    let (tree, loops) = (analyses.tree(function), analyses.loops(function));
    let mut written = vec![Writes::NONE; loops.len()];
    // The header of the innermost loop around each allocation.
    let mut made_in = SecondaryMap::<Value, PackedOption<Block>>::new();
    made_in.resize(function.value_count());
    for &block in tree.preorder() {
        let Some(id) = loops.innermost(block) else {
            continue;
        };
        let header = Block::from(loops.header(id));
        let mut writes = written[id.index()];
        for &inst in &function[Block::from(block)].insts {
            let data = &function[inst];
            match data.op {
                Op::Alloc(_) => made_in[data.result()] = header.into(),
                Op::Store { .. } | Op::StoreRaw(_) | Op::SetShape(_) => {
                    if let Some((kind, field, _)) = access(data.op, &data.args)
                        && made_in[data.args[0]] != header.into()
                    {
                        writes = writes | Writes::class(class_of(kind, field));
                    }
                }
                op => writes = writes | Writes::regions(op.effects().writes),
            }
        }
        written[id.index()] = writes;
    }
    let mut summaries = SecondaryMap::with_default(Writes::ALL);
    summaries.resize(function.block_count());
    for id in loops.loops().rev() {
        if let Some(parent) = loops.parent(id) {
            written[parent.index()] = written[parent.index()] | written[id.index()];
        }
        // What is written on the way to a side entrance also comes round to the header.
        if loops.is_reducible(id) {
            summaries[Block::from(loops.header(id))] = written[id.index()];
        }
    }
    summaries
}
