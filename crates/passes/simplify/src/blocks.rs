//! Merging blocks and skipping empty ones.

use scuttle_ir::{Block, Const, Function, Op, PassContext, Type, UnaryOp, Value};

/// Tidies the graph, whose reverse postorder is `order`. Tells whether a branch turned into a value,
/// which can lead to more folding.
pub(crate) fn tidy(function: &mut Function, order: &[Block], context: &mut PassContext) -> bool {
    let mut graph = Graph::new(function, order, context);
    order
        .iter()
        .for_each(|&block| graph.absorb_successors(block));
    let before = graph.context.fuel.used();
    let mut collapsed = false;
    for &block in order.iter().rev() {
        if graph.is_live(block) {
            (0..graph.function[block].edges.len())
                .for_each(|index| graph.skip_empty_target(block, index));
            collapsed |= graph.collapse_branch(block).is_some();
        }
    }
    if graph.context.fuel.used() != before {
        order
            .iter()
            .for_each(|&block| graph.absorb_successors(block));
    }
    if graph.replaced_params {
        function.resolve_aliases();
    }
    collapsed
}

#[derive(Clone, Copy, Default)]
struct Node {
    position: u32,
    edges_in: u32,
    is_header: bool,
}

struct Graph<'a> {
    function: &'a mut Function,
    context: &'a mut PassContext,
    nodes: Vec<Node>,
    replaced_params: bool,
}

impl<'a> Graph<'a> {
    fn new(function: &'a mut Function, order: &[Block], context: &'a mut PassContext) -> Self {
        let mut nodes = vec![Node::default(); function.block_count()];
        for (block, position) in order.iter().zip(1..) {
            nodes[block.index()].position = position;
            for edge in &function[*block].edges {
                let target = &mut nodes[edge.target.index()];
                target.edges_in += 1;
                target.is_header |= target.position != 0;
            }
        }
        Self {
            function,
            context,
            nodes,
            replaced_params: false,
        }
    }

    fn is_live(&self, block: Block) -> bool {
        block == self.function.entry() || self.nodes[block.index()].edges_in > 0
    }

    fn jump_target(&self, block: Block) -> Option<Block> {
        let jumps = matches!(self.function[self.function.terminator(block)].op, Op::Jump);
        jumps.then(|| self.function[block].edges[0].target)
    }

    /// Appends to `block` the blocks that only its jump leads to.
    fn absorb_successors(&mut self, block: Block) {
        while self.is_live(block)
            && let Some(next) = self.jump_target(block)
            && self.nodes[next.index()].edges_in == 1
            && self.context.fire("simplify.merge_blocks")
        {
            let mut absorbed = std::mem::take(&mut self.function[next]);
            std::mem::swap(&mut self.function[block].edges, &mut absorbed.edges);
            for (&param, &arg) in absorbed.params.iter().zip(&absorbed.edges[0].args) {
                self.function.replace(param, arg);
                self.replaced_params = true;
            }
            let insts = &mut self.function[block].insts;
            insts.pop();
            insts.append(&mut absorbed.insts);
            self.nodes[next.index()].edges_in = 0;
        }
    }

    /// Whether edges into `block` can go straight to where it jumps.
    fn is_skippable(&self, block: Block) -> bool {
        let data = &self.function[block];
        let Some(next) = self.jump_target(block).filter(|_| data.insts.len() == 1) else {
            return false;
        };
        let (node, after) = (self.nodes[block.index()], self.nodes[next.index()]);
        if node.is_header {
            false
        } else if after.is_header {
            // A loop keeps the block before it, and the block in which its paths join.
            after.position < node.position && node.edges_in == 1
        } else {
            // Another edge into `next` means that nothing beyond uses the parameters of `block`.
            // The second test keeps many edges from each getting a copy of many arguments.
            after.edges_in > 1
                && (node.edges_in <= 2 || data.edges[0].args.len() <= data.params.len() + 2)
        }
    }

    fn skip_empty_target(&mut self, block: Block, index: usize) {
        let function = &*self.function;
        let edge = &function[block].edges[index];
        let skipped = edge.target;
        if !self.is_skippable(skipped) || !self.context.fire("simplify.skip_block") {
            return;
        }
        let onward = &function[skipped].edges[0];
        let args = onward
            .args
            .iter()
            .map(|&arg| function.passed_for(edge, function.resolve(arg)))
            .collect();
        let target = onward.target;
        let edge = &mut self.function[block].edges[index];
        (edge.target, edge.args) = (target, args);
        self.nodes[skipped.index()].edges_in -= 1;
        self.nodes[target.index()].edges_in += u32::from(self.is_live(skipped));
    }

    /// Turns a branch into a jump if its edges differ only in passing `true` or `false`.
    fn collapse_branch(&mut self, block: Block) -> Option<()> {
        let function = &*self.function;
        let (condition, _) = function.edge_condition(block, 0)?;
        let (yes, no) = (&function[block].edges[0], &function[block].edges[1]);
        (yes.target == no.target).then_some(())?;
        // For each argument that differs, what it is when the condition holds.
        let differences = yes.args.iter().zip(&no.args).map(|(&yes, &no)| {
            let (yes, no) = (function.resolve(yes), function.resolve(no));
            match (function.as_const(yes), function.as_const(no)) {
                _ if yes == no => Some(None),
                (Some(Const::Bool(truth)), Some(_)) => Some(Some(truth)),
                _ => None,
            }
        });
        let differences: Vec<_> = differences.collect::<Option<_>>()?;
        self.context
            .fire("simplify.branch_to_value")
            .then_some(())?;
        self.nodes[yes.target.index()].edges_in -= 1;
        let terminator = function.terminator(block);
        self.function.keep_only_edge(block, terminator, 0);
        for (index, truth) in differences.into_iter().enumerate() {
            let Some(truth) = truth else { continue };
            self.function[block].edges[0].args[index] = if truth {
                condition
            } else {
                self.negate(block, condition)
            };
        }
        Some(())
    }

    fn negate(&mut self, block: Block, condition: Value) -> Value {
        let origin = self.function[self.function.terminator(block)].origin;
        let not =
            self.function
                .add_inst(Op::Unary(UnaryOp::Not), &[condition], &[Type::Bool], origin);
        let insts = &mut self.function[block].insts;
        insts.insert(insts.len() - 1, not);
        self.function[not].result()
    }
}
