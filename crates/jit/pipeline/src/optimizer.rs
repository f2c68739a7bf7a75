//! Running passes: only this file disables, verifies, traces and times them.

use crate::{
    Error, Options, Pass, Verify,
    clock::Clock,
    passes::{Obstacles, Runner, settle_remarks},
    pipeline::{FOR_OBJECTS, INLINING_ROUNDS, MAIN, PROVE_CALLEES, REVEAL_CALLEES, Step},
};
use scuttle_inline::{Callees, Inliner, Round, Scope, expand};
use scuttle_ir::{Fate, Fuel, Function, PassContext, SourceRemark, verify};
use std::{fmt, time::Duration};

const PASSES: usize = Pass::ALL.len();

type Observer = Box<dyn FnMut(Pass, &Function) + Send>;

/// Runs passes, and keeps their fuel, remarks and times from one function to the next.
///
/// Times are the CPU time of the thread that did the work, on Unix and Windows, and wall time
/// elsewhere. Windows counts it in ticks of the scheduler, so only large sums mean much there.
///
/// # Panics
/// With [`Verify::EachPass`], its methods panic if a pass leaves invalid IR, which is a bug here.
pub struct Optimizer {
    options: Options,
    context: PassContext,
    observer: Option<Observer>,
    times: [Duration; PASSES],
    total_time: Duration,
}

/// A valid function that needs nothing more from the client, so any thread can optimize it.
#[derive(Clone, Debug)]
pub struct Prepared {
    function: Function,
    progress: Progress,
}

/// What has been done to one function.
#[derive(Clone, Debug)]
struct Progress {
    /// For each pass, whether the function has changed since it ran.
    due: [bool; PASSES],
    /// How many of the context's remarks are about earlier functions.
    earlier_remarks: usize,
}

impl Prepared {
    /// The function as it stands.
    pub fn function(&self) -> &Function {
        &self.function
    }
}

impl Default for Optimizer {
    fn default() -> Self {
        Self::new(Options::default())
    }
}

impl fmt::Debug for Optimizer {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut fields = f.debug_struct("Optimizer");
        fields
            .field("options", &self.options)
            .finish_non_exhaustive()
    }
}

impl Optimizer {
    /// An optimizer with `options`.
    pub fn new(options: Options) -> Self {
        let mut context = PassContext::default();
        context.fuel = options.fuel.map_or(Fuel::unlimited(), Fuel::new);
        context.remarks = options.remarks.then(Vec::new);
        context.heap = options.heap;
        context.fired = options.counts.then(Default::default);
        Self {
            options,
            context,
            observer: None,
            times: [Duration::ZERO; PASSES],
            total_time: Duration::ZERO,
        }
    }

    /// Shows `observer` the function after each pass that changes it.
    pub fn observe(&mut self, observer: impl FnMut(Pass, &Function) + Send + 'static) {
        self.observer = Some(Box::new(observer));
    }

    /// The first half of the pipeline, for the client's thread: verifies `function`, inlines, and
    /// expands the calls that remain. Without `callees`, calls stay as they are.
    ///
    /// # Errors
    /// If the client's IR is invalid or too large.
    pub fn prepare(
        &mut self,
        mut function: Function,
        callees: Option<&mut dyn Callees>,
    ) -> Result<Prepared, Error> {
        let progress = self.job(&mut function, None, |job| {
            let Some(callees) = callees else {
                return Ok(());
            };
            if job.optimizer.options.is_enabled(Pass::Inline) {
                job.inline_in_rounds(callees)?;
            }
            job.expand(callees)
        })?;
        Ok(Prepared { function, progress })
    }

    /// The second half of the pipeline, for any thread.
    pub fn optimize(&mut self, prepared: Prepared) -> Function {
        let Prepared {
            mut function,
            progress,
        } = prepared;
        let outcome = self.job(&mut function, Some(progress), |job| {
            job.steps(MAIN);
            if let Some(remarks) = &mut job.optimizer.context.remarks {
                settle_remarks(remarks, job.progress.earlier_remarks);
            }
            Ok(())
        });
        outcome.expect("only the client's work is refused");
        function
    }

    /// Verifies `function` and runs each of `passes` that is enabled, once and in order.
    /// [`Pass::Inline`] does nothing without `callees`, and expands no call.
    ///
    /// # Errors
    /// If the client's IR is invalid or too large.
    pub fn run_passes(
        &mut self,
        function: &mut Function,
        passes: &[Pass],
        mut callees: Option<&mut dyn Callees>,
    ) -> Result<(), Error> {
        let outcome = self.job(function, None, |job| {
            for &pass in passes {
                job.progress.due[pass as usize] = true;
                match (pass, &mut callees) {
                    (Pass::Inline, Some(callees)) => job.inline_once(*callees)?,
                    _ => drop(job.pass(pass)),
                }
            }
            Ok(())
        });
        outcome.map(drop)
    }

