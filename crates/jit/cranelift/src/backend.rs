//! Compiling one function: lowering, Cranelift, and the tables that need code offsets.

use crate::lower::{self, Lowered};
use crate::{Abi, Compiled, Error, ObjectModel, host};
use cranelift_codegen::binemit::Reloc;
use cranelift_codegen::control::ControlPlane;
use cranelift_codegen::isa::OwnedTargetIsa;
use cranelift_codegen::settings::{self, Configurable};
use cranelift_codegen::{CodegenError, CompiledCode, Context, FinalizedRelocTarget, ir};
use scuttle_deopt::{Intervals, IntervalsBuilder};
use scuttle_ir::{Function, InlineId, Inst};
use scuttle_runtime::codegen::{Metadata, Safepoint, Thunk, append_thunk, link_call, origin_of};

/// Cranelift, set up for this processor. Keep one to reuse its memory.
pub struct Backend {
    isa: OwnedTargetIsa,
    pub(crate) context: Context,
}

/// What differs from one compilation to the next.
#[derive(Clone, Debug, Default)]
pub struct Options {
    pub(crate) resume: Option<usize>,
    pub(crate) forcing: Forcing,
}

impl Options {
    /// Once the handler has returned, an exit tail-calls the compiled function at `address`, which
    /// has no parameters and the results of the function being compiled. [`Backend::callback`]
    /// makes one. Without this, a function that has an exit is refused.
    #[must_use]
    pub const fn with_resume(mut self, address: usize) -> Self {
        self.resume = Some(address);
        self
    }

    /// Sets which guards and polls also fail when they need not.
    #[must_use]
    pub const fn with_forcing(mut self, forcing: Forcing) -> Self {
        self.forcing = forcing;
        self
    }
}

/// Needless exits, for testing. [`TakenExit::is_forced`](crate::TakenExit::is_forced) tells them
/// from real ones.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Forcing {
    /// None.
    #[default]
    Never,
    /// The one that [`StackState::force_exit_at`](crate::StackState::force_exit_at) counts to.
    Countdown,
    /// This guard or poll, whenever it is reached.
    Always(Inst),
}

impl std::fmt::Debug for Backend {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Backend").finish_non_exhaustive()
    }
}

impl Backend {
    /// A back end for the processor that this runs on.
    ///
    /// # Errors
    /// Unless the host is x86-64 with Linux, macOS, Windows, Android, FreeBSD, NetBSD, OpenBSD or
    /// illumos, or AArch64 with Linux or macOS.
    pub fn new() -> Result<Self, Error> {
        let verify = if cfg!(debug_assertions) { "on" } else { "off" };
        let mut flags = settings::builder();
        for (name, value) in [
            // Cranelift's optimizer would move sunk code back up, and copy it into every exit.
            ("opt_level", "none"),
            ("regalloc_algorithm", "backtracking"),
            ("enable_verifier", verify),
            ("enable_pinned_reg", "on"),
            ("preserve_frame_pointers", "on"),
            ("enable_multi_ret_implicit_sret", "on"),
            ("enable_probestack", "on"),
            ("probestack_strategy", "inline"),
            ("unwind_info", "off"),
        ] {
            flags.set(name, value).expect("Cranelift has this setting");
        }
        let isa = host::isa()
            .map_err(Error::Host)?
            .finish(settings::Flags::new(flags))
            .map_err(|why| Error::Host(why.to_string()))?;
        Ok(Self {
            isa,
            context: Context::new(),
        })
    }

    /// Compiles `function`, which must be valid, with its aliases resolved.
    ///
    /// # Errors
    /// If it still has an `invoke`, needs something that `model` or `options` lack, or is too large.
    ///
    /// # Panics
    /// If `function` is not valid or `model` misuses the emitter or lacks a method.
    pub fn compile(
        &mut self,
        function: &Function,
        model: &dyn ObjectModel,
        options: &Options,
    ) -> Result<Compiled, Error> {
        self.compile_as(function, model, options, false)
    }

    pub(crate) fn compile_as(
        &mut self,
        function: &Function,
        model: &dyn ObjectModel,
        options: &Options,
        is_callback: bool,
    ) -> Result<Compiled, Error> {
        let _span = tracing::debug_span!("lower", function = function.name).entered();
        self.context.clear();
        let lowered = lower::run(function, model, options, &mut self.context.func)?;
        tracing::trace!(clif = %self.context.func);
        let code = self.generate(&function.name)?;
        let bytes = link(&code, &self.context.func, &lowered.thunks, model.abi())?;
        let mut metadata = describe(function, lowered, &code, bytes.len(), model.abi())?;
        metadata.is_callback = is_callback;
        // SAFETY: both come from one lowering.
        Ok(unsafe { Compiled::new(bytes, metadata) })
    }

