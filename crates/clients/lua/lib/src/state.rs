//! What the library keeps for each virtual machine.

use scuttle_lua_heap::{Str, Table, Value};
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
    registry: Root,
    /// The registry's keys for the default files.
    pub input_key: Str,
    pub output_key: Str,
    /// The first failure to write standard output.
    pub output_error: Option<std::io::Error>,
    /// Whether `os.exit` was asked to close the state.
    pub close_on_exit: bool,
}

impl State {
    pub fn install(vm: &mut Vm) {
        let registry = vm
            .heap
            .new_list(&[vm.main_coroutine().value(), vm.globals().value()])
            .expect("a small table can be made");
        let [input_key, output_key] = ["_IO_input", "_IO_output"].map(|key| vm.heap.string(key));
        // Strings do not move, so they need only stay alive.
        vm.new_root(input_key.value());
        vm.new_root(output_key.value());
        let state = State {
            random: Generator::new(crate::random::arbitrary_seed()),
            patterns: PatternCache::default(),
            warnings: Warnings::default(),
            collector: CollectorSettings::default(),
            file_metatable: vm.new_root(Value::NIL),
            registry: vm.new_root(registry.value()),
            input_key,
            output_key,
            output_error: None,
            close_on_exit: false,
        };
        vm.library_state = Some(Box::new(state));
    }

    /// The table that `debug.getregistry` returns.
    #[inline]
    pub fn registry(vm: &mut Vm) -> Table {
        let root = State::of(vm).registry;
        vm.root(root).as_table().expect("it was made a table")
    }

    #[inline]
    pub fn of(vm: &mut Vm) -> &mut State {
        vm.library_state
            .as_mut()
            .and_then(|state| state.downcast_mut())
            .expect("the library is open")
    }
}
