//! The sweep over all live blocks.

use crate::{
    facts::Facts,
    fold::{Folded, Folder},
    states::Stripper,
    subsumption::subsumes,
    walk::{Visit, Walk},
};
use scuttle_dominance::DominatorTree;
use scuttle_ir::{Block, Const, Function, Inst, Kinds, Op, PassContext, Type, UnaryOp, Value};

/// How often one instruction is rewritten in one sweep.
const STEPS: usize = 8;

#[derive(Default)]
pub(crate) struct Outcome {
    /// A loop has lost an edge, or gets other arguments.
    pub loop_inputs_changed: bool,
    /// A merge lost its other edges too late to inherit the facts of the one that is left.
    pub missed_facts: bool,
}

/// What the live edges seen so far pass to a parameter.
#[derive(Clone, Copy)]
enum Input {
    Nothing,
    One(Value, Kinds),
    Many(Kinds),
}

/// An argument that is known, along its edge, to equal something simpler.
struct KnownArgument {
    source: Block,
    edge: usize,
    position: usize,
    simpler: Value,
}

struct Sweep<'a> {
    function: &'a mut Function,
    context: &'a mut PassContext,
    walk: Walk<'a>,
    facts: Facts,
    inputs: Vec<Input>,
    /// The last guard or poll, if nothing has had an effect since: its exit is still harmless.
    harmless: Option<Inst>,
    harmless_at_end: Vec<Option<Inst>>,
    removed_params: bool,
    loop_inputs_changed: bool,
    stripper: Stripper,
    known_arguments: Vec<KnownArgument>,
}

/// Folds and numbers every live instruction, and removes the edges that cannot be taken.
/// It leaves no use of a replaced value in a live block.
pub(crate) fn sweep(
    function: &mut Function,
    tree: &DominatorTree,
    context: &mut PassContext,
) -> Outcome {
    let size = tree
        .preorder()
        .iter()
        .map(|&block| function[Block::from(block)].insts.len())
        .sum();
    let mut sweep = Sweep {
        walk: Walk::new(function, tree),
        facts: Facts::new(function, size),
        inputs: vec![Input::Nothing; function.value_count()],
        harmless: None,
        harmless_at_end: vec![None; function.block_count()],
        removed_params: false,
        loop_inputs_changed: false,
        stripper: Stripper::new(function),
        known_arguments: Vec::new(),
        function,
        context,
    };
    let mut outcome = Outcome::default();
    while let Some(visit) = sweep.walk.next() {
        outcome.missed_facts |= visit.orphaned;
        sweep.enter(&visit);
        sweep.block(visit.block);
    }
    outcome.loop_inputs_changed = sweep.loop_inputs_changed || sweep.walk.lost_loop_edge;
    sweep.pass_known_arguments();
    if sweep.removed_params {
        function.remove_replaced_params();
    }
    outcome
}

/// Whether an exit from before `op` would make the interpreter do something a second time.
fn has_lasting_effect(op: Op) -> bool {
    let leaves_no_trace = matches!(
        op,
        Op::Checked(..) | Op::AddressOf | Op::Jump | Op::Branch | Op::Switch
    );
    !leaves_no_trace && !op.effects().is_removable()
}

