//! From IR to machine code.

use crate::{Error, Optimizer, Options, Prepared};
use scuttle_cranelift::{self as backend, Abi, Backend, CodeSpace, Compiled, Entry, ObjectModel};
use scuttle_inline::Callees;
use scuttle_ir::{Function, Type};
use std::time::{Duration, Instant};

/// An optimizer and a back end. It holds no code, and can be sent to another thread.
#[derive(Debug)]
pub struct Compiler {
    optimizer: Optimizer,
    backend: Backend,
    backend_time: Duration,
}

impl Compiler {
    /// A compiler for the processor that this runs on.
    ///
    /// # Errors
    /// If the processor is not supported.
    pub fn new(options: Options) -> Result<Self, Error> {
        Ok(Self {
            optimizer: Optimizer::new(options),
            backend: Backend::new()?,
            backend_time: Duration::ZERO,
        })
    }

    /// [`Optimizer::prepare`], for the client's thread.
    ///
    /// # Errors
    /// If the client's IR is invalid or too large.
    pub fn prepare(
        &mut self,
        function: Function,
        callees: Option<&mut dyn Callees>,
    ) -> Result<Prepared, Error> {
        self.optimizer.prepare(function, callees)
    }

    /// Optimizes and lowers a function, on any thread.
    ///
    /// # Errors
    /// If the back end refuses it.
    pub fn compile(
        &mut self,
        prepared: Prepared,
        model: &dyn ObjectModel,
        options: &backend::Options,
    ) -> Result<Compiled, Error> {
        let function = self.optimizer.optimize(prepared);
        tracing::trace!("optimized:\n{function}");
        let start = Instant::now();
        let compiled = self.backend.compile(&function, model, options);
        self.backend_time += start.elapsed();
        let compiled = compiled?;
        tracing::debug!(
            function = function.name,
            bytes = compiled.bytes().len(),
            "compile"
        );
        Ok(compiled)
    }

    /// A trampoline through which Rust calls functions of `space` from `params` to `results`.
    ///
    /// # Errors
    /// If there is no executable memory, or the signature is too large.
    pub fn entry(
        &mut self,
        space: &CodeSpace,
        abi: Abi,
        params: &[Type],
        results: &[Type],
    ) -> Result<Entry, Error> {
        Ok(Entry::new(&mut self.backend, space, abi, params, results)?)
    }

    /// The back end, for stubs that need no optimizing and belong in no statistics.
    pub fn backend(&mut self) -> &mut Backend {
        &mut self.backend
    }

    /// The optimizer, for its remarks, its times and its observer.
    pub fn optimizer(&mut self) -> &mut Optimizer {
        &mut self.optimizer
    }

    /// The time spent before lowering.
    pub fn midtier_time(&self) -> Duration {
        self.optimizer.total_time()
    }

    /// The time spent in lowering and in Cranelift.
    pub fn backend_time(&self) -> Duration {
        self.backend_time
    }
}
