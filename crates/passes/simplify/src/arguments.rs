//! What the live edges into a merge pass to its parameters.

use scuttle_ir::{Block, Const, Function, Op, Value, emit::Scope};

/// Replaces each parameter of the current block that gets one value on all edges, and passes
/// constants to the others where an edge decides them, which lets jump threading use them.
pub(crate) fn simplify(scope: &mut Scope<'_>, edges: &mut Vec<(Block, usize)>) {
    let block = scope.block();
    if scope.function[block].params.is_empty() {
        return;
    }
    edges.clear();
    edges.extend(scope.incoming(block));
    let Some(&(first, first_index)) = edges.first() else {
        return;
    };
    for position in 0..scope.function[block].params.len() {
        let function = &scope.function;
        let argument = |source: Block, index: usize| function[source].edges[index].args[position];
        let (param, input) = (
            function[block].params[position],
            argument(first, first_index),
        );
        let is_only = edges[1..]
            .iter()
            .all(|&(source, index)| argument(source, index) == input);
        if is_only && scope.context.fire("simplify.param") {
            scope.replace_param(param, input);
            continue;
        }
        for &(source, index) in edges.iter() {
            let arg = scope.function[source].edges[index].args[position];
            if let Some(simpler) = truth_value_along(scope, source, index, arg)
                && scope.context.fire("simplify.known")
            {
                scope.function[source].edges[index].args[position] = simpler;
            }
        }
    }
}

/// The bool, immediate or boxed bool that `value` is along the edge `index` of `source`.
fn truth_value_along(
    scope: &Scope<'_>,
    source: Block,
    index: usize,
    value: Value,
) -> Option<Value> {
    let function = &scope.function;
    let by_condition = || match function.edge_condition(source, index)? {
        (test, truth) if test == value => Some(scope.boolean(truth)),
        (test, true) => function
            .producer(test)
            .filter(|data| matches!(data.op, Op::Same) && data.args[0] == value)
            .map(|data| data.args[1]),
        _ => None,
    };
    let simpler = scope.equal_at_end(value, source).or_else(by_condition)?;
    (is_truth_value(function, simpler) && !is_truth_value(function, value)).then_some(simpler)
}

fn is_truth_value(function: &Function, value: Value) -> bool {
    matches!(
        function.as_const(function.boxed(value).unwrap_or(value)),
        Some(Const::Bool(_) | Const::Immediate(_))
    )
}
