//! Calls: of Lua values, and of the runtime.

use super::{
    Results, Translator, Why,
    choice::{Cases, Dead, Step},
    lists::Values,
};
use crate::{
    compilation::{CallSite, Callee},
    convention, fields,
    runtime::{self, Helper},
};
use scuttle::ir::{Call, CallConv, Cond, Invoke, Op, Value};
use scuttle_lua_heap::{self as heap, Kind, Metamethod};
use scuttle_lua_syntax::{List, Reg, Want};
use scuttle_lua_vm::{
    REGISTER_ARGS,
    feedback::{Site, Target, Types},
};

impl Translator<'_, '_> {
    fn helper_operands(&mut self, helper: Helper, args: &[Value]) -> Vec<Value> {
        let address = self.b.address(helper.function as usize);
        let machine = helper.takes_machine.then(|| self.b.value(Op::Context, &[]));
        [&[address], machine.as_slice(), args].concat()
    }

    /// Calls a helper that neither runs Lua code nor raises errors.
    pub(super) fn call(&mut self, helper: Helper, args: &[Value]) -> Vec<Value> {
        let operands = self.helper_operands(helper, args);
        let inst = self.b.push(
            Op::Call(Call::new(CallConv::Native, helper.effects)),
            &operands,
            helper.results,
            None,
        );
        self.b.function[inst].results.to_vec()
    }

    /// Has a helper do the whole of the current op, and gives its result.
    pub(super) fn operate(&mut self, helper: Helper, args: &[Value]) -> Value {
        let (operands, exit) = (self.helper_operands(helper, args), self.waiting_exit());
        convention::call(
            &mut self.b,
            CallConv::Native,
            &operands,
            Results::Padded(1),
            exit,
        )[0]
    }

    fn call_site(&mut self, callee: Callee, results: Results, is_tail_call: bool) -> Invoke {
        let site = CallSite {
            prototype: self.prototype,
            pc: self.pc,
            callee,
            results,
            is_tail_call,
        };
        Invoke::new(self.cx.call_site(site), fields::ANY_WRITE)
    }

    /// Calls `function` for the current op, in a way that can be inlined.
    pub(super) fn invoke(
        &mut self,
        function: Value,
        args: &[Value],
        callee: Callee,
        results: Results,
    ) -> Vec<Value> {
        let (invoke, exit) = (self.call_site(callee, results, false), self.waiting_exit());
        let operands = [&[function], args].concat();
        let inst = self
            .b
            .push(Op::Invoke(invoke), &operands, &results.types(), Some(exit));
        self.b.function[inst].results.to_vec()
    }

    /// The one native function that the current op is expected to call.
    fn sole_native(&self, function: Value, site: &Site) -> Option<heap::Value> {
        match (self.known_object(function), &site.targets.seen[..]) {
            (Some(known), _) => Some(known).filter(|known| known.is_kind(Kind::NativeFunction)),
            (None, &[Target::Native(native)])
                if site.targets.types.is_only(Types::NATIVE_FUNCTION) =>
            {
                Some(native)
            }
            _ => None,
        }
    }

    /// Calls `function` and waits. It gives values of the types of `results` or, if it knows them
    /// without calling, the results themselves.
    fn call_value(&mut self, function: Value, args: Values, results: Results) -> Step<Returned> {
        let args = match args {
            Values::Known(args) => args,
            Values::Transferred(count) => {
                let (args, entry) = (
                    convention::transferred_arguments(&mut self.b, count),
                    convention::entry_of(&mut self.b, function),
                );
                let (operands, exit) = (
                    [&[entry, function], &args[..]].concat(),
                    self.waiting_exit(),
                );
                return Ok(Returned::Shaped(convention::call(
                    &mut self.b,
                    CallConv::Compiled,
                    &operands,
                    results,
                    exit,
                )));
            }
        };
        if !self.speculates() {
            return Ok(Returned::Shaped(self.invoke(
                function,
                &args,
                Callee::Operand,
                results,
            )));
        }
        let site = self.site();
        if site.targets.types.is_empty() {
            return self.miss();
        }
        if let Some(native) = self.sole_native(function, &site) {
            let function = self.require_same(function, native)?;
            return match self.intrinsic(native, &args, results) {
                Some(values) => values.map(Returned::Known),
                None => Ok(Returned::Shaped(self.invoke(
                    function,
                    &args,
                    Callee::Operand,
                    results,
                ))),
            };
        }
        let mut cases = Cases::new();
        for &entry in site
            .entries
            .iter()
            .filter(|entry| site.targets.types.is_only(Types::TABLE) && entry.receiver.is_table())
        {
            let args = [&[function], &args[..]].concat();
            cases = cases.case(move |t| {
                t.require_object(function)?;
                t.require_shape(function, entry.receiver)?;
                let handler = t.handler_of(function, entry, Metamethod::Call)?;
                let handler = if handler.is_function() {
                    t.constant(handler)
                } else {
                    t.miss()?
                };
                Ok(t.invoke(handler, &args, Callee::Handler, results))
            });
        }
        let is_covered = site.targets.types.is_only(Types::TABLE)
            && !site.is_megamorphic
            && !site.entries.is_empty();
        self.choose(cases.when(!is_covered, |t| {
            Ok(t.invoke(function, &args, Callee::Operand, results))
        }))
        .map(Returned::Shaped)
    }

