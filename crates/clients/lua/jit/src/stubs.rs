//! The small compiled functions that join compiled code to the interpreter.

use crate::{
    convention::{self, PARAMS, RESULTS},
    model::{ABI, Model},
    runtime::{self, Helper},
    unit::Constants,
};
use scuttle::{
    Compiler, Error,
    backend::{self, Code, CodeSpace, Entry},
    ir::{BinaryOp, Builder, Call, CallConv, Cond, Edge, Function, FunctionId, Op, Type},
};
use scuttle_lua_heap::layout;
use scuttle_lua_vm::Outcome;

pub struct Stubs {
    /// Calls a function from Rust.
    pub call: Entry,
    /// Calls loop code from Rust.
    pub enter_loop: Entry,
    /// Stands in for whatever has no compiled code.
    pub interpret: Code,
    /// Where a function goes after an exit: it runs the rebuilt frames.
    pub resume: Code,
    /// Where loop code goes after an exit: back to the interpreter that entered it.
    pub leave_loop: Code,
}

/// Loop code takes the address of its frame's registers, its closure and its packed extra arguments.
pub const LOOP_PARAMS: [Type; 3] = [Type::Ptr, Type::Tagged, Type::Tagged];

pub fn new_function(
    name: impl Into<String>,
    id: FunctionId,
    params: &[Type],
    results: &[Type],
) -> Function {
    let mut function = Function::new(name, id, params, results);
    function.default_tagged = layout::NIL;
    function
}

impl Stubs {
    pub fn new(compiler: &mut Compiler, space: &CodeSpace) -> Result<Self, Error> {
        // The stubs only ever tail-call functions, which have an entry of their own.
        let model = Model {
            constants: &Constants::default(),
            default_entry: 0,
        };
        let mut install = |function| -> Result<Code, Error> {
            let compiled =
                compiler
                    .backend_mut()
                    .compile(&function, &model, &backend::Options::default())?;
            Ok(space.install(compiled, |_| unreachable!("stubs name no objects"))?)
        };
        let mut leave_loop = new_function("leave_loop", FunctionId(0), &[], &[]);
        let entry = leave_loop.entry();
        Builder::new(&mut leave_loop, entry).ret(&[]);
        Ok(Self {
            interpret: install(forwarding("interpret", &PARAMS, runtime::CALL))?,
            resume: install(forwarding("resume", &[], runtime::RESUME))?,
            leave_loop: install(leave_loop)?,
            call: compiler
                .backend_mut()
                .entry(space, ABI, &PARAMS, &RESULTS)?,
            enter_loop: compiler
                .backend_mut()
                .entry(space, ABI, &LOOP_PARAMS, &[])?,
        })
    }
}

/// A function that passes its parameters to `helper`, and makes the tail call that it may ask for.
/// That keeps tail calls between compiled and interpreted functions from using the native stack.
fn forwarding(name: &str, params: &[Type], helper: Helper) -> Function {
    let mut function = new_function(name, FunctionId(0), params, &RESULTS);
    let (entry, params) = (function.entry(), function.params().to_vec());
    let (done, tail) = (function.add_block(), function.add_block());
    let b = &mut Builder::new(&mut function, entry);
    let operands = [
        vec![
            b.address(helper.function as usize),
            b.value(Op::Context, &[]),
        ],
        params,
    ]
    .concat();
    let call = b.push(
        Op::Call(Call::new(CallConv::Native, helper.effects)),
        &operands,
        &RESULTS,
        None,
    );
    let (status, value) = (b.function[call].results[0], b.function[call].results[1]);
    let tail_status = b.i64(Outcome::TAIL_CALL);
    let is_done = b.compare(Cond::Lt, tail_status, status);
    b.branch(
        is_done,
        Edge::new(done, []).with_weight(8),
        Edge::new(tail, []),
    );

    b.block = done;
    b.ret(&[status, value]);

    b.block = tail;
    let count = b.binary(BinaryOp::Sub, tail_status, status);
    let arguments = convention::transferred_arguments(b, count);
    let entry = convention::entry_of(b, value);
    convention::tail_call(b, entry, value, arguments);
    function
}
