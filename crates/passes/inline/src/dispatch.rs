//! The code that stands in for a call: tests of the callee, bodies, and the merge after them.
//!
//! It is built beside the function's blocks, and [`stitch`] links a whole round's worth in one
//! sweep, so that many calls in one block cost linear time.

use crate::{
    CallSite, Candidate, Test,
    splice::{CopiedCall, Host, Return, splice},
};
use rustc_hash::FxHashMap;
use scuttle_ir::{
    Block, Builder, Cond, Edge, Exit, FrameStateData, Function, Inst, Op, Origin, Reason, Resume,
    Type, Value,
};

/// A target that is to be inlined.
pub(crate) struct Arm {
    pub candidate: Candidate,
    /// The chance that the call reaches it.
    pub share: f64,
    pub body: Function,
}

/// What happens if the callee matches no arm.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Otherwise {
    Impossible,
    Exit(Reason),
    Call(u32),
}

/// Where a call's replacement starts and, unless it is a tail call, the open block where it ends.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Replacement {
    start: Block,
    end: Option<Block>,
}

pub(crate) struct Dispatched {
    pub replacement: Replacement,
    pub fallback: Option<Inst>,
    /// For each arm, the calls in its body.
    pub calls: Vec<Vec<CopiedCall>>,
}

/// Builds the replacement of the call `inst`, which was written at `written`.
pub(crate) fn dispatch(
    function: &mut Function,
    inst: Inst,
    written: Origin,
    written_as_tail: bool,
    arms: &[Arm],
    otherwise: Otherwise,
) -> Dispatched {
    let call = CallSite::new(function, inst).expect("only calls are inlined");
    let host = Host {
        operands: call.operands().to_vec(),
        observed: call.observed().to_vec(),
        results: call.result_types(),
        exit: function[inst].exit.clone(),
        origin: function[inst].origin,
        written,
        written_as_tail,
    };
    let start = function.add_block();
    let mut builder = Builder::new(function, start);
    builder.origin = host.origin;
    let (entries, missed) = tests(&mut builder, &host, arms, otherwise);

    let mut returns = Vec::new();
    let calls = arms.iter().zip(entries).map(|(arm, entry)| {
        let callee = arm.candidate.test.constant();
        splice(function, &host, &arm.body, callee, entry, &mut returns)
    });
    let calls = calls.collect();
    let fallback = missed.map(|block| repeat_call(function, inst, &host, block, &mut returns));
    let end = host
        .exit
        .is_some()
        .then(|| merge(function, inst, &host, returns));
    Dispatched {
        replacement: Replacement { start, end },
        fallback,
        calls,
    }
}

/// Appends the tests of the callee. Returns the open block of each arm, and that of the fallback.
fn tests(
    builder: &mut Builder<'_>,
    host: &Host,
    arms: &[Arm],
    otherwise: Otherwise,
) -> (Vec<Block>, Option<Block>) {
    let (miss, mut weight_left) = match otherwise {
        Otherwise::Impossible => return (vec![builder.block], None),
        Otherwise::Exit(reason) => (Missed::Exit(reason, retry_call(builder.function, host)), 0),
        Otherwise::Call(weight) => (Missed::Jump(builder.function.add_block()), weight.into()),
    };
    let weights = arms.iter().map(|arm| u64::from(arm.candidate.weight));
    weight_left += weights.sum::<u64>();
    let narrow = |weight: u64| u32::try_from(weight).unwrap_or(u32::MAX);

    let callee = host.operands[0];
    let mut shape = None;
    let mut entries = Vec::with_capacity(arms.len());
    for (index, Arm { candidate, .. }) in arms.iter().enumerate() {
        let matches = match candidate.test {
            Test::Constant(expected) => {
                let expected = builder.heap(expected);
                builder.same(callee, expected)
            }
            Test::Shape(expected) => {
                let shape = *shape.get_or_insert_with(|| {
                    let is_object = builder.is_object(callee);
                    miss.unless(builder, is_object, narrow(weight_left), 0);
                    builder.stable_shape_of(callee)
                });
                let expected = builder.shape(expected);
                builder.compare(Cond::Eq, shape, expected)
            }
        };
        weight_left -= u64::from(candidate.weight);
        if index + 1 == arms.len() {
            miss.unless(builder, matches, candidate.weight, narrow(weight_left));
            entries.push(builder.block);
        } else {
            let (entry, next) = (builder.function.add_block(), builder.function.add_block());
            builder.branch(
                matches,
                Edge::new(entry, []).with_weight(candidate.weight),
                Edge::new(next, []).with_weight(narrow(weight_left)),
            );
            builder.block = next;
            entries.push(entry);
        }
    }
    match miss {
        Missed::Exit(..) => (entries, None),
        Missed::Jump(block) => (entries, Some(block)),
    }
}