    pub(super) fn call_op(&mut self, func: Reg, args: List, want: Want) -> Step<()> {
        let (args, results) = (
            self.take_list(func.index() + 1, args, REGISTER_ARGS),
            self.results_for(want),
        );
        match self.call_value(self.get(func), args, results)? {
            Returned::Shaped(values) => self.deliver(func, want, results, values),
            Returned::Known(values) => self.deliver_known(func, want, values),
        }
        Ok(())
    }

    /// Only a Lua function replaces its caller's frame. A native one may need it for a message.
    pub(super) fn tail_call_op(&mut self, func: Reg, args: List) -> Step<()> {
        let Some(results) = self.role.results() else {
            return self.leave(Why::Finished);
        };
        let (function, args) = (
            self.get(func),
            self.take_list(func.index() + 1, args, REGISTER_ARGS),
        );
        let can_exit = self.checkpoint.is_some();
        let seen = if can_exit && self.speculates() {
            self.site().targets.types
        } else {
            super::values::ANY
        };
        let types = self.types(function, seen);
        let is_callable_table = can_exit && self.speculates() && types.intersects(Types::TABLE);
        let (replacing, handled) = (args.clone(), args.clone());
        // With no way back to the interpreter, a helper must tell where any handlers lead.
        let may_have_handler = !can_exit && !types.is_only(Types::FUNCTION);
        let resolved = args.clone();
        self.choose(
            Cases::new()
                .when(types.intersects(Types::CLOSURE), |t| {
                    t.require_kind(function, Kind::Closure)?;
                    t.replace_frame(function, replacing, Callee::Operand, results)
                })
                .when(is_callable_table, |t| {
                    t.replace_frame_by_handler(function, handled, results)
                })
                .when(may_have_handler, |t| {
                    let answer = t.call(runtime::CALLS_CLOSURE, &[function])[0];
                    let calls_closure = t.compare_with(Cond::Ne, answer, 0);
                    t.require(calls_closure)?;
                    t.replace_frame(function, resolved, Callee::Handler, results)
                })
                .when(!types.without(Types::CLOSURE).is_empty(), |t| {
                    if can_exit {
                        // The interpreter makes this call, lest a chain of them grow the stack.
                        t.choose(
                            Cases::new()
                                .case(|t| t.require_kind(function, Kind::NativeFunction))
                                .when(!types.is_only(Types::FUNCTION), |t| t.leave(Why::Finished)),
                        )?;
                    }
                    match t.call_value(function, args, results)? {
                        Returned::Shaped(values) => t.b.ret(&values),
                        Returned::Known(values) => t.return_values(Values::Known(values))?,
                    }
                    Err(Dead)
                }),
        )
    }

    /// Requires a table whose `__call` is a Lua function, as in `return Class(x)`.
    fn replace_frame_by_handler(
        &mut self,
        table: Value,
        args: Values,
        results: Results,
    ) -> Step<()> {
        let Values::Known(args) = args else {
            return self.miss();
        };
        let mut cases = Cases::new();
        for entry in self.site().entries {
            let args = Values::Known([&[table], &args[..]].concat());
            cases = cases.when(entry.receiver.is_table(), move |t| {
                t.require_object(table)?;
                t.require_shape(table, entry.receiver)?;
                let handler = t.handler_of(table, entry, Metamethod::Call)?;
                if !handler.is_kind(Kind::Closure) {
                    return t.miss();
                }
                let handler = t.constant(handler);
                t.replace_frame(handler, args, Callee::Handler, results)
            });
        }
        self.choose(cases)
    }

    fn replace_frame(
        &mut self,
        function: Value,
        args: Values,
        callee: Callee,
        results: Results,
    ) -> Step<()> {
        match args {
            Values::Known(args) => {
                let invoke = self.call_site(callee, results, true);
                self.b.terminate(
                    Op::TailInvoke(invoke),
                    &[&[function], &args[..]].concat(),
                    [],
                );
            }
            Values::Transferred(count) => {
                self.is_refused |= results != Results::Returned;
                let (args, entry) = (
                    convention::transferred_arguments(&mut self.b, count),
                    convention::entry_of(&mut self.b, function),
                );
                convention::tail_call(&mut self.b, entry, function, args);
            }
        }
        Err(Dead)
    }
}

/// What a call gives.
enum Returned {
    /// Values of the types of the [`Results`] that were asked for.
    Shaped(Vec<Value>),
    /// Each of its results.
    Known(Vec<Value>),
}
