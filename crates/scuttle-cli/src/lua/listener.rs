//! The reports on what the compiler does.

use std::cell::{RefCell, RefMut};
use std::collections::BTreeMap;
use std::fs::File;
use std::io::Write;
use std::path::Path;

use anyhow::Context;
use scuttle::backend::{Code, TakenExit};
use scuttle_explain::{Compilation, Exit, Profile, Sources, allocation_remarks, exit_trace, page};
use scuttle_lua_jit::Listener;

use super::Options;
use super::output::OutputFile;
use super::sampler::Sampler;

pub struct Reporter {
    trace_deopt: bool,
    page: Option<OutputFile>,
    profiler: Option<Profiler>,
    perf_map: Option<File>,
    /// By [`Code::id`], which grows.
    compilations: RefCell<BTreeMap<u64, Compilation>>,
}

impl Reporter {
    /// `None` if `options` ask for no report.
    pub fn new(options: &Options) -> anyhow::Result<Option<Self>> {
        let page = OutputFile::create(options.explain.as_deref(), "the page")?;
        let profile = OutputFile::create(options.profile.as_deref(), "the profile")?;
        let has_file = page.is_some() || profile.is_some();
        if !(options.remarks || options.trace_deopt || options.perf_map || has_file) {
            return Ok(None);
        }
        // `perf` looks nowhere else.
        let path = format!("/tmp/perf-{}.map", std::process::id());
        let perf_map = options.perf_map.then(|| File::create(&path)).transpose();
        Ok(Some(Self {
            trace_deopt: options.trace_deopt,
            page,
            profiler: profile.map(Profiler::start).transpose()?,
            perf_map: perf_map.with_context(|| format!("cannot write {path}"))?,
            compilations: RefCell::default(),
        }))
    }

    /// Writes the reports that are about the whole run.
    pub fn finish(&self, options: &Options) -> anyhow::Result<()> {
        if let Some(profiler) = &self.profiler {
            profiler.file.write(&profiler.profile().to_string())?;
        }
        let compilations = self.compilations.borrow();
        let sources = || Sources::of(compilations.values(), |file| read_source(file, options));
        if options.remarks {
            let text = allocation_remarks(compilations.values(), &sources());
            say(match &*text {
                "" => "remark: the optimizer examined no allocation\n",
                text => text,
            });
        }
        if let Some(file) = &self.page {
            let script = options.script_and_args.first();
            let title = script.map_or("scuttle lua".into(), |it| it.to_string_lossy());
            file.write(&page(&title, compilations.values(), &sources()))?;
        }
        Ok(())
    }
}

impl Listener for Reporter {
    fn compiled(&self, compilation: Compilation, code: &Code) {
        let (address, size) = (code.bytes().as_ptr().addr(), code.bytes().len());
        if let Some(profiler) = &self.profiler {
            profiler
                .profile()
                .add_code(address..address + size, code.intervals(), &compilation);
        }
        if let Some(mut file) = self.perf_map.as_ref() {
            let line = format!("{address:x} {size:x} {compilation}\n");
            file.write_all(line.as_bytes()).ok();
        }
        self.compilations
            .borrow_mut()
            .insert(code.id(), compilation);
    }

    fn wants_history(&self) -> bool {
        self.page.is_some()
    }

    fn hears_exits(&self) -> bool {
        self.trace_deopt || self.page.is_some()
    }

    fn exited(&self, exit: Exit, taken: &TakenExit) {
        let mut compilations = self.compilations.borrow_mut();
        let compilation = compilations
            .get_mut(&taken.code().id())
            .expect("all code is announced");
        if self.trace_deopt {
            say(&exit_trace(compilation, &exit));
        }
        compilation.count_exit(taken.id(), exit);
    }
}

struct Profiler {
    sampler: Sampler,
    profile: RefCell<Profile>,
    file: OutputFile,
}

impl Profiler {
    fn start(file: OutputFile) -> anyhow::Result<Self> {
        Ok(Self {
            sampler: Sampler::start().context("cannot start the profiler")?,
            profile: RefCell::default(),
            file,
        })
    }

    /// The profile, with all samples so far.
    fn profile(&self) -> RefMut<'_, Profile> {
        let mut profile = self.profile.borrow_mut();
        self.sampler.drain(|address| profile.add_sample(address));
        profile
    }
}

/// A closed standard error is no reason to stop the program.
fn say(text: &str) {
    std::io::stderr().write_all(text.as_bytes()).ok();
}

fn read_source(file: &str, options: &Options) -> Option<String> {
    if let ("(command line)", [chunk]) = (file, &options.chunks[..]) {
        return Some(chunk.to_string_lossy().into_owned());
    }
    // A pipe or a terminal would not give its text a second time.
    let bytes = std::fs::read(Some(Path::new(file)).filter(|it| it.is_file())?).ok()?;
    Some(String::from_utf8_lossy(&bytes).into_owned())
}