    /// Turns the context's function into machine code.
    pub(crate) fn generate(&mut self, name: &str) -> Result<CompiledCode, Error> {
        let outcome = self
            .context
            .compile(&*self.isa, &mut ControlPlane::default());
        match outcome.map(drop).map_err(|error| error.inner) {
            Ok(()) => Ok(self.context.take_compiled_code().expect("it compiled")),
            Err(CodegenError::Verifier(errors)) => panic!(
                "lowering `{name}` made invalid Cranelift IR:\n{errors}\n{}",
                self.context.func
            ),
            Err(error) => Err(Error::Limit(error.to_string())),
        }
    }
}

/// The code, followed by the thunks that it calls.
fn link(
    code: &CompiledCode,
    clif: &ir::Function,
    thunks: &[Thunk],
    abi: Abi,
) -> Result<Vec<u8>, Error> {
    let mut bytes = code.code_buffer().to_vec();
    let mut starts = Vec::with_capacity(thunks.len());
    for &thunk in thunks {
        starts.push(append_thunk(&mut bytes, abi.state_offset, thunk));
    }
    for reloc in code.buffer.relocs() {
        let FinalizedRelocTarget::ExternalName(ir::ExternalName::User(name)) = &reloc.target else {
            return Err(Error::Host(format!("it needs {:?}", reloc.target)));
        };
        let start = starts[clif.params.user_named_funcs()[*name].index as usize];
        let distance = start as i64 + reloc.addend - i64::from(reloc.offset);
        assert!(matches!(
            reloc.kind,
            Reloc::X86CallPCRel4 | Reloc::Arm64Call
        ));
        let field = bytes[reloc.offset as usize..].first_chunk_mut();
        link_call(field.expect("the call is whole"), distance)
            .ok_or_else(|| Error::Limit("the code is too large".into()))?;
    }
    Ok(bytes)
}

fn describe(
    function: &Function,
    lowered: Lowered,
    code: &CompiledCode,
    size: usize,
    abi: Abi,
) -> Result<Metadata, Error> {
    let frame = code.buffer.frame_layout().expect("frames have a layout");
    Ok(Metadata {
        width: abi.width,
        is_callback: false,
        takes_requests: lowered.takes_requests,
        frame_bytes: frame.frame_to_fp_offset,
        homes_offset: frame.stackslots[lowered.homes].offset,
        intervals: intervals(function, &lowered, code, size)?,
        safepoints: safepoints(&lowered, code),
        recorded: lowered.recorded.into(),
        table: lowered.table,
        operations: lowered.operations.into(),
        heap_constants: lowered.heap_constants.into(),
        cells: lowered.cells,
    })
}

fn intervals(
    function: &Function,
    lowered: &Lowered,
    code: &CompiledCode,
    size: usize,
) -> Result<Intervals, Error> {
    let mut intervals = IntervalsBuilder::new(function[InlineId::ROOT].function.0);
    for row in function.inline_ids().map(|id| function[id]) {
        if let Some(caller) = row.caller {
            intervals.add_inlined(row.function.0, origin_of(caller), row.tail);
        }
    }
    for range in code.buffer.get_srclocs_sorted() {
        if let Some(mark) = lowered.marks.get(range.loc.bits() as usize) {
            intervals.add_interval(range.start, origin_of(mark.origin));
        }
    }
    Ok(intervals.finish(size as u32)?)
}

/// A call that may collect has a source location of its own, which leads to its roots.
fn safepoints(lowered: &Lowered, code: &CompiledCode) -> Box<[(u32, Safepoint)]> {
    let ranges = code.buffer.get_srclocs_sorted();
    let calls = code.buffer.call_sites().filter_map(|call| {
        let range = ranges.get(ranges.partition_point(|range| range.end < call.ret_addr))?;
        let mark = lowered.marks.get(range.loc.bits() as usize)?;
        let safepoint = mark.safepoint.filter(|_| range.start < call.ret_addr)?;
        Some((call.ret_addr, safepoint))
    });
    calls.collect()
}
