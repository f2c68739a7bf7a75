//! Simplifying one instruction as it arrives.

use crate::{
    arguments,
    fold::{Folded, Folder},
    numbering::{Number, Numbering},
    states::Stripper,
    subsumption::subsumes,
};
use cranelift_entity::{SecondaryMap, packed_option::PackedOption};
use scuttle_ir::{
    Block, Cond, Const, Inst, Op, Reason, UnaryOp, Value,
    emit::{Arrival, Operation, Reducer, Reduction, Scope},
};

/// How often one instruction is rewritten.
const STEPS: usize = 8;

/// The [`Reducer`] that folds, numbers values, and drops the guards and edges that are decided.
/// It goes first in a stack, since it puts operands in their simplest form.
#[derive(Default)]
pub struct Simplifier {
    numbering: Numbering,
    /// The number of the last operation that was reduced, if it has one.
    number: Option<Number>,
    stripper: Stripper,
    /// The last guard, if only tests that do not depend on it have followed.
    last_guard: Option<Inst>,
    /// The last guard or poll, if nothing has had an effect since: its exit is still harmless.
    harmless: Option<Inst>,
    harmless_at_end: SecondaryMap<Block, PackedOption<Inst>>,
    /// Room for the edges into a merge.
    edges: Vec<(Block, usize)>,
}

impl Simplifier {
    /// A reducer for one function.
    pub fn new() -> Self {
        Self::default()
    }
}

impl Reducer for Simplifier {
    fn enter(&mut self, scope: &mut Scope<'_>, arrival: Arrival) {
        self.last_guard = None;
        self.harmless = None;
        if scope.original().is_none() || arrival != Arrival::Closed {
            return;
        }
        if scope.block() == scope.function.entry() {
            self.numbering.reserve(scope.function.inst_count() / 2);
            self.stripper.reserve(scope.function.state_count());
            self.harmless_at_end.resize(scope.function.block_count());
        }
        arguments::simplify(scope, &mut self.edges);
        if let Some((source, _)) = scope.only_edge(scope.block()) {
            self.harmless = self.harmless_at_end[source].expand();
        }
    }

    #[inline(always)]
    fn reduce(&mut self, scope: &mut Scope<'_>, operation: &mut Operation) -> Reduction {
        self.number = None;
        simplify_operands(scope, operation);
        match operation.op {
            Op::Guard { expect, reason } => self.guard(scope, operation, expect, reason),
            Op::Branch => self.branch(scope, operation),
            Op::Switch => switch(scope, operation),
            Op::Load(_) | Op::LoadRaw(_) | Op::Alloc(_) | Op::ShapeOf { stable: false } => {
                Reduction::Keep
            }
            _ if operation.result.is_none() => Reduction::Keep,
            _ => match fold(scope, operation).or_else(|| self.find(scope, operation)) {
                Some(value) => Reduction::Replace(value),
                None => Reduction::Keep,
            },
        }
    }

    #[inline(always)]
    fn record(&mut self, scope: &mut Scope<'_>, inst: Inst) {
        let last_guard = self.last_guard.take();
        self.stripper
            .strip_boxes(&mut scope.function, inst, scope.context);
        let data = &scope.function[inst];
        if let (Some(number), &[result]) = (self.number.take(), &data.results[..]) {
            self.numbering.define(scope, number, result);
        }
        match data.op {
            Op::Guard { .. } => {
                self.harmless = Some(inst);
                self.last_guard = Some(inst);
                if let Some(earlier) = last_guard {
                    remove_if_subsumed(scope, earlier, inst);
                }
            }
            Op::Poll { .. } => self.harmless = Some(inst),
            Op::Checked(op, _) => {
                if let Some(number) = self.numbering.number(&Op::Binary(op), &data.args) {
                    self.numbering.define(scope, number, data.result());
                }
            }
            Op::IsBox(_) | Op::IsObject => self.last_guard = last_guard,
            // With a box, `same` is not allowed on every value.
            Op::Same if scope.function.as_const(data.args[1]).is_some() => {
                self.last_guard = last_guard;
            }
            Op::Jump | Op::Branch | Op::Switch if scope.original().is_some() => {
                self.harmless_at_end[scope.block()] = self.harmless.into();
            }
            Op::AddressOf => {}
            // An exit from before an effect would make the interpreter repeat it.
            op if self.harmless.is_some() && !op.effects().is_removable() => self.harmless = None,
            _ => {}
        }
    }
}

impl Simplifier {
    /// An earlier result of the same computation.
    #[inline(always)]
    fn find(&mut self, scope: &mut Scope<'_>, operation: &Operation) -> Option<Value> {
        let number = self.numbering.number(&operation.op, &operation.args)?;
        let earlier = self
            .numbering
            .result(scope, number)
            .or_else(|| self.by_opposite(scope, operation));
        if let Some(earlier) = earlier
            && Some(scope.function.ty(earlier)) == operation.result
            && scope.context.fire("simplify.number")
        {
            return Some(scope.equal(earlier).unwrap_or(earlier));
        }
        self.number = Some(number);
        None
    }

