//! One compilation, from a hot prototype to installed code.

use crate::{
    Jit,
    compilation::Compilation,
    model::Model,
    report, translate,
    unit::{Constants, Entrance, Payload, Units},
};
use scuttle::{
    Attempt, Error,
    backend::{self, Compiled, Forcing},
};
use scuttle_lua_heap::Collection;
use scuttle_lua_vm::{Prototype, Vm};

/// Code that has yet to be installed.
struct Built {
    compiled: Compiled,
    constants: Constants,
    /// For the listener, if there is one.
    description: Option<scuttle_explain::Compilation>,
}

/// Whether the translator is to blame, and not the size of the function or the machine.
fn is_fault(error: &Error) -> bool {
    use backend::Error::{NoResume, Unsupported};
    error.is_client_bug() || matches!(error, Error::Backend(Unsupported { .. } | NoResume))
}

impl Jit {
    /// Compiles and installs code for `entrance`, and gives its address.
    pub(crate) fn compile(
        &self,
        vm: &mut Vm,
        prototype: Prototype,
        entrance: Entrance,
    ) -> Option<usize> {
        self.adopt(vm);
        self.make_room(vm);
        let unit = Units::of(&prototype).unit(&self.runtime, entrance);
        let attempt = unit.attempt()?;
        let serial = self.attempts.replace(self.attempts.get() + 1);
        let _span = tracing::debug_span!(
            "compile",
            function = report::name_of_entrance(prototype, entrance),
            serial
        )
        .entered();
        let built = match crate::tiering::obstacle(prototype, entrance) {
            None => self
                .build(vm, prototype, entrance, &attempt, unit.attempts_left() == 0)
                .map_err(|error| {
                    if is_fault(&error) {
                        debug_assert!(false, "{error}");
                        self.faults.update(|count| count + 1);
                    }
                    tracing::warn!(%error);
                    error.name()
                }),
            Some(reason) => Err(reason),
        };
        let Built {
            compiled,
            constants,
            description,
        } = match built {
            Ok(built) => built,
            Err(reason) => {
                attempt.fail(reason);
                unit.give_up();
                return None;
            }
        };
        vm.drain_events();
        vm.heap.note_external_bytes(compiled.bytes().len());
        let values = constants.values.clone();
        let (default_entry, cooling_off) = (
            self.stubs.interpret.address(),
            self.cooling_off(unit.attempts()),
        );
        let payload = Payload {
            constants,
            entrance,
            serial,
            default_entry,
            cooling_off,
        };
        let code = attempt
            .install(compiled, payload, |object| {
                [values[object.0 as usize].bits(), 0]
            })
            .ok()?;
        if let Some((audience, description)) = self.audience.as_ref().zip(description) {
            audience.listener.compiled(description, code.code());
        }
        Some(code.code().address())
    }

    /// Empties the nursery, so that every object has its final address, and frees unused code.
    fn make_room(&self, vm: &mut Vm) {
        vm.collect_without_finalizing(Collection::Minor);
        vm.drain_events();
        if self.runtime.is_worth_freeing() {
            // SAFETY: the interpreter is running, so all compiled code is in calls that may collect.
            // Those may change any entry, so each is loaded again afterwards.
            unsafe {
                let frames = self.runtime.stacks().all_frames(Jit::state(vm));
                self.runtime.free_retired(frames);
            }
        }
    }

    fn build(
        &self,
        vm: &mut Vm,
        prototype: Prototype,
        entrance: Entrance,
        attempt: &Attempt<Payload>,
        is_final: bool,
    ) -> Result<Built, Error> {
        let mut cx = Compilation::new(vm, attempt, is_final);
        let (function, resume) = match entrance {
            Entrance::Call => (translate::function(&mut cx, prototype), &self.stubs.resume),
            Entrance::Loop(header) => (
                translate::loop_entry(&mut cx, prototype, header),
                &self.stubs.leave_loop,
            ),
        };
        let mut compiler = self.compiler.borrow_mut();
        // A compilation that failed may have left some behind.
        compiler.optimizer_mut().take_remarks();
        let recorder = self.audience.as_ref().map(|it| &it.recorder);
        recorder.inspect(|it| it.start(&function));
        let prepared = compiler.prepare(function, Some(&mut cx))?;
        recorder.inspect(|it| it.record("expand calls", prepared.function()));
        let forcing = if self.forced_exits.is_some() {
            Forcing::Countdown
        } else {
            Forcing::Never
        };
        let model = Model {
            constants: &cx.constants,
            default_entry: self.stubs.interpret.address(),
        };
        let compiled = compiler.compile(
            prepared,
            &model,
            &backend::Options::default()
                .with_resume(resume.address())
                .with_forcing(forcing),
        )?;
        let description = self.audience.as_ref().map(|audience| {
            let optimizer = compiler.optimizer_mut();
            audience.describe(prototype, entrance, optimizer, |id| {
                cx.constants.prototype(id)
            })
        });
        Ok(Built {
            compiled,
            constants: cx.constants,
            description,
        })
    }
}
