//! `scuttle lua`: runs chunks and a script as `lua5.4` does.

mod options;
mod stats;

use std::ffi::OsString;
use std::io::IsTerminal;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use std::process::ExitCode;
use std::rc::Rc;

use anyhow::{Context, ensure};
use corosensei::stack::DefaultStack;
pub use options::Options;
use scuttle::backend::Code;
use scuttle_explain::{Compilation, Exit, Recorder, Report};
use scuttle_lua_heap::{Metamethod, Value};
use scuttle_lua_vm::{ACTIVITIES, Args, Config, LuaResult, Vm, Want};
use stats::Stats;

use crate::output::Outputs;
use crate::reporter::Reporter;

/// The program gets a native stack of its own, so that how deep it can go does not depend on `ulimit`.
const STACK_BYTES: usize = 64 << 20;
/// What the virtual machine leaves of that for the frames around it.
const STACK_MARGIN: usize = 1 << 20;

pub fn run(options: &Options) -> anyhow::Result<ExitCode> {
    let has_program = !options.chunks.is_empty() || !options.script_and_args.is_empty();
    ensure!(
        has_program || !std::io::stdin().is_terminal(),
        "nothing to run: name a script, give a chunk with -e, or use - for standard input"
    );
    let script = options.script_and_args.first().map(Path::new);
    let mut outputs = Outputs::beside(script);
    let stats_file = outputs.create(options.stats.as_deref(), "statistics")?;
    let reporter =
        Reporter::new(&options.optimizing, &options.watching, &mut outputs)?.map(Rc::new);
    let stack = DefaultStack::new(STACK_BYTES).context("cannot allocate the program's stack")?;
    let jit = options.jit(reporter.clone())?;
    corosensei::on_stack(stack, || {
        let mut vm = Vm::new(Config {
            heap: options.heap_config(),
            native_stack_bytes: STACK_BYTES - STACK_MARGIN,
            compiler: jit.clone().map(|jit| jit as _),
        });
        let sampler = Reporter::sampler(reporter.as_deref(), || {
            // SAFETY: it is the only sampler, and ends before the machine.
            unsafe { scuttle_lua_jit::start_sampler(&vm, jit.as_deref()) }
        })?;
        let status = run_and_close(&mut vm, options);
        let counted = stats_file.map(|file| {
            let stats = Stats::of(&vm.heap, jit.as_deref());
            file.write(&(serde_json::to_string_pretty(&stats)? + "\n"))
        });
        let reported = reporter.map(|reporter| {
            reporter.sampled(sampler, &ACTIVITIES);
            let title = script.map_or("scuttle lua".into(), Path::to_string_lossy);
            reporter.finish(&title, Report::allocation_remarks)
        });
        counted
            .into_iter()
            .chain(reported)
            .collect::<anyhow::Result<()>>()
            .and(status)
    })
}

impl scuttle_lua_jit::Listener for Reporter {
    fn recorder(&self) -> Recorder {
        self.recorder()
    }

    fn compiled(&self, compilation: Compilation, code: &Code) {
        self.compiled(compilation, code);
    }

    fn hears_exits(&self) -> bool {
        self.hears_exits()
    }

    fn exited(&self, exit: Exit, code: &Code) {
        self.exited(exit, code);
    }
}

fn run_and_close(vm: &mut Vm, options: &Options) -> anyhow::Result<ExitCode> {
    scuttle_lua_lib::open(vm);
    let status = match run_program(vm, options) {
        Err(message) if vm.halted().is_none() => {
            scuttle_lua_lib::flush_output(vm);
            let text = message.as_string().map(|text| text.as_bytes());
            crate::report(text.unwrap_or(b"(error object is not a string)"));
            1
        }
        _ => vm.halted().unwrap_or(0),
    };
    scuttle_lua_lib::close(vm).context("cannot write to standard output")?;
    Ok(ExitCode::from(vm.halted().unwrap_or(status) as u8))
}

/// Fails with the error message.
fn run_program(vm: &mut Vm, options: &Options) -> Result<(), Value> {
    define_arg(vm, options.script_and_args.len());
    run_init(vm)?;
    for chunk in &options.chunks {
        let function = vm.load(chunk.as_bytes(), b"=(command line)", vm.globals().value())?;
        call(vm, function, &[])?;
    }
    let (path, args) = match options.script_and_args.split_first() {
        Some((script, args)) => (Some(script.as_bytes()).filter(|&path| path != b"-"), args),
        None if options.chunks.is_empty() => (None, &[][..]),
        None => return Ok(()),
    };
    let function = scuttle_lua_lib::load_file(vm, path)?;
    call(vm, function, args)
}

/// Makes the global `arg`: the script at 0, its arguments after it, and the rest of the command
/// line before it. Without a script, the command's own name is at 0.
fn define_arg(vm: &mut Vm, script_and_args: usize) {
    let words: Vec<OsString> = std::env::args_os().collect();
    let script = if script_and_args == 0 {
        0
    } else {
        words.len() - script_and_args
    };
    let (table, name) = (vm.heap.new_table(), vm.heap.string("arg"));
    for (key, word) in (-(script as i64)..).zip(&words) {
        let word = vm.heap.string(word.as_bytes());
        // Only a limit too small for the command line refuses this, and the first poll reports that.
        vm.heap.set_int(table, key, word.value()).ok();
    }
    vm.heap.set_field(vm.globals(), name, table.value()).ok();
}

/// Runs the chunk in `LUA_INIT_5_4` or `LUA_INIT`, or the file that it names after an `@`.
fn run_init(vm: &mut Vm) -> Result<(), Value> {
    let found = ["LUA_INIT_5_4", "LUA_INIT"]
        .into_iter()
        .find_map(|name| Some((name, std::env::var_os(name)?)));
    let Some((name, init)) = found else {
        return Ok(());
    };
    let function = match init.as_bytes() {
        [b'@', path @ ..] => scuttle_lua_lib::load_file(vm, Some(path))?,
        chunk => vm.load(chunk, format!("={name}").as_bytes(), vm.globals().value())?,
    };
    call(vm, function, &[])
}

fn call(vm: &mut Vm, function: Value, args: &[OsString]) -> Result<(), Value> {
    let (handler, launcher) = (vm.new_native(describe_error), vm.new_native(launch));
    vm.protect(handler, |vm| {
        let first = vm.push(launcher);
        vm.push(function);
        for arg in args {
            let arg = vm.heap.string(arg.as_bytes());
            vm.push(arg);
        }
        vm.call(first, Want::Exactly(0)).map(drop)
    })
}

/// Calls its first argument. Programs that inspect the stack expect a native function at its bottom.
fn launch(vm: &mut Vm, args: Args) -> LuaResult<usize> {
    vm.call(args.position(0), Want::Exactly(0))
}

/// The message handler: the error as text, with a traceback unless it describes itself.
fn describe_error(vm: &mut Vm, args: Args) -> LuaResult<usize> {
    let error = vm.arg(args, 0);
    let message = match vm.heap.coerce_to_string(error) {
        Some(text) => text.as_bytes().to_vec(),
        None => {
            let fallback = format!("(error object is a {} value)", error.type_name());
            let describe = vm.metamethod(error, Metamethod::ToString);
            if !describe.is_nil()
                && let Some(text) = vm.call_value(describe, &[error])?.as_string()
            {
                return vm.ret(text);
            }
            fallback.into_bytes()
        }
    };
    let text = vm
        .heap
        .string([message, vm.traceback(None, 1)].join(&b'\n'));
    vm.ret(text)
}
