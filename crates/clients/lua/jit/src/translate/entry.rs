//! The three ways into a body: by a call, inlined, and in mid-loop.

use super::{
    Results, Role, Translator,
    choice::{Miss, Step},
    lists::{Open, Varargs},
};
use crate::{
    compilation::Compilation,
    convention, fields,
    flow::Registers,
    runtime,
    stubs::{LOOP_PARAMS, new_function},
    unit::Entrance,
};
use rustc_hash::FxHashMap;
use scuttle::ir::{Builder, Cond, Const, Function, HeapRef, Op, Type, Value};
use scuttle_lua_syntax as syntax;
use scuttle_lua_vm::{CallWord, Prototype, REGISTER_ARGS};

/// The code that calls of `prototype` go to.
pub fn function(cx: &mut Compilation<'_>, prototype: Prototype) -> Function {
    let results = Results::Returned;
    let body = translate(
        cx,
        prototype,
        Role::Called(results),
        &convention::PARAMS,
        &results.types(),
        |t, params| {
            t.set_closure(params[0]);
            t.call = params[1];
            let count = convention::count_of(&mut t.b, t.call);
            let named = usize::from(t.bytecode.params);
            let mut args = params[2..].to_vec();
            args.extend(convention::load_padded(
                &mut t.b,
                REGISTER_ARGS..named,
                count,
            ));
            t.registers[..named].copy_from_slice(&args[..named]);
            if t.bytecode.is_vararg {
                convention::store_transfer(&mut t.b, named, &args[named..]);
                let named = t.b.i64(named as i64);
                t.varargs = Varargs::Packed(t.call(runtime::PACK_VARARGS, &[named, count])[0]);
            }
            t.checkpoint_at(0);
            t.poll()
        },
    );
    body.expect("a function can return any list")
}

/// The body of `prototype` for a call with `operands` values, the callee included.
pub fn inlined(
    cx: &mut Compilation<'_>,
    prototype: Prototype,
    callee: Option<HeapRef>,
    operands: usize,
    results: Results,
    is_tail_call: bool,
) -> Option<Function> {
    translate(
        cx,
        prototype,
        Role::Called(results),
        &vec![Type::Tagged; operands],
        &results.types(),
        |t, params| {
            t.call = t.b.i64(CallWord::new(0, is_tail_call).0 as i64);
            match callee {
                Some(callee) => t.closure = t.b.constant(Const::Heap(callee)),
                None => t.set_closure(params[0]),
            }
            let (named, extra) = params[1..].split_at((operands - 1).min(t.bytecode.params.into()));
            t.registers[..named.len()].copy_from_slice(named);
            if t.bytecode.is_vararg {
                t.varargs = Varargs::Known(extra.to_vec());
            }
            Ok(())
        },
    )
}

/// The code that takes over the loop at `header` from the running frame of `prototype`.
pub fn loop_entry(cx: &mut Compilation<'_>, prototype: Prototype, header: usize) -> Function {
    let body = translate(cx, prototype, Role::Loop, &LOOP_PARAMS, &[], |t, params| {
        t.range = Entrance::Loop(header).ops(t.bytecode);
        t.written = Registers::written_by(&t.bytecode.code[t.range.clone()]);
        t.move_to(header);
        t.set_closure(params[1]);
        if t.bytecode.is_vararg {
            t.varargs = Varargs::Packed(params[2]);
        }
        for reg in t.flow.live_before(header).iter() {
            t.registers[reg.index()] =
                t.b.value(Op::LoadRaw(fields::transfer(reg.index())), &[params[0]]);
        }
        // The frame stays a root, and its first values must not outlive the iteration that has them.
        let in_scope = t.bytecode.live_registers[header];
        for reg in t.written.iter().take_while(|reg| reg.0 < in_scope) {
            let field = fields::transfer(reg.index());
            t.b.effect(Op::StoreRaw(field), &[params[0], t.nil]);
        }
        t.checkpoint_at(header + 1);
        t.presume_step(*t.range.end())
    });
    body.expect("loop code returns no list")
}

fn translate(
    cx: &mut Compilation<'_>,
    prototype: Prototype,
    role: Role,
    params: &[Type],
    results: &[Type],
    enter: impl FnOnce(&mut Translator<'_, '_>, &[Value]) -> Step<()>,
) -> Option<Function> {
    let (id, bytecode) = (cx.function(Some(prototype)), prototype.function());
    let mut function = new_function(crate::report::name_of(prototype), id, params, results);
    let (entry, params) = (function.entry(), function.params().to_vec());
    let mut b = Builder::new(&mut function, entry);
    let nil = convention::nil(&mut b);
    let mut translator = Translator {
        flow: cx.flow(prototype),
        cx,
        b,
        nil,
        prototype,
        bytecode,
        id,
        role,
        range: Entrance::Call.ops(bytecode),
        written: Registers::ALL,
        closure: nil,
        call: nil,
        varargs: Varargs::None,
        is_refused: false,
        pc: 0,
        seen: prototype.feedback(0),
        registers: vec![nil; bytecode.frame_size.into()],
        open: Open::Nothing,
        checkpoint: None,
        has_effect: false,
        miss: Miss::Exit,
        arrivals: FxHashMap::default(),
        headers: FxHashMap::default(),
    };
    let start = enter(&mut translator, &params);
    translator.run(start);
    crate::shapes::declare(translator.b.function);
    (!translator.is_refused).then_some(function)
}

impl Translator<'_, '_> {
    fn set_closure(&mut self, passed: Value) {
        self.closure = self
            .cx
            .only_closure(self.prototype)
            .map_or(passed, |closure| self.constant(closure.value()));
    }

    /// The step of a numeric loop is nearly always a literal, which its header no longer shows.
    fn presume_step(&mut self, last: usize) -> Step<()> {
        let syntax::Op::ForLoop { base, header } = self.bytecode.code[last] else {
            return Ok(());
        };
        if header.pc() != self.pc || !self.speculates() {
            return Ok(());
        }
        let step = base.plus(2);
        let Some(current) = self.cx.vm.hot_frame().1[step.index()].as_integer() else {
            return Ok(());
        };
        let is_integer = self.b.is_box(Type::I64, self.get(step));
        self.presume(is_integer, true)?;
        let (actual, expected) = (self.b.unbox(Type::I64, self.get(step)), self.b.i64(current));
        let is_expected = self.b.compare(Cond::Eq, actual, expected);
        self.presume(is_expected, true)?;
        self.assign(step, |t| Ok(t.b.boxed(expected)))
    }
}
