//! The ways into a body, and what each function and each loop asks of the machine.

use super::{NIL, Results, Translator};
use crate::{client::fact, fields, runtime};
use scuttle::{
    frontend::{Activation, Cause, Scalar, Step, Value},
    ir::Type,
};
use scuttle_lua_syntax::{Op, Reg};
use scuttle_lua_vm::{CallWord, Prototype, REGISTER_ARGS};

impl Translator<'_, '_, '_> {
    pub fn enter_function(&self) -> Step<()> {
        let (closure, call, mut args): (Value, Scalar, Vec<Value>) = self.parameters()?;
        let function = self.prototype.function();
        let (named, count) = (
            function.params.into(),
            self.and(call, CallWord::COUNT as i64),
        );
        args.extend(self.load_padded(REGISTER_ARGS..named, count));
        self.set_all(Reg(0), &args[..named]);
        let mut fixed = vec![self.closure_of(self.prototype, closure), call.boxed()];
        if function.is_vararg {
            self.store_transfer(named, &args[named..]);
            fixed.push(self.help(runtime::PACK_VARARGS, (named as i64, count))?);
        }
        self.set_fixed(&fixed);
        self.poll_at(0)
    }

    /// Takes over a loop from its running frame.
    pub fn enter_loop(&self) -> Step<()> {
        let (registers, closure, extras): (Scalar, Value, Value) = self.parameters()?;
        let (function, header) = (self.prototype.function(), self.position());
        let fixed = [self.closure_of(self.prototype, closure), NIL, extras];
        self.set_fixed(&fixed[..2 + usize::from(function.is_vararg)]);
        let to_close = function.registers_to_close(header);
        // SAFETY: the machine passes the address of the frame's registers.
        unsafe { self.adopt_slots(registers, fields::TRANSFER, &to_close) };

        // The step of a numeric loop is nearly always a literal, which its header no longer shows.
        if let Op::Loop { last } = function.code[header]
            && let Op::ForLoop {
                base,
                header: target,
            } = function.code[last.pc()]
            && target.pc() == header
            && self.speculates()
            && let Some(step) = { self.vm().hot_frame().1[base.index() + 2].as_integer() }
        {
            self.resume_at(header + 1);
            let actual = self.reg(base.plus(2));
            self.presume(self.is_box(Type::I64, actual), true)?;
            self.presume(self.eq(self.int(actual)?, step), true)?;
            self.set(base.index() + 2, step);
        }
        Ok(())
    }

    /// The frame of an inlined call of `callee`, which is a closure of `prototype`.
    pub(super) fn activation(
        &self,
        (prototype, callee): (Prototype, Value),
        args: &[Value],
        context: Results,
    ) -> Activation<Results> {
        let function = prototype.function();
        let (named, extra) = args.split_at(args.len().min(function.params.into()));
        let call = CallWord::new(0, self.is_tail_call()).0 as i64;
        let mut fixed = vec![self.closure_of(prototype, callee), call.into()];
        if function.is_vararg {
            fixed.push((extra.len() as i64).into());
            fixed.extend(extra);
        }
        let slots = named.to_vec();
        Activation {
            context,
            fixed,
            slots,
        }
    }

    /// `passed` as a constant, if it is one or the prototype has no other closure.
    fn closure_of(&self, prototype: Prototype, passed: Value) -> Value {
        let only = || {
            self.rely_on(|heap| prototype.assume_only_closure(heap))
                .map(|it| it.value())
        };
        let known = self.known_object(passed).or_else(only);
        known.map_or(passed, |closure| self.constant(closure))
    }

    /// Lets the machine interrupt before the op at `pc`. Even a loop that takes no memory must, for the
    /// sake of Ctrl-C.
    pub(super) fn poll_at(&self, pc: usize) -> Step<()> {
        self.resume_at(pc);
        self.poll()?;
        let cause = Cause::Other("the program may be waiting for a collection");
        self.allowance()
            .map_or(Ok(()), |left| self.guard(self.le(left, 0), false, cause))
    }

    /// Counts an object of the source, for a program that may be waiting for a collection. The optimizer
    /// can remove the object but not the count. See `VM_ALLOWANCE` in the virtual machine.
    pub(super) fn count_garbage(&self, bytes: usize) {
        if let Some(left) = self.allowance() {
            // SAFETY: the word is the machine's, for this purpose.
            unsafe {
                self.store_raw(
                    fields::ALLOWANCE,
                    self.context(),
                    self.sub(left, bytes as i64),
                )
            };
        }
    }

    /// How much garbage may still be made, if the program can see collections.
    fn allowance(&self) -> Option<Scalar> {
        if let Some(unobserved) = self.heap().assume_collection_unobservable() {
            self.assume(fact(unobserved));
            return None;
        }
        // SAFETY: the machine has this word.
        Some(unsafe { self.load_raw(fields::ALLOWANCE, self.context()) })
    }
}
