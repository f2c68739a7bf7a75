//! Runs the scripts in `tests/lua` with a few native functions, and checks feedback.

mod feedback;
mod prelude;

use scuttle_lua_vm::Config;

fn run_script(name: &str) {
    let path = format!("{}/tests/lua/{name}.lua", env!("CARGO_MANIFEST_DIR"));
    let text = std::fs::read_to_string(path).unwrap();
    for stress in [None, Some(1)] {
        let mut config = Config::default();
        config.heap.stress = stress;
        prelude::run(&mut prelude::machine(config), &text);
    }
}

macro_rules! scripts {
    ($($name:ident)*) => {
        $(#[test]
        fn $name() {
            run_script(stringify!($name));
        })*
    };
}

scripts!(expressions control calls metamethods caches errors closing coroutines collection);