    /// The result of a comparison whose opposite has been decided.
    #[inline(always)]
    fn by_opposite(&mut self, scope: &Scope<'_>, operation: &Operation) -> Option<Value> {
        let (Op::Compare(cond), &[a, b]) = (operation.op, &operation.args[..]) else {
            return None;
        };
        let opposite = Op::Compare(cond.opposite());
        let opposite = self.numbering.find(scope, &opposite, &[b, a])?;
        let Const::Bool(truth) = scope.constant(opposite)? else {
            return None;
        };
        // A NaN makes an order and its opposite both false.
        let is_exact = matches!(cond, Cond::Eq | Cond::Ne) || !scope.function.ty(a).is_float();
        (truth || is_exact).then(|| scope.boolean(!truth))
    }

    #[inline(always)]
    fn guard(
        &mut self,
        scope: &mut Scope<'_>,
        operation: &mut Operation,
        mut expect: bool,
        reason: Reason,
    ) -> Reduction {
        if strip_negation(scope, operation) {
            expect = !expect;
            operation.op = Op::Guard { expect, reason };
        }
        match truth(scope, operation.args[0]) {
            Some(truth) if truth == expect && scope.context.fire("simplify.guard_holds") => {
                self.harmless = operation.original;
                return Reduction::Remove;
            }
            Some(truth) if truth != expect && scope.context.fire("simplify.guard_fails") => {
                operation.op = Op::Deopt(reason);
                operation.args.clear();
            }
            _ => {}
        }
        Reduction::Keep
    }

    fn branch(&mut self, scope: &mut Scope<'_>, operation: &mut Operation) -> Reduction {
        if strip_negation(scope, operation) {
            let block = scope.block();
            scope.function[block].edges.swap(0, 1);
        }
        if let Some(truth) = truth(scope, operation.args[0]) {
            if scope.context.fire("simplify.branch") {
                return Reduction::Take(usize::from(!truth));
            }
        } else if let Some(index) = self.harmless_edge(scope)
            && scope.context.fire("simplify.branch_to_guard")
        {
            return Reduction::GuardAgainst(index);
        }
        Reduction::Keep
    }

    /// An edge of the current block that does nothing but take a harmless exit.
    fn harmless_edge(&self, scope: &Scope<'_>) -> Option<usize> {
        let function = &scope.function;
        let harmless = &function[self.harmless?].exit;
        function[scope.block()].edges.iter().position(|edge| {
            function[edge.target].insts.first().is_some_and(|&first| {
                matches!(function[first].op, Op::Deopt(_)) && function[first].exit == *harmless
            })
        })
    }
}

/// Replaces each operand by the constant or the box that it is known to equal.
#[inline(always)]
fn simplify_operands(scope: &mut Scope<'_>, operation: &mut Operation) {
    for arg in &mut operation.args {
        if let Some(simpler) = scope.equal(*arg)
            && scope.context.fire("simplify.known")
        {
            *arg = simpler;
        }
    }
}

/// Rewrites `operation` until no rule applies, or gives the value that replaces it.
#[inline(always)]
fn fold(scope: &mut Scope<'_>, operation: &mut Operation) -> Option<Value> {
    for _ in 0..STEPS {
        let (name, folded) = Folder { scope }.fold(operation.op, &operation.args)?;
        if !scope.context.fire(name) {
            return None;
        }
        match folded {
            Folded::Value(value) => return Some(value),
            Folded::Inst(op, args) => {
                operation.op = op;
                operation.args = args;
                simplify_operands(scope, operation);
            }
        }
    }
    None
}

/// Makes `operation` test what its condition negates, if it is a negation.
#[inline(always)]
fn strip_negation(scope: &mut Scope<'_>, operation: &mut Operation) -> bool {
    if let Some(data) = scope.function.producer(operation.args[0])
        && matches!(data.op, Op::Unary(UnaryOp::Not))
        && scope.context.fire("simplify.negated_condition")
    {
        operation.args[0] = data.args[0];
        simplify_operands(scope, operation);
        return true;
    }
    false
}

#[inline(always)]
fn truth(scope: &Scope<'_>, condition: Value) -> Option<bool> {
    [false, true]
        .into_iter()
        .find(|&truth| condition == scope.boolean(truth))
}

fn switch(scope: &mut Scope<'_>, operation: &Operation) -> Reduction {
    let last = scope.function[scope.block()].edges.len() - 1;
    match scope.function.as_int(operation.args[0]) {
        Some(index) if scope.context.fire("simplify.branch") => {
            Reduction::Take(usize::try_from(index).map_or(last, |index| index.min(last)))
        }
        _ => Reduction::Keep,
    }
}

#[inline]
fn remove_if_subsumed(scope: &mut Scope<'_>, earlier: Inst, later: Inst) {
    if subsumes(&scope.function, later, earlier) && scope.context.fire("simplify.guard_holds") {
        scope.remove(earlier);
    }
}
