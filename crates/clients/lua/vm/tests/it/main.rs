//! Runs the scripts in `tests/lua` with a few native functions, and checks feedback.

mod bridge;
mod feedback;
mod natives;
mod prelude;

use scuttle_lua_vm::Config;

fn run_script(name: &str) {
    let path = format!("{}/tests/lua/{name}.lua", env!("CARGO_MANIFEST_DIR"));
    let text = std::fs::read_to_string(path).unwrap();
    let mut stressed = Config::default();
    stressed.heap.stress = Some(1);
    let with = |compiler| Config {
        compiler: Some(std::rc::Rc::new(compiler)),
        ..Config::default()
    };
    let compiled = [bridge::Pretender::Deoptimizes, bridge::Pretender::CallsBack].map(with);
    for config in [Config::default(), stressed].into_iter().chain(compiled) {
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

#[test]
fn a_small_chunk_that_is_loaded_again_shares_only_its_bytecode() {
    let mut vm = prelude::machine(Config::default());
    let mut load = |text: &str, name: &str| {
        let env = vm.heap.new_table().value();
        let function = vm.load(text.as_bytes(), name.as_bytes(), env).unwrap();
        scuttle_lua_vm::Prototype::of(function.as_closure().unwrap())
    };
    let (first, again) = (load("return a", "=rule"), load("return a", "=rule"));
    assert!(first != again && std::ptr::eq(first.function(), again.function()));
    assert_eq!(load("return a", "=other").source().name(), b"=other");
    for text in (0..500).map(|number| format!("return {number}")) {
        assert_eq!(*load(&text, "=rule").function().text, *text.as_bytes());
    }
}
