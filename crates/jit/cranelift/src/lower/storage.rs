//! Choosing the values that are kept in the frame, so that few are live anywhere else.
//!
//! The register allocator's work, and ours for each edge, exit and safepoint, is proportional to the
//! number of values that are live there. Two linear scans over the values' lifetimes bound it:
//!
//! 1. Where too many overlap, the one that is read least often becomes [`Storage::Frame`].
//! 2. Where too many references overlap, one of those becomes a *long root*. Its liveness is not
//!    computed. It is a root at each safepoint that its definition dominates, until its last point.
//!
//! Apart from that, a value that many exits read becomes [`Storage::Both`], so that they need no code.

use super::flow::Flow;
use super::plan::{Kind, Plan, Storage, is_inspectable};
use scuttle_ir::{Function, Op, Slot, Type, Value};

/// About as many values of one class as there are registers for.
const REGISTERS: usize = 12;

/// A value that is accessed less often than this, for each instruction, gains little from a register.
const SPARSE: f32 = 1.0 / 32.0;

/// The most instructions that a value in a register may live across. For each value, the register
/// allocator clears a table that has grown to the number of blocks of the longest-lived one.
const LONGEST_LIFE: u32 = 8192;

/// How many exits must be passed for each definition of a value, to pay for storing it there.
const EXITS_FOR_A_STORE: f64 = 8.0;

/// Sets each value's storage, so that at most `max_live` of either class are in registers at once.
pub(super) fn assign(function: &Function, flow: &Flow, plan: &mut Plan, max_live: usize) {
    let mut values: Vec<Value> = Vec::new();
    for block in flow.order() {
        let results = function[block].insts.iter();
        let results = results.flat_map(|&inst| function[inst].results.iter());
        values.extend(
            function[block]
                .params
                .iter()
                .chain(results)
                .filter(|&&value| {
                    plan[value].needed && matches!(plan[value].kind, Kind::Plain | Kind::Traced)
                }),
        );
    }
    let exits = exits_passed(function, flow, plan);
    for &value in &values {
        let exits = exits[value.index()];
        if exits > 0.0 && exits >= EXITS_FOR_A_STORE * flow.frequency(plan[value].block) {
            plan[value].storage = Storage::Both;
        }
    }
    relieve_registers(function, plan, &values, max_live);
    choose_long_roots(plan, &values, max_live + max_live / 2);
}

/// For each value, how often in one call the code passes an exit that reads it.
fn exits_passed(function: &Function, flow: &Flow, plan: &Plan) -> Vec<f64> {
    let mut of_value = vec![0.0; function.value_count()];
    let mut of_state = vec![None; function.state_count()];
    // Each is after its parent.
    let mut states = Vec::new();
    let mut computed = Vec::new();
    for block in flow.order() {
        for &inst in function[block].insts.iter() {
            let data = &function[inst];
            if data.deferred && plan[data.result()].computed {
                computed.push(data);
            }
            let Some(exit) = &data.exit else { continue };
            let weight = match data.op {
                // It has all of them stored in any case.
                Op::Call(call) if is_inspectable(call) => EXITS_FOR_A_STORE * flow.frequency(block),
                _ => flow.frequency(block),
            };
            let known = states.len();
            for state in function.frames(exit.state) {
                if of_state[state.index()].is_some() {
                    break;
                }
                of_state[state.index()] = Some(0.0);
                states.push(state);
            }
            states[known..].reverse();
            *of_state[exit.state.index()].get_or_insert(0.0) += weight;
            for value in exit.described().filter_map(Slot::value) {
                of_value[value.index()] += weight;
            }
        }
    }
    for &state in states.iter().rev() {
        let weight = of_state[state.index()].unwrap_or(0.0);
        if let Some(parent) = function[state].parent {
            *of_state[parent.index()].get_or_insert(0.0) += weight;
        }
        for value in function[state].slots.iter().filter_map(|slot| slot.value()) {
            of_value[value.index()] += weight;
        }
    }
    for data in computed.iter().rev() {
        for arg in data.args.iter() {
            of_value[arg.index()] += of_value[data.result().index()];
        }
    }
    of_value
}

/// `values` are in the order of their definitions.
fn relieve_registers(function: &Function, plan: &mut Plan, values: &[Value], max_live: usize) {
    let (mut integers, mut floats) = (Vec::new(), Vec::new());
    for &value in values {
        if plan[value].lifetime() > LONGEST_LIFE {
            plan[value].storage = Storage::Frame;
            continue;
        }
        let ty = function.ty(value);
        let live: &mut Vec<(Value, f32)> = match ty == Type::F64 || ty.lanes().is_some() {
            true => &mut floats,
            false => &mut integers,
        };
        live.retain(|&(other, _)| plan[other].end > plan[value].defined_at);
        live.push((value, plan[value].accesses_per_instruction()));
        if live.len() <= REGISTERS.min(max_live) {
            continue;
        }
        let sparsest = (0..live.len()).min_by(|&a, &b| live[a].1.total_cmp(&live[b].1));
        let at = sparsest.expect("a value is live");
        if live.len() > max_live || live[at].1 < SPARSE {
            plan[live.swap_remove(at).0].storage = Storage::Frame;
        }
    }
}

/// `max_tracked` is at least as many as may be in registers, so one too many includes one that is not.
fn choose_long_roots(plan: &mut Plan, values: &[Value], max_tracked: usize) {
    let mut live: Vec<Value> = Vec::new();
    for &value in values {
        if !plan.is_traced(value) {
            continue;
        }
        live.retain(|&other| plan[other].end > plan[value].defined_at);
        live.push(value);
        if live.len() > max_tracked {
            let in_frame = (0..live.len()).filter(|&at| plan[live[at]].storage == Storage::Frame);
            let longest = in_frame.max_by_key(|&at| plan[live[at]].end);
            let chosen = live.swap_remove(longest.expect("not all are in registers"));
            plan[chosen].is_long_root = true;
        }
    }
}
