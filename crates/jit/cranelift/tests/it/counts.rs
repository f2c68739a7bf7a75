//! Functions with more values in one place than Cranelift counts.

use crate::model::Model;
use scuttle_cranelift::{Backend, CodeSpace, ObjectModel, Options, StackState, Width};
use scuttle_ir::Type;

const MANY: usize = 70_000;

/// `form` for each number below `count`, with the number for `#`.
pub fn list(count: usize, form: &str, separator: &str) -> String {
    let items = (0..count).map(|at| form.replace('#', &at.to_string()));
    items.collect::<Vec<_>>().join(separator)
}

fn refusal(width: Width, text: &str) -> String {
    let (function, options) = (text.parse().unwrap(), Options::default());
    let outcome = Backend::new()
        .unwrap()
        .compile(&function, &Model(width), &options);
    outcome.map(drop).unwrap_err().to_string()
}

#[test]
fn too_many_parameters_or_results_are_refused() {
    let [types, zeros, names] = ["i64", "0", "v#: i64"].map(|form| list(MANY, form, ", "));
    let with_body = |body| format!("function f {{\nb(p: ptr):\n{body}\n}}");
    for text in [
        format!("function f -> {types} {{\nb:\nreturn {zeros}\n}}"),
        with_body(format!("{names} = call p\nreturn")),
        with_body(format!("{names} = call[native] p\nreturn")),
    ] {
        let message = refusal(Width::OneWord, &text);
        assert_eq!(message, "70000 results are more than the limit of 4000");
    }
    for text in [
        format!("function f {{\nb({names}):\nreturn\n}}"),
        with_body(format!("call p, {zeros}\nreturn")),
        with_body(format!("call[native] p, {zeros}\nreturn")),
        with_body(format!("tail_call p, {zeros}")),
    ] {
        let message = refusal(Width::OneWord, &text);
        assert_eq!(message, "70000 parameters are more than the limit of 4000");
    }
}

#[test]
fn entries_and_callbacks_have_the_same_limit() {
    let (mut backend, space) = (Backend::new().unwrap(), CodeSpace::new());
    let (abi, many) = (Model(Width::TwoWords).abi(), [Type::Tagged; 2001]);
    for (params, results) in [(&many[..], &[][..]), (&[], &many)] {
        let entry = backend.entry(&space, abi, params, results).map(drop);
        let callback = backend.callback(&space, abi, 8, params, results).map(drop);
        for refused in [entry, callback] {
            assert!(refused.unwrap_err().to_string().starts_with("4002 "));
        }
    }
}

/// Words between vectors leave the most padding on the stack.
#[test]
fn the_most_parameters_and_results_work() {
    let [types, params, names] =
        ["i64, f64x2", "n#: i64, v#: f64x2", "n#, v#"].map(|form| list(2000, form, ", "));
    let (mut backend, space) = (Backend::new().unwrap(), CodeSpace::new());
    let model = Model(Width::OneWord);
    let mut install = |body: String| {
        let text = format!("function f -> {types} {{\nb({params}):\n{body}\n}}");
        let compiled = backend.compile(&text.parse().unwrap(), &model, &Options::default());
        space
            .install(compiled.unwrap(), |_| unreachable!())
            .unwrap()
    };
    let callee = install(format!("return {names}"));
    let caller = install(format!("tail_call ptr({:#x}), {names}", callee.address()));
    let types = [Type::I64, Type::F64x2].repeat(2000);
    let entry = backend.entry(&space, model.abi(), &types, &types).unwrap();

    // The model's context has a stack limit before its state.
    #[derive(Default)]
    #[repr(C)]
    struct Context(usize, StackState);
    let (mut context, args, mut results) = (Context::default(), Vec::from_iter(0..6000), [0; 6000]);
    // SAFETY: the entry has the signature of both functions, which touch no memory.
    unsafe {
        entry.call(
            (&raw mut context).cast(),
            caller.address(),
            &args,
            &mut results,
        )
    };
    assert_eq!(args, results);
}
