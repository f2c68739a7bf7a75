//! Turning the calls that were not inlined into machine-level calls.

use crate::{CallSite, Callees, Error};
use scuttle_ir::{Builder, Function, Inst};
use std::mem::take;

/// Replaces every reachable `invoke` and `tail_invoke` by what [`Callees::expand`] builds, and says
/// whether there was one.
///
/// ```
/// use scuttle_ir::{Builder, Call, CallConv, Effects, Function, InstData, Value};
///
/// struct ThroughRuntime;
/// impl scuttle_inline::Callees for ThroughRuntime {
///     fn expand(&mut self, builder: &mut Builder, invoke: &InstData) -> Vec<Value> {
///         let call = Call::new(CallConv::Native, Effects::ALL).with_may_invalidate(true);
///         let address = builder.address(0x1000);
///         builder.call(call, address, &invoke.args, &[], invoke.exit.clone())
///     }
/// }
///
/// let mut function: Function = "function f {
///     start(callee: tagged):
///       frame waiting = @0:0 after_call []
///       invoke callee exit waiting
///       return
///     }".parse()?;
/// assert!(scuttle_inline::expand(&mut function, &mut ThroughRuntime)?);
/// assert!(function.to_string().contains("call[native invalidates] ptr(0x1000), v0 exit s0"));
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
///
/// # Errors
/// If the client's values are not of the call's result types. The function must then be discarded.
pub fn expand(function: &mut Function, callees: &mut dyn Callees) -> Result<bool, Error> {
    let is_call = |function: &Function, inst| CallSite::new(function, inst).is_some();
    let mut changed = false;
    for block in function.reverse_postorder() {
        let mut insts = function[block].insts.iter();
        if !insts.any(|&inst| is_call(function, inst)) {
            continue;
        }
        changed = true;
        let insts = take(&mut function[block].insts);
        let edges = take(&mut function[block].edges);
        let mut builder = Builder::new(function, block);
        for inst in insts {
            if is_call(builder.function, inst) {
                expand_call(&mut builder, inst, callees)?;
            } else {
                builder.function[builder.block].insts.push(inst);
            }
        }
        builder.function[builder.block].edges.extend(edges);
    }
    function.resolve_aliases();
    Ok(changed)
}

fn expand_call(
    builder: &mut Builder<'_>,
    inst: Inst,
    callees: &mut dyn Callees,
) -> Result<(), Error> {
    let mut call = builder.function[inst].clone();
    for arg in &mut call.args {
        *arg = builder.function.resolve(*arg);
    }
    builder.origin = call.origin;
    let values = callees.expand(builder, &call);

    let function = &mut *builder.function;
    let mut pairs = call.results.iter().zip(&values);
    let fits = values.len() == call.results.len()
        && builder.block.index() < function.block_count()
        && pairs.all(|(&old, &new)| {
            new.index() < function.value_count()
                && old != new
                && function.ty(old) == function.ty(new)
        });
    if !fits {
        return Err(Error::ExpansionResults { inst });
    }
    for (old, new) in call.results.into_iter().zip(values) {
        function.replace(old, new);
    }
    Ok(())
}
