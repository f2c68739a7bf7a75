//! Code memory, and what cannot be compiled.

use crate::model::Model;
use scuttle_cranelift::{
    Abi, Backend, Code, CodeSpace, Compiled, Emitter, Error, Layout, ObjectModel, Options, Width,
    Word,
};
use scuttle_ir::{Function, Shape, Space};

fn compile(backend: &mut Backend, text: &str) -> Result<Compiled, Error> {
    let function: Function = text.parse().unwrap();
    backend.compile(&function, &Model(Width::OneWord), &Options::default())
}

fn install(backend: &mut Backend, space: &CodeSpace, stores: usize) -> Code {
    let body = "store_raw[i64 4096] p, 1\n".repeat(stores);
    let compiled = compile(
        backend,
        &format!("function f {{\nb(p: ptr):\n{body}return\n}}"),
    );
    space
        .install(compiled.unwrap(), |_| unreachable!())
        .unwrap()
}

#[test]
fn freed_code_is_reused_and_no_longer_found() {
    let (mut backend, space) = (Backend::new().unwrap(), CodeSpace::new());
    let mut random = fastrand::Rng::with_seed(1);
    let mut codes: Vec<Code> = (0..20).map(|_| install(&mut backend, &space, 1)).collect();
    let mapped = space.mapped_bytes();
    let mut total = 0;
    while total < 2 * mapped {
        let code = install(&mut backend, &space, random.usize(..200));
        total += code.bytes().len();
        let old = std::mem::replace(&mut codes[random.usize(..20)], code).address();
        assert!(space.code_at(old).is_none());
    }
    assert_eq!(space.mapped_bytes(), mapped);
    for code in &codes {
        let last = code.address() + code.bytes().len() - 1;
        assert_eq!(space.code_at(last).map(|found| found.id()), Some(code.id()));
    }
}

#[test]
fn reserved_addresses_are_never_given_to_other_code() {
    let mut backend = Backend::new().unwrap();
    let mut addresses = Vec::new();
    for _ in 0..3 {
        let space = CodeSpace::new();
        for _ in 0..3 {
            let code = install(&mut backend, &space, 1);
            code.reserve_addresses();
            let address = code.address();
            assert!(!addresses.contains(&address));
            addresses.push(address);
            drop(code);
            assert!(space.code_at(address).is_none());
        }
    }
}

/// On Apple silicon it is each thread that has the right to write, or lacks it.
#[test]
#[cfg(any(target_os = "linux", windows))]
fn code_is_not_writable() {
    let code = install(&mut Backend::new().unwrap(), &CodeSpace::new(), 1);
    let pages = region::query(code.bytes().as_ptr()).unwrap();
    assert_eq!(pages.protection(), region::Protection::READ_EXECUTE);
}

#[test]
fn what_cannot_be_lowered_is_an_error() {
    let mut backend = Backend::new().unwrap();
    let mut refusal = |body: &str| {
        let text = format!(
            "function f {{\nb(x: tagged, p: ptr):\nframe s = @0:0 retry []\n{body}\nreturn\n}}"
        );
        compile(&mut backend, &text).unwrap_err().to_string()
    };
    assert_eq!(
        refusal("invoke x exit s"),
        "i0 cannot be lowered: an invoke must be expanded first"
    );
    assert_eq!(
        refusal("client[unknown]"),
        "i0 cannot be lowered: the object model does not know this operation"
    );
    assert_eq!(
        refusal("poll exit s"),
        "the function has exits but no resume address"
    );
}

/// It has a header, and says nothing else.
struct Terse;

impl ObjectModel for Terse {
    fn abi(&self) -> Abi {
        Abi::new(Width::OneWord, 0, crate::vm::deoptimize)
    }

    fn layout(&self, _: Shape, _: bool) -> Layout {
        Layout::header(1)
    }

    fn allocate(&self, e: &mut Emitter<'_>, _: Space, _: Word) -> Word {
        e.context()
    }
}

fn compile_tersely(body: &str) -> Result<Compiled, Error> {
    let text = format!("function f {{\nb:\nframe s = @0:0 retry []\n{body}\nreturn\n}}");
    Backend::new()?.compile(&text.parse().unwrap(), &Terse, &Options::default())
}

#[test]
fn a_poll_is_refused_without_a_stack_limit() {
    assert_eq!(
        compile_tersely("poll exit s").unwrap_err().to_string(),
        "i0 cannot be lowered: a poll needs `Abi::with_stack_limit`"
    );
}

#[test]
#[should_panic(expected = "needs `ObjectModel::initialize`")]
fn a_header_is_never_left_unwritten() {
    compile_tersely("o = alloc[1]").unwrap();
}

#[test]
fn compiling_can_happen_on_another_thread() {
    let mut backend = Backend::new().unwrap();
    let worker = std::thread::spawn(move || compile(&mut backend, "function f {\nb:\nreturn\n}"));
    let compiled = worker.join().unwrap().unwrap();
    let bytes = compiled.bytes().to_vec();
    assert_eq!(
        CodeSpace::new()
            .install(compiled, |_| unreachable!())
            .unwrap()
            .bytes(),
        bytes
    );
}