impl Sweep<'_> {
    fn enter(&mut self, visit: &Visit) {
        self.facts.enter(visit.depth);
        for index in 0..self.function[visit.block].params.len() {
            let param = self.function[visit.block].params[index];
            self.facts.define(param);
            match self.inputs[param.index()] {
                _ if visit.has_back_edge => {}
                Input::One(input, kinds) if self.context.fire("simplify.param") => {
                    self.function.replace(param, input);
                    self.facts.kinds.narrow(input, kinds);
                    self.removed_params = true;
                }
                Input::One(_, kinds) | Input::Many(kinds) => self.facts.kinds.narrow(param, kinds),
                Input::Nothing => {}
            }
        }
        self.harmless = None;
        let Some((source, index)) = visit.only_edge else {
            return;
        };
        self.harmless = self.harmless_at_end[source.index()];
        let terminator = &self.function[self.function.terminator(source)];
        match terminator.op {
            Op::Branch => self
                .facts
                .learn(self.function, terminator.args[0], index == 0),
            Op::Switch if index + 1 < self.function[source].edges.len() => {
                let selector = terminator.args[0];
                let case = self.function.constant(Const::int(Type::I32, index as i64));
                self.facts.equate(self.function, selector, case);
            }
            _ => {}
        }
    }

    fn block(&mut self, block: Block) {
        let mut insts = std::mem::take(&mut self.function[block].insts);
        let mut ended = false;
        let (mut last_guard, mut subsumed) = (None, Vec::new());
        insts.retain(|&inst| {
            let kept = !ended && self.inst(inst);
            if kept && self.function[inst].exit.is_some() {
                ended = self.function[inst].op.is_terminator();
                self.stripper.strip_boxes(self.function, inst, self.context);
            }
            match self.function[inst].op {
                _ if !kept => {}
                Op::Guard { .. } => {
                    let earlier = last_guard
                        .replace(inst)
                        .filter(|&earlier| subsumes(self.function, inst, earlier));
                    subsumed.extend(earlier.filter(|_| self.context.fire("simplify.guard_holds")));
                }
                // These do not depend on the guard before them.
                Op::Same | Op::IsBox(_) | Op::IsObject if self.tests_against_no_box(inst) => {}
                _ => last_guard = None,
            }
            kept
        });
        if !subsumed.is_empty() {
            let mut subsumed = subsumed.iter().peekable();
            insts.retain(|inst| subsumed.next_if_eq(&inst).is_none());
        }
        self.function[block].insts = insts;
        self.terminator(block);
        self.harmless_at_end[block.index()] = self.harmless;
        self.resolve_edges(block);
        self.follow_edges(block);
    }

    /// Whether the test `inst` is allowed on any value, which `same` with a box is not.
    fn tests_against_no_box(&self, inst: Inst) -> bool {
        self.function[inst].args[1..]
            .iter()
            .all(|&other| self.function.as_const(other).is_some())
    }

    /// Simplifies one instruction and tells whether it stays.
    fn inst(&mut self, inst: Inst) -> bool {
        if self.function[inst].deferred {
            for index in 0..self.function[inst].args.len() {
                self.function[inst].args[index] =
                    self.function.resolve(self.function[inst].args[index]);
            }
            return true;
        }
        self.update_operands(inst);
        match self.function[inst].op {
            Op::Guard { .. } => return self.guard(inst),
            Op::Poll { .. } => self.harmless = Some(inst),
            Op::SetShape(shape) => {
                self.harmless = None;
                let shape = self.function.constant(shape.into());
                self.facts.learn_shape(self.function[inst].args[0], shape);
            }
            op if has_lasting_effect(op) => self.harmless = None,
            _ if self.function[inst].results.len() == 1 => {
                if let Some(value) = self.fold(inst).or_else(|| self.number(inst)) {
                    self.function.replace(self.function[inst].result(), value);
                    return false;
                }
                self.learn_from(inst);
            }
            _ => {}
        }
        for &result in &self.function[inst].results {
            self.facts.define(result);
        }
        true
    }

    fn update_operands(&mut self, inst: Inst) {
        let is_stale =
            |&arg: &Value| self.function.resolve(arg) != arg || self.facts.equal(arg).is_some();
        if !self.function[inst].args.iter().any(is_stale) {
            return;
        }
        for index in 0..self.function[inst].args.len() {
            let arg = self.function.resolve(self.function[inst].args[index]);
            let known = self
                .facts
                .equal(arg)
                .filter(|_| self.context.fire("simplify.known"));
            self.function[inst].args[index] = known.unwrap_or(arg);
        }
    }

    /// Rewrites `inst` in place until no rule applies, or gives the value that replaces it.
    fn fold(&mut self, inst: Inst) -> Option<Value> {
        for _ in 0..STEPS {
            let (name, folded) = Folder {
                function: self.function,
                facts: &self.facts,
            }
            .fold(inst)?;
            self.context.fire(name).then_some(())?;
            match folded {
                Folded::Value(value) => return Some(value),
                Folded::Inst(op, args) => {
                    self.function[inst].op = op;
                    self.function[inst].args = args;
                    self.update_operands(inst);
                }
            }
        }
        None
    }

    fn number(&mut self, inst: Inst) -> Option<Value> {
        let data = &self.function[inst];
        let earlier = self
            .facts
            .numbering
            .find_or_insert(&data.op, &data.args, data.result())?;
        let fits = self.function.ty(earlier) == self.function.ty(data.result());
        (fits && self.context.fire("simplify.number"))
            .then(|| self.facts.equal(earlier).unwrap_or(earlier))
    }

    fn learn_from(&mut self, inst: Inst) {
        let (function, data) = (&*self.function, &self.function[inst]);
        let kinds = &mut self.facts.kinds;
        match data.op {
            Op::Checked(op, _) => {
                self.facts
                    .numbering
                    .insert(Op::Binary(op), &data.args, data.result())
            }
            Op::Unbox(ty) => kinds.narrow(data.args[0], Kinds::box_of(ty)),
            Op::Select => {
                let either =
                    kinds.kinds(function, data.args[1]) | kinds.kinds(function, data.args[2]);
                kinds.narrow(data.result(), either);
            }
            _ => {}
        }
    }

    /// Makes `inst` test what its condition negates, if it is a negation.
    fn strip_negation(&mut self, inst: Inst) -> bool {
        let producer = self.function.producer(self.function[inst].args[0]);
        let negated = producer
            .filter(|data| matches!(data.op, Op::Unary(UnaryOp::Not)))
            .map(|data| data.args[0]);
        let Some(negated) = negated.filter(|_| self.context.fire("simplify.negated_condition"))
        else {
            return false;
        };
        self.function[inst].args[0] = negated;
        self.update_operands(inst);
        true
    }

    fn guard(&mut self, inst: Inst) -> bool {
        let Op::Guard { mut expect, reason } = self.function[inst].op else {
            return true;
        };
        if self.strip_negation(inst) {
            expect = !expect;
            self.function[inst].op = Op::Guard { expect, reason };
        }
        self.harmless = Some(inst);
        let condition = self.function[inst].args[0];
        if condition == self.facts.boolean(expect) {
            return !self.context.fire("simplify.guard_holds");
        }
        if condition == self.facts.boolean(!expect) && self.context.fire("simplify.guard_fails") {
            self.function[inst].op = Op::Deopt(reason);
            self.function[inst].args.clear();
        } else {
            self.facts.learn(self.function, condition, expect);
        }
        true
    }

    fn terminator(&mut self, block: Block) {
        let inst = self.function.terminator(block);
        let taken = match self.function[inst].op {
            Op::Deopt(_) => {
                for edge in std::mem::take(&mut self.function[block].edges) {
                    self.walk.kill(block, edge.target);
                }
                None
            }
            Op::Branch => {
                if self.strip_negation(inst) {
                    self.function[block].edges.swap(0, 1);
                }
                match self.function.as_const(self.function[inst].args[0]) {
                    Some(Const::Bool(truth)) => self
                        .context
                        .fire("simplify.branch")
                        .then_some(usize::from(!truth)),
                    _ => self.guard_instead_of_branch(block),
                }
            }
            Op::Switch => {
                let last = self.function[block].edges.len() - 1;
                let index = self
                    .function
                    .as_int(self.function[inst].args[0])
                    .filter(|_| self.context.fire("simplify.branch"));
                index.map(|index| usize::try_from(index).map_or(last, |index| index.min(last)))
            }
            _ => None,
        };
        let Some(taken) = taken else { return };
        for (index, edge) in self.function[block].edges.iter().enumerate() {
            if index != taken {
                self.walk.kill(block, edge.target);
            }
        }
        self.function.keep_only_edge(block, inst, taken);
    }

    /// If one edge of the branch only takes a harmless exit, guards against it and gives the other.
    fn guard_instead_of_branch(&mut self, block: Block) -> Option<usize> {
        let function = &*self.function;
        let harmless = &function[self.harmless?].exit;
        let (leaving, deopt, reason) =
            function[block]
                .edges
                .iter()
                .enumerate()
                .find_map(|(index, edge)| {
                    let data = &function[*function[edge.target].insts.first()?];
                    match data.op {
                        Op::Deopt(reason) if data.exit == *harmless => Some((index, data, reason)),
                        _ => None,
                    }
                })?;
        self.context
            .fire("simplify.branch_to_guard")
            .then_some(())?;
        let (condition, expect) = (function[function.terminator(block)].args[0], leaving == 1);
        let (origin, exit) = (deopt.origin, deopt.exit.clone());
        let guard = self
            .function
            .add_inst(Op::Guard { expect, reason }, &[condition], &[], origin);
        self.function[guard].exit = exit;
        self.stripper
            .strip_boxes(self.function, guard, self.context);
        let insts = &mut self.function[block].insts;
        insts.insert(insts.len() - 1, guard);
        self.facts.learn(self.function, condition, expect);
        Some(1 - leaving)
    }

    /// Passes constants to the parameters that are left, which lets jump threading decide them.
    /// Doing so any earlier would hide that all edges pass one value.
    fn pass_known_arguments(&mut self) {
        for known in &self.known_arguments {
            let target = self.function[known.source].edges[known.edge].target;
            let param = self.function[target].params[known.position];
            if self.function.resolve(param) == param && self.context.fire("simplify.known") {
                self.function[known.source].edges[known.edge].args[known.position] = known.simpler;
            }
        }
    }

    fn resolve_edges(&mut self, block: Block) {
        let mut edges = std::mem::take(&mut self.function[block].edges);
        for edge in &mut edges {
            for arg in &mut edge.args {
                let named = std::mem::replace(arg, self.function.resolve(*arg));
                self.loop_inputs_changed |= *arg != named && self.walk.is_header(edge.target);
            }
        }
        self.function[block].edges = edges;
    }

    fn follow_edges(&mut self, block: Block) {
        let function = &*self.function;
        for (index, edge) in function[block].edges.iter().enumerate() {
            let enters_loop = self.walk.is_header(edge.target);
            let condition = function.edge_condition(block, index);
            for (position, (&arg, param)) in edge
                .args
                .iter()
                .zip(&function[edge.target].params)
                .enumerate()
            {
                if !enters_loop
                    && let Some(simpler) = self.facts.equal_along(function, condition, arg)
                {
                    self.known_arguments.push(KnownArgument {
                        source: block,
                        edge: index,
                        position,
                        simpler,
                    });
                }
                let kinds = self.facts.kinds.kinds(function, arg);
                let input = &mut self.inputs[param.index()];
                *input = match *input {
                    Input::Nothing => Input::One(arg, kinds),
                    Input::One(only, others) if only == arg => Input::One(arg, kinds | others),
                    Input::One(_, others) | Input::Many(others) => Input::Many(kinds | others),
                };
            }
            self.walk.follow(block, index, edge.target);
        }
    }
}