/// The way out of the tests.
enum Missed {
    Exit(Reason, Exit),
    Jump(Block),
}

impl Missed {
    fn unless(&self, builder: &mut Builder<'_>, condition: Value, hits: u32, misses: u32) {
        match *self {
            Self::Exit(reason, ref exit) => {
                let expect = true;
                let guard = Op::Guard { expect, reason };
                builder.push(guard, &[condition], &[], Some(exit.clone()));
            }
            Self::Jump(missed) => {
                let next = builder.function.add_block();
                builder.branch(
                    condition,
                    Edge::new(next, []).with_weight(hits),
                    Edge::new(missed, []).with_weight(misses),
                );
                builder.block = next;
            }
        }
    }
}

/// An exit after which the interpreter makes the call.
fn retry_call(function: &mut Function, host: &Host) -> Exit {
    let (source, position) = (
        function[host.written.inline].function,
        host.written.position,
    );
    let frame = FrameStateData::new(
        source,
        position,
        Resume::Invoke,
        host.operands.iter().copied(),
    );
    let parent = host.exit.as_ref().map(|exit| exit.state);
    let mut exit = Exit::new(function.add_state(frame.with_parent(parent)));
    if let Some(waiting) = &host.exit {
        exit.objects.clone_from(&waiting.objects);
    }
    exit
}

/// Puts a copy of the call in `block`.
fn repeat_call(
    function: &mut Function,
    inst: Inst,
    host: &Host,
    block: Block,
    returns: &mut Vec<Return>,
) -> Inst {
    let (op, args) = (function[inst].op, function[inst].args.clone());
    let results: &[Type] = if op.is_terminator() {
        &[]
    } else {
        &host.results
    };
    let mut builder = Builder::new(function, block);
    builder.origin = host.origin;
    let copy = builder.push(op, &args, results, host.exit.clone());
    returns.push(Return {
        block,
        values: function[copy].results.to_vec(),
        origin: host.origin,
    });
    copy
}

/// Joins the ways in which the call returns, and gives its results their new definitions.
fn merge(function: &mut Function, inst: Inst, host: &Host, returns: Vec<Return>) -> Block {
    let (end, values) = match <[Return; 1]>::try_from(returns) {
        // Without a parameter in the way, a closure that is returned stays a proven callee.
        Ok([only]) => (only.block, only.values),
        Err(returns) => {
            let end = function.add_block();
            for way in returns {
                let mut builder = Builder::new(function, way.block);
                builder.origin = way.origin;
                builder.jump(end, &way.values);
            }
            let params = host.results.iter().map(|&ty| function.add_param(end, ty));
            (end, params.collect())
        }
    };
    for (old, new) in function[inst].results.clone().into_iter().zip(values) {
        function.replace(old, new);
    }
    end
}

/// Puts each replacement in the place of its call.
pub(crate) fn stitch(function: &mut Function, replacements: &FxHashMap<Inst, Replacement>) {
    let is_replaced = |function: &Function, inst: Inst| {
        CallSite::new(function, inst).and_then(|_| replacements.get(&inst))
    };
    // A replacement's blocks are newer than its call's, so they are complete before their turn.
    for block in function.blocks() {
        let mut insts = function[block].insts.iter();
        if !insts.any(|&inst| is_replaced(function, inst).is_some()) {
            continue;
        }
        let insts = std::mem::take(&mut function[block].insts);
        let edges = std::mem::take(&mut function[block].edges);
        let mut open = Some(block);
        for inst in insts {
            let current = open.expect("a tail call ends its block");
            let Some(replacement) = is_replaced(function, inst) else {
                function[current].insts.push(inst);
                continue;
            };
            let mut builder = Builder::new(function, current);
            builder.origin = builder.function[inst].origin;
            builder.jump(replacement.start, &[]);
            open = replacement.end;
        }
        if let Some(last) = open {
            function[last].edges = edges;
        }
    }
    function.resolve_aliases();
}