    /// Does `work` on a function, which is checked first if it has no `progress` yet.
    fn job(
        &mut self,
        function: &mut Function,
        progress: Option<Progress>,
        work: impl FnOnce(&mut Job<'_>) -> Result<(), Error>,
    ) -> Result<Progress, Error> {
        let _span = tracing::debug_span!("optimize", function = function.name).entered();
        let start = Clock::now();
        let is_new = progress.is_none();
        let progress = progress.unwrap_or(Progress {
            due: [true; PASSES],
            earlier_remarks: self.context.remarks.as_ref().map_or(0, Vec::len),
        });
        let mut job = Job {
            optimizer: self,
            function,
            progress,
            obstacles: None,
        };
        let admitted = if is_new { job.admit() } else { Ok(()) };
        let outcome = admitted.and_then(|()| work(&mut job));
        let progress = job.progress;
        self.total_time += start.elapsed();
        outcome.map(|()| progress)
    }

    /// The options.
    pub fn options(&self) -> &Options {
        &self.options
    }

    /// The remarks since the last call, if [`Options::with_remarks`] asked for them. Their origins refer
    /// to the caller-id table of the function that they were made about.
    pub fn take_remarks(&mut self) -> Vec<SourceRemark> {
        let remarks = self.context.remarks.as_mut();
        remarks.map(std::mem::take).unwrap_or_default()
    }

    /// How often each kind of rewrite has been made, if [`Options::with_rewrite_counts`] asked for it.
    pub fn rewrite_counts(&self) -> impl Iterator<Item = (&'static str, u64)> {
        let counts = self.context.fired.iter().flatten();
        counts.map(|(&name, &count)| (name, count))
    }

    /// How many optional rewrites have been made.
    pub fn fuel_used(&self) -> u64 {
        self.context.fuel.used()
    }

    /// The CPU time spent in `pass`. That of inlining includes the client's building of bodies.
    pub fn time_in(&self, pass: Pass) -> Duration {
        self.times[pass as usize]
    }

    /// The CPU time spent in passes, verification and expansion together.
    pub fn total_time(&self) -> Duration {
        self.total_time
    }
}

/// An optimizer at work on one function.
struct Job<'a> {
    optimizer: &'a mut Optimizer,
    function: &'a mut Function,
    progress: Progress,
    obstacles: Option<Obstacles>,
}

