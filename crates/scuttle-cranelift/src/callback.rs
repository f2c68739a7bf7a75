//! Calling Rust where compiled code expects compiled code.

use crate::{Abi, Backend, Code, CodeSpace, Error, ObjectModel, Options};
use scuttle_ir::{Builder, Call, CallConv, Effects, Function, FunctionId, Op, Type};

/// A callback only passes values on, which needs no knowledge of them.
struct Opaque(Abi);

impl ObjectModel for Opaque {
    fn abi(&self) -> Abi {
        self.0
    }
}

impl Backend {
    /// A compiled function in `space`, from `params` to `results`, that calls the
    /// `extern "C" fn(context, params..) -> results` at `address`, which may collect.
    ///
    /// It is where exits [resume](Options::with_resume), or what compiled code calls in place of a
    /// function that has no code. Stack walks do not show it, so the callee must root its arguments.
    ///
    /// # Errors
    /// If the results do not fit in registers, or the system gives no executable memory.
    pub fn callback(
        &mut self,
        space: &CodeSpace,
        abi: Abi,
        address: usize,
        params: &[Type],
        results: &[Type],
    ) -> Result<Code, Error> {
        let mut function = Function::new("callback", FunctionId(0), params, results);
        let (entry, params) = (function.entry(), function.params().to_vec());
        let mut b = Builder::new(&mut function, entry);
        let mut operands = vec![b.address(address), b.value(Op::Context, &[])];
        operands.extend(params);
        let op = Op::Call(Call::new(CallConv::Native, Effects::ALL));
        let call = b.push(op, &operands, results, None);
        let results = b.function[call].results.to_vec();
        b.ret(&results);

        let mut compiled = self.compile(&function, &Opaque(abi), &Options::default())?;
        compiled.metadata.is_callback = true;
        space.install(compiled, |_| unreachable!("it names no object"))
    }
}
