//! Calls: of Lua values, and of the runtime's functions that may run Lua code.

use super::{
    Results, Translator,
    lists::{Returned, Values, uncounted},
    values::ANY,
};
use crate::{client::Lua, fields, model::ENTRY_OF, runtime, stubs::RESULTS};
use scuttle::{
    frontend::{Cases, Cause, Operands, Scalar, Seen, Step, Test, Value},
    ir::{self, Accept, CallConv, Type},
};
use scuttle_lua_heap::{self as heap, Kind, Metamethod};
use scuttle_lua_syntax::{List, Reg, Want};
use scuttle_lua_vm::{
    CallWord, Intrinsic, Prototype, REGISTER_ARGS,
    feedback::{Entry, Target, Types},
};

/// Extra arguments add up through inlined calls, and must stay within the transfer buffer.
const MAX_OPERANDS: usize = 64;

/// What a call calls, which says where its feedback is.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Callee {
    /// The operand of a call or the iterator of a loop.
    Operand,
    /// The function that is passed to `pcall`.
    Protected,
    /// A metamethod. There is no feedback on it, as it is known.
    Handler,
}

impl Translator<'_, '_, '_> {
    /// Calls code that gives an `Outcome`.
    fn call_code(
        &self,
        code: (CallConv, Scalar),
        operands: impl Operands,
        results: Results,
    ) -> Step<Returned> {
        let accept = match results {
            Results::Exactly(count) => Accept::Exactly(count as u16),
            Results::Padded(_) | Results::Returned => Accept::NonNegative,
        };
        // SAFETY: each caller passes what its code takes.
        let (count, first) = unsafe { self.call(code, operands, (accept, RESULTS)) }?;
        Ok(match results {
            Results::Returned => (count, vec![first]),
            Results::Padded(0) | Results::Exactly(0) => uncounted(Vec::new()),
            Results::Padded(wanted) => {
                uncounted([vec![first], self.load_padded(1..wanted, count)].concat())
            }
            Results::Exactly(wanted) => {
                uncounted([vec![first], self.load_transfer(1..wanted)].concat())
            }
        })
    }

    pub(super) fn call_runtime(
        &self,
        function: *const (),
        operands: impl Operands,
        results: Results,
    ) -> Step<Returned> {
        let code = (CallConv::Native, self.address(function as usize));
        self.call_code(code, (self.context(), operands), results)
    }

    /// Has the runtime do the whole of the op, and gives its result.
    pub(super) fn operate(&self, function: *const (), operands: impl Operands) -> Step<Value> {
        Ok(self.call_runtime(function, operands, Results::Padded(1))?.1[0])
    }

    /// Calls `function` without inlining it.
    fn call_function(&self, function: Value, args: &Values, results: Results) -> Step<Returned> {
        let (count, args) = self.pass(args, REGISTER_ARGS);
        let call = self.or(count, CallWord::new(0, self.is_tail_call()).0 as i64);
        let known = self.known_object(function).unwrap_or(heap::Value::NIL);
        if known.is_kind(Kind::NativeFunction) && !self.is_tail_call() {
            let helper = match Intrinsic::of(known) {
                Some(Intrinsic::Yield) => runtime::call_yield as _,
                _ => runtime::call as _,
            };
            return self.call_runtime(helper, (function, call, args), results);
        }
        // SAFETY: a prototype starts with its entry, and the model implements the operation.
        let entry = unsafe {
            match known.as_closure().map(Prototype::of) {
                Some(prototype) => self.load_raw(fields::ENTRY, self.address(prototype.address())),
                None => self.client_op(ENTRY_OF, fields::READS_ENTRIES, function, &[Type::Ptr])?,
            }
        };
        self.call_code((CallConv::Compiled, entry), (function, call, args), results)
    }

    /// Calls the first of `operands` with the others, in a way that can be inlined.
    pub(super) fn invoke(
        &self,
        operands: &[Value],
        callee: Callee,
        results: Results,
    ) -> Step<Returned> {
        let (function, args) = (operands[0], &operands[1..]);
        let is_pcall = self.known_object(function) == Some(self.vm().pcall_function());
        let (inner, wanted) = match results {
            Results::Padded(count) => (Results::Padded(count.saturating_sub(1)), count),
            Results::Exactly(count @ 1..) => (Results::Exactly(count - 1), count),
            Results::Exactly(0) | Results::Returned => (Results::Returned, 0),
        };
        if is_pcall && inner != Results::Returned && !args.is_empty() {
            // Feedback is kept only on the callee of the outermost `pcall`.
            let callee = if callee == Callee::Operand {
                Callee::Protected
            } else {
                Callee::Handler
            };
            let (_, values) = self.call_through(0, || self.invoke(args, callee, inner))?;
            return Ok(uncounted(
                [true.into()]
                    .into_iter()
                    .chain(values)
                    .take(wanted)
                    .collect(),
            ));
        }
        let call = || self.call_function(function, &Values::Known(args.to_vec()), results);
        if operands.len() > MAX_OPERANDS {
            return call();
        }
        let activation = |prototype, closure| self.activation((prototype, closure), args, results);
        self.dispatch(operands, || self.seen_callees(callee), activation, call)
    }

    fn seen_callees(&self, callee: Callee) -> Seen<Lua> {
        let targets = match callee {
            Callee::Operand => self.site().targets,
            Callee::Protected => self.site().protected_targets,
            Callee::Handler => return Seen::default(),
        };
        let with_test = |target: &Target| {
            let prototype = target.prototype().filter(|_| !targets.is_megamorphic)?;
            Some(match target {
                Target::Closure(closure) => (prototype, Test::Same(closure.value())),
                _ => (
                    prototype,
                    Test::Shape(ir::Shape(prototype.closure_shape().bits())),
                ),
            })
        };
        Seen {
            targets: targets.seen.iter().filter_map(with_test).collect(),
            is_complete: targets.types.is_only(Types::CLOSURE) && !targets.is_megamorphic,
        }
    }

    /// Calls `function` and waits. It gives what `results` asks for or, if it knows them without
    /// calling, exactly the results, and says which.
    fn call_value(
        &self,
        function: Value,
        args: &Values,
        results: Results,
    ) -> Step<(Results, Returned)> {
        let Values::Known(args) = args else {
            return Ok((results, self.call_function(function, args, results)?));
        };
        let invoke =
            |function| self.invoke(&[&[function], &args[..]].concat(), Callee::Operand, results);
        if !self.speculates() {
            return Ok((results, invoke(function)?));
        }
        let site = self.site();
        if site.targets.types.is_empty() {
            return self.miss();
        }
        let native = match (self.known_object(function), &site.targets.seen[..]) {
            (Some(known), _) => Some(known).filter(|known| known.is_kind(Kind::NativeFunction)),
            (None, &[Target::Native(only)])
                if site.targets.types.is_only(Types::NATIVE_FUNCTION) =>
            {
                Some(only)
            }
            _ => None,
        };
        if let Some(native) = native {
            let function = self.require_same(function, native)?;
            return Ok(match self.intrinsic(native, args, results).transpose()? {
                Some(values) => (Results::Exactly(values.len()), uncounted(values)),
                None => (results, invoke(function)?),
            });
        }
        let is_table = site.targets.types.is_only(Types::TABLE);
        let is_covered = is_table && !site.is_megamorphic && !site.entries.is_empty();
        let callable = site
            .entries
            .iter()
            .filter(|entry| is_table && entry.receiver.is_table());
        let cases = Cases::new().each(callable, |&entry| {
            let operands =
                self.handler_operands(function, args, entry, heap::Value::is_function)?;
            self.invoke(&operands, Callee::Handler, results)
        });
        Ok((
            results,
            self.choose(cases.when(!is_covered, || invoke(function)))?,
        ))
    }

    /// Requires a table like that of `entry`, whose `__call` is fit, and gives that and its arguments.
    fn handler_operands(
        &self,
        table: Value,
        args: &[Value],
        entry: Entry,
        is_fit: fn(heap::Value) -> bool,
    ) -> Step<Vec<Value>> {
        let handler = self.handler_of(
            self.require_shape(table, entry.receiver)?,
            entry,
            Metamethod::Call,
        )?;
        self.require(is_fit(handler).into())?;
        Ok([&[self.constant(handler), table], args].concat())
    }

    pub(super) fn call_op(&self, func: Reg, args: List, want: Want) -> Step<()> {
        let args = self.take_list(func.index() + 1, args, REGISTER_ARGS)?;
        let (results, returned) = self.call_value(self.reg(func), &args, self.results_for(want))?;
        self.deliver(func, want, results, returned);
        Ok(())
    }

    /// Only a Lua function replaces its caller's frame. A native one may need it for a message.
    pub(super) fn tail_call_op(&self, func: Reg, args: List) -> Step<()> {
        let args = &self.take_list(func.index() + 1, args, REGISTER_ARGS)?;
        let (function, results, can_exit) = (self.reg(func), *self.call_context(), self.can_exit());
        let speculates = can_exit && self.speculates();
        let site = if speculates {
            self.site()
        } else {
            Default::default()
        };
        let types = self.types(function, if speculates { site.targets.types } else { ANY });
        let replace_frame = || {
            self.tail_call(|| match args {
                Values::Known(args) => {
                    self.invoke(&[&[function], &args[..]].concat(), Callee::Operand, results)
                }
                Values::Transferred(_) => self.call_function(function, args, results),
            })
        };
        let mut cases = Cases::new().when(types.intersects(Types::CLOSURE), || {
            self.require_kind(function, Kind::Closure)
                .and_then(|_| replace_frame())
        });
        if let (Values::Known(args), true) = (args, types.intersects(Types::TABLE)) {
            // A table whose `__call` is a Lua function, as in `return Class(x)`.
            cases = cases.each(
                site.entries.iter().filter(|it| it.receiver.is_table()),
                |&entry| {
                    let operands = self
                        .handler_operands(function, args, entry, |it| it.is_kind(Kind::Closure))?;
                    self.tail_call(|| self.invoke(&operands, Callee::Handler, results))
                },
            );
        }
        let cases = cases
            // With no way back to the interpreter, a helper must tell where any handlers lead.
            .when(!can_exit && !types.is_only(Types::FUNCTION), || {
                self.require(self.ne(self.help(runtime::CALLS_CLOSURE, function)?, 0))?;
                replace_frame()
            })
            .when(!types.without(Types::CLOSURE).is_empty(), || {
                if can_exit {
                    // The interpreter calls anything else, lest a chain of such calls grow the stack.
                    let native =
                        Cases::new().case(|| self.require_kind(function, Kind::NativeFunction));
                    self.choose(native.when(!types.is_only(Types::FUNCTION), || {
                        self.leave(Cause::Finished)
                    }))?;
                }
                match self.call_value(function, args, results)? {
                    (given, returned) if given == results => self.ret(returned),
                    (_, (_, values)) => self.return_values(Values::Known(values)),
                }
            });
        self.choose(cases)
    }
}