impl Job<'_> {
    fn admit(&self) -> Result<(), Error> {
        let (size, limit) = (self.function.inst_count(), self.optimizer.options.max_size);
        if size > limit {
            return Err(Error::TooLarge { size, limit });
        }
        self.verify_input()
    }

    fn verify_input(&self) -> Result<(), Error> {
        if self.optimizer.options.verify == Verify::Never {
            return Ok(());
        }
        verify(self.function).map_err(|error| Error::Invalid {
            function: self.function.name.clone(),
            error: Box::new(error),
        })
    }

    fn inliner(&self) -> Inliner {
        let options = &self.optimizer.options;
        let verifies = options.verify != Verify::Never;
        Inliner::new(options.inlining.clone().with_verification(verifies))
    }

    fn inline_once(&mut self, callees: &mut dyn Callees) -> Result<(), Error> {
        if self.optimizer.options.is_enabled(Pass::Inline) {
            let mut inliner = self.inliner();
            self.round(&mut inliner, callees, Scope::All)?;
            inliner.finish(self.function, &mut self.optimizer.context);
        }
        Ok(())
    }

    /// Alternates inlining with the passes that prove callees, cheapest first, and turns to
    /// polymorphic feedback when they have no more to offer.
    fn inline_in_rounds(&mut self, callees: &mut dyn Callees) -> Result<(), Error> {
        let mut inliner = self.inliner();
        let mut last = self.round(&mut inliner, callees, Scope::Certain)?;
        for _ in 0..INLINING_ROUNDS {
            if !last.waiting {
                break;
            }
            for steps in [PROVE_CALLEES, REVEAL_CALLEES] {
                last.changed = false;
                if self.steps(steps) {
                    last = self.round(&mut inliner, callees, Scope::Certain)?;
                }
                if last.changed || !last.waiting {
                    break;
                }
            }
            if last.waiting && !last.changed {
                last = self.round(&mut inliner, callees, Scope::Waiting)?;
            }
        }
        if last.waiting {
            self.round(&mut inliner, callees, Scope::All)?;
        }
        inliner.finish(self.function, &mut self.optimizer.context);
        Ok(())
    }

    fn round(
        &mut self,
        inliner: &mut Inliner,
        callees: &mut dyn Callees,
        scope: Scope,
    ) -> Result<Round, Error> {
        let round = self.timed(Pass::Inline, |function, context| {
            inliner.round(function, callees, context, scope)
        })?;
        if round.changed {
            self.changed_by(Pass::Inline);
        }
        Ok(round)
    }

    fn expand(&mut self, callees: &mut dyn Callees) -> Result<(), Error> {
        if expand(self.function, callees)? {
            self.progress.due.fill(true);
            self.obstacles = None;
            self.verify_input()?;
        }
        Ok(())
    }

    /// Says whether anything changed.
    fn steps(&mut self, steps: &[Step]) -> bool {
        let mut any_changed = false;
        for step in steps {
            any_changed |= match *step {
                Step::Run(pass) => self.pass(pass),
                Step::When(pass, then) => self.pass(pass).then(|| self.steps(then)).is_some(),
                Step::WhenAny(passes, then) => {
                    let changed = passes.iter().filter(|&&pass| self.pass(pass)).count() > 0;
                    changed.then(|| self.steps(then)).is_some()
                }
                Step::Copy {
                    pass,
                    for_objects,
                    otherwise,
                } => {
                    let (changed, frees_objects) = self.copy(pass);
                    if changed {
                        self.steps(if frees_objects {
                            for_objects
                        } else {
                            otherwise
                        });
                    }
                    frees_objects
                }
                Step::Repeat(times, body) => {
                    (0..times).take_while(|_| self.steps(body)).count() > 0
                }
            };
        }
        any_changed
    }

    /// Says whether anything changed.
    fn pass(&mut self, pass: Pass) -> bool {
        let wanted = self.progress.due[pass as usize] && self.optimizer.options.is_enabled(pass);
        if !wanted {
            return false;
        }
        let changed = match pass.run() {
            Runner::Client => return false,
            Runner::Plain(run) => {
                self.forget_kept(pass);
                self.timed(pass, run)
            }
            Runner::Surveying(run) => {
                self.forget_kept(pass);
                let mut known = self.obstacles.take();
                let changed =
                    self.timed(pass, |function, context| run(function, context, &mut known));
                self.obstacles = known;
                changed
            }
        };
        if changed {
            self.changed_by(pass);
        }
        self.progress.due[pass as usize] = false;
        changed
    }

    /// Says whether anything changed, and whether any of it was done for the sake of an object.
    fn copy(&mut self, pass: Pass) -> (bool, bool) {
        let earlier = self.optimizer.context.fired.replace(Default::default());
        let changed = self.pass(pass);
        let context = &mut self.optimizer.context;
        let fired = std::mem::replace(&mut context.fired, earlier).unwrap_or_default();
        fired
            .iter()
            .for_each(|(name, &times)| context.count(name, times as usize));
        (changed, fired.keys().any(|name| FOR_OBJECTS.contains(name)))
    }

    /// A pass that runs again gives a new verdict on what it has kept so far.
    fn forget_kept(&mut self, pass: Pass) {
        if let Some(remarks) = &mut self.optimizer.context.remarks {
            let own = self.progress.earlier_remarks.min(remarks.len())..;
            let stale = |it: &mut SourceRemark| it.pass == pass.name() && it.fate == Fate::Kept;
            remarks.extract_if(own, stale).for_each(drop);
        }
    }

    fn timed<T>(
        &mut self,
        pass: Pass,
        run: impl FnOnce(&mut Function, &mut PassContext) -> T,
    ) -> T {
        let _span = tracing::debug_span!("pass", name = pass.name()).entered();
        let start = Clock::now();
        let outcome = run(self.function, &mut self.optimizer.context);
        self.optimizer.times[pass as usize] += start.elapsed();
        outcome
    }

    fn changed_by(&mut self, pass: Pass) {
        self.obstacles = None;
        self.progress.due.fill(true);
        if let Some(observer) = &mut self.optimizer.observer {
            observer(pass, self.function);
        }
        if self.optimizer.options.verify == Verify::EachPass
            && let Err(error) = verify(self.function)
        {
            panic!("`{pass}` broke `{}`: {error}", self.function.name);
        }
    }
}
