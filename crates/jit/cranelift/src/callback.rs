//! Calling Rust where compiled code expects compiled code.

use crate::{Abi, Backend, Code, CodeSpace, Error, ObjectModel, Options};
use scuttle_ir::{Builder, Call, CallConv, Effects, Function, FunctionId, Type};

/// A callback only passes values on, which needs no knowledge of them.
struct Opaque(Abi);

impl ObjectModel for Opaque {
    fn abi(&self) -> Abi {
        self.0
    }
}

impl Backend {
    /// A compiled function in `space`, from `params` to `results`, that calls the
    /// `extern "C" fn(context, params..) -> results` at `address`, which may collect. Values
    /// are passed as in any [native call](CallConv::Native).
    ///
    /// It is where exits [resume](Options::with_resume), or what compiled code calls in place of a
    /// function that has no code. Stack walks do not show it, so the callee must root its arguments.
    ///
    /// # Errors
    /// If a parameter is an `i8` or `i16`, the signature has too many values, or the system gives no
    /// executable memory.
    pub fn callback(
        &mut self,
        space: &CodeSpace,
        abi: Abi,
        address: usize,
        params: &[Type],
        results: &[Type],
    ) -> Result<Code, Error> {
        let mut function = Function::new("callback", FunctionId(0), params, results);
        let mut b = Builder::at_entry(&mut function);
        let (address, context) = (b.address(address), b.context());
        let args = [&[context], b.function.params()].concat();
        let call = Call::new(CallConv::Native, Effects::ALL);
        let results = b.call(call, address, &args, results, None);
        b.ret(&results);

        let compiled = self.compile_as(&function, &Opaque(abi), &Options::default(), true)?;
        Ok(space.install(compiled, |_| unreachable!("it names no object"))?)
    }
}
