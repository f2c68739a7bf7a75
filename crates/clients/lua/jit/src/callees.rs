//! What the inliner asks about Lua's calls.

use crate::{
    compilation::{CallSite, Callee, Compilation},
    convention, fields, runtime,
    stubs::new_function,
    translate::{self, PCALL_FRAME, Results, Why},
    unit::Units,
};
use scuttle::{
    inline::{self, Callees, Candidate, Feedback, Miss, Target, Test},
    ir::{
        Builder, CallConv, Const, Exit, FrameStateData, Function, HeapRef, InstData, Invoke, Op,
        Position, Slot, Type, Value,
    },
};
use scuttle_lua_heap::{self as heap, Kind, Shape};
use scuttle_lua_vm::{
    Prototype,
    feedback::{self, Types},
};

/// About how many instructions an op that has run is left with, once checks have been shared.
const SIZE_OF_OP: usize = 4;

/// Extra arguments add up through inlined calls, and must stay within the transfer buffer.
const MAX_OPERANDS: usize = 64;

impl Compilation<'_> {
    fn site_of(&self, invoke: Invoke) -> CallSite {
        self.call_sites[invoke.site.0 as usize]
    }

    fn candidate(&mut self, seen: feedback::Target) -> Option<Candidate> {
        let prototype = seen.prototype()?;
        let test = match seen {
            feedback::Target::Closure(closure) => Test::Constant(self.object(closure.value())),
            _ => Test::Shape(self.shape(prototype.closure_shape())),
        };
        Some(Candidate::new(
            self.function(Some(prototype)).into(),
            test,
            1,
        ))
    }

    /// A body for `pcall`, whose frame the interpreter finds when an error exits through it.
    fn protected_call(&mut self, site: CallSite, operands: usize) -> Option<Function> {
        let inner = match site.results {
            Results::Padded(count) => Results::Padded(count.saturating_sub(1)),
            Results::Exactly(count) => Results::Exactly(count.checked_sub(1)?),
            Results::Returned => return None,
        };
        let (id, results) = (self.function(None), site.results.types());
        let mut function = (operands > 1)
            .then(|| new_function("pcall", id, &vec![Type::Tagged; operands], &results))?;
        let (entry, params) = (function.entry(), function.params().to_vec());
        let frame = FrameStateData::new(id, Position(0), PCALL_FRAME, Vec::<Slot>::new());
        let exit = Exit::new(function.add_state(frame));
        // Feedback is kept only on the callee of the outermost `pcall`.
        let callee = if site.callee == Callee::Operand {
            Callee::Protected
        } else {
            Callee::Handler
        };
        let invoke = Invoke::new(
            self.call_site(CallSite {
                callee,
                results: inner,
                is_tail_call: false,
                ..site
            }),
            fields::ANY_WRITE,
        );

        let mut b = Builder::new(&mut function, entry);
        let call = b.push(Op::Invoke(invoke), &params[1..], &inner.types(), Some(exit));
        let succeeded = b.bool(true);
        let returned = [&[b.boxed(succeeded)], &b.function[call].results[..]].concat();
        b.ret(&returned[..results.len()]);
        Some(function)
    }
}

impl Callees for Compilation<'_> {
    fn expand(&mut self, b: &mut Builder<'_>, data: &InstData) -> Vec<Value> {
        let (Op::Invoke(invoke) | Op::TailInvoke(invoke)) = data.op else {
            unreachable!("only calls are expanded")
        };
        let (callee, site) = (data.args[0], self.site_of(invoke));
        let known = match b.function.as_const(callee) {
            Some(Const::Heap(object)) => self.constants.value(object),
            _ => heap::Value::NIL,
        };
        self.constants.makes_calls |= !known.is_kind(Kind::NativeFunction);
        let mut arguments = convention::arguments(b, &data.args[1..]);
        let (conv, mut lead) = if let Some(closure) = known.as_closure() {
            let prototype = b.address(Prototype::of(closure).address());
            (
                CallConv::Compiled,
                vec![b.value(Op::LoadRaw(fields::ENTRY), &[prototype])],
            )
        } else if known.is_kind(Kind::NativeFunction) && data.exit.is_some() {
            (
                CallConv::Native,
                vec![
                    b.address(runtime::CALL.function as usize),
                    b.value(Op::Context, &[]),
                ],
            )
        } else {
            (CallConv::Compiled, vec![convention::entry_of(b, callee)])
        };
        let Some(exit) = data.exit.clone() else {
            convention::tail_call(b, lead[0], callee, arguments);
            return Vec::new();
        };
        // The inliner has made a tail call of an inlined function wait in that function's caller.
        if site.is_tail_call {
            convention::mark_as_tail(b, &mut arguments);
        }
        lead.push(callee);
        convention::call(b, conv, &[lead, arguments].concat(), site.results, exit)
    }

    fn target_of(&mut self, test: Test) -> Option<Target> {
        let prototype = match test {
            Test::Constant(object) if self.constants.value(object) == self.vm.pcall_function() => {
                None
            }
            Test::Constant(object) => {
                Some(Prototype::of(self.constants.value(object).as_closure()?))
            }
            Test::Shape(shape) => Some(self.constants.prototype_of(Shape::from_bits(shape.0))?),
            _ => return None,
        };
        Some(self.function(prototype).into())
    }

    fn feedback(&mut self, site: inline::CallSite<'_>) -> Feedback {
        let CallSite {
            prototype,
            pc,
            callee,
            ..
        } = self.site_of(site.invoke());
        let targets = match callee {
            Callee::Operand => prototype.site(pc).targets,
            Callee::Protected => prototype.site(pc).protected_targets,
            Callee::Handler => return Feedback::unknown(),
        };
        if targets.is_megamorphic {
            return Feedback::unknown();
        }
        let is_complete = targets.types.is_only(Types::CLOSURE)
            && !self.is_final
            && !Units::of(&prototype).is_distrusted(pc);
        let candidates: Vec<_> = targets
            .seen
            .into_iter()
            .filter_map(|seen| self.candidate(seen))
            .collect();
        Feedback::new(
            candidates,
            if is_complete {
                Miss::Exit(Why::Feedback.at(pc))
            } else {
                Miss::Call(1)
            },
        )
    }

    fn size(&mut self, target: Target) -> Option<usize> {
        let Some(prototype) = self.constants.prototype(target.function) else {
            return Some(SIZE_OF_OP);
        };
        Some(SIZE_OF_OP * prototype.function().code.len())
    }

    fn body(
        &mut self,
        target: Target,
        site: inline::CallSite<'_>,
        callee: Option<HeapRef>,
    ) -> Option<Function> {
        let (info, operands) = (self.site_of(site.invoke()), site.operands().len());
        match self.constants.prototype(target.function) {
            _ if operands > MAX_OPERANDS => None,
            Some(prototype) if !site.has_fresh_operand() && Units::of(&prototype).is_large() => {
                None
            }
            Some(prototype) => translate::inlined(
                self,
                prototype,
                callee,
                operands,
                info.results,
                info.is_tail_call,
            ),
            None => self.protected_call(info, operands),
        }
    }
}
