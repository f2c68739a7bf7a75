//! What the library keeps for each virtual machine.

use scuttle_lua_heap::Value;
use scuttle_lua_vm::{Root, Vm};

use crate::base::{CollectorSettings, Warnings};
use crate::pattern::PatternCache;
use crate::random::Generator;

pub(crate) struct State {
    pub random: Generator,
    pub patterns: PatternCache,
    pub warnings: Warnings,
    pub collector: CollectorSettings,
    pub file_metatable: Root,
    pub default_input: Root,
    pub default_output: Root,
    /// The first failure to write standard output.
    pub output_error: Option<std::io::Error>,
    /// Whether `os.exit` was asked to close the state.
    pub close_on_exit: bool,
}

impl State {
    pub fn install(vm: &mut Vm) {
        let state = State {
            random: Generator::new(crate::random::arbitrary_seed()),
            patterns: PatternCache::default(),
            warnings: Warnings::default(),
            collector: CollectorSettings::default(),
            file_metatable: vm.new_root(Value::NIL),
            default_input: vm.new_root(Value::NIL),
            default_output: vm.new_root(Value::NIL),
            output_error: None,
            close_on_exit: false,
        };
        vm.library_state = Some(Box::new(state));
    }

    #[inline]
    pub fn of(vm: &mut Vm) -> &mut State {
        vm.library_state
            .as_mut()
            .and_then(|state| state.downcast_mut())
            .expect("the library is open")
    }
}
