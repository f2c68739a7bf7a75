//! Source text in, bytecode or a message out. What the bytecode computes is tested by running it,
//! in the crates above this one.

use scuttle_lua_syntax::{
    Constant, Function, NameKind, Op, compile, compile_metered, skip_file_prefix,
};

fn listing(source: &str) -> String {
    compile(source.as_bytes()).unwrap().to_string()
}

fn error(source: &str) -> String {
    compile(source.as_bytes()).unwrap_err().to_string()
}

fn literal(text: &str) -> Constant {
    compile(format!("return {text}").as_bytes())
        .unwrap()
        .constants[0]
        .clone()
}

/// Checks the promises that the documentation of the bytecode makes.
fn check_invariants(function: &Function) {
    let code = &function.code;
    assert_eq!(function.spans.len(), code.len());
    let mut spans = function.spans.iter();
    assert!(spans.all(|it| it.start <= it.end && it.end as usize <= function.text.len()));
    // For each op, the registers that are written on every path to it.
    let mut written: Vec<Option<Vec<bool>>> = vec![None; code.len()];
    written[0] = Some(
        (0..function.frame_size)
            .map(|reg| reg < function.params)
            .collect(),
    );
    let mut work = vec![0];
    while let Some(pc) = work.pop() {
        let mut state = written[pc].clone().unwrap();
        state[usize::from(function.live_registers[pc])..].fill(false);
        code[pc].for_each_read(function, |reg| {
            assert!(state[reg.index()], "{pc}\n{function}")
        });
        code[pc].for_each_write(|reg| state[reg.index()] = true);
        if let Some(target) = code[pc].target().map(|target| target.pc()) {
            assert!(!code[target].takes_open_list());
            assert!(target > pc || matches!(code[target], Op::Loop { last } if last.pc() >= pc));
        }
        for next in code[pc].successors(pc) {
            let before = written[next].as_ref().unwrap_or(&state);
            let merged = Some(before.iter().zip(&state).map(|(a, b)| a & b).collect());
            if written[next] != merged {
                written[next] = merged;
                work.push(next);
            }
        }
    }
    function
        .children
        .iter()
        .for_each(|child| check_invariants(child));
}

fn sample_programs() -> Vec<Vec<u8>> {
    let root = std::path::Path::new(env!("CARGO_MANIFEST_DIR")).join("../../../..");
    let folders = ["tests/lua/deopt-cases", "benches/workloads"];
    let entries = folders
        .iter()
        .flat_map(|folder| root.join(folder).read_dir().unwrap());
    let mut paths: Vec<_> = entries.map(|entry| entry.unwrap().path()).collect();
    paths.retain(|path| path.extension().is_some_and(|extension| extension == "lua"));
    paths.sort();
    paths
        .iter()
        .map(|path| std::fs::read(path).unwrap())
        .collect()
}

#[test]
fn only_assigned_captures_get_cells() {
    let source = "local a, b = 1, 2 local function f() b = a return f end";
    let expected = "function at line 0
   0 LoadConst { dst: r0, value: k0 }
   1 LoadConst { dst: r1, value: k1 }
   2 NewCell { reg: r1 }
   3 Closure { dst: r2, child: 0 }
   4 Return { first: r3, values: 0, close: false }
function at line 1
   0 GetCapture { dst: r0, capture: 0 }
   1 SetCaptureCell { capture: 1, src: r0 }
   2 LoadSelf { dst: r0 }
   3 Return { first: r0, values: 1, close: false }
   4 Return { first: r0, values: 0, close: false }
";
    assert_eq!(listing(source), expected);
}

#[test]
fn backward_goto_makes_a_loop() {
    let expected = "function at line 0
   0 Vararg { dst: r0, results: Exactly(1) }
   1 Loop { last: @3 }
   2 ArithConst { op: Sub, dst: r0, lhs: r0, rhs: k0 }
   3 ConstCompare { condition: Lt, lhs: k1, rhs: r0, target: @1 }
   4 Return { first: r1, values: 0, close: false }
";
    assert_eq!(
        listing("local n = ... ::top:: n = n - 1 if n > 0 then goto top end"),
        expected
    );
}

#[test]
fn numerals_are_exact() {
    assert_eq!(literal("0xffffffffffffffffff"), Constant::Int(-1));
    assert_eq!(
        literal("9223372036854775808"),
        Constant::Float(9223372036854775808.0)
    );
    assert_eq!(literal("0x.8p1"), Constant::Float(1.0));
    assert_eq!(literal("0x1p-1074"), Constant::Float(5e-324));
    assert_eq!(literal("0x1p-1075"), Constant::Float(0.0));
    assert_eq!(
        literal("0x1.fffffffffffff8p1023"),
        Constant::Float(f64::INFINITY)
    );
    assert_eq!(
        literal("0x1.00000000000008000001p0"),
        Constant::Float(1.0 + f64::EPSILON)
    );
}

#[test]
fn escapes_and_line_breaks_in_strings() {
    let string = |bytes: &[u8]| Constant::String(bytes.into());
    assert_eq!(
        literal("'\\x41\\65\\z \n \\u{20AC}'"),
        string("AA€".as_bytes())
    );
    assert_eq!(
        literal("'\\u{7FFFFFFF}'"),
        string(b"\xFD\xBF\xBF\xBF\xBF\xBF")
    );
    assert_eq!(literal("[==[\r\na\r\n]]b]==]"), string(b"a\n]]b"));
}

#[test]
fn errors_name_the_cause_and_the_place() {
    for (source, message) in [
        ("x = = 1", "1: unexpected symbol near '='"),
        (
            "if x then\r\n\r\n",
            "3: 'end' expected (to close 'if' at line 1) near <eof>",
        ),
        ("x = 'a\\q'", "1: invalid escape sequence near ''a\\q'"),
        ("x = 3x", "1: malformed number near '3x'"),
        ("x = \u{1}", "1: unexpected symbol near '<\\1>'"),
        (
            "local x <const> = 1; x = 2",
            "1: attempt to assign to const variable 'x'",
        ),
        (
            "goto a; local x; ::a:: x = 1",
            "1: <goto a> at line 1 jumps into the scope of local 'x'",
        ),
        (
            "do ::a:: end goto a",
            "1: no visible label 'a' for <goto> at line 1",
        ),
    ] {
        assert_eq!(error(source), message);
    }
}

#[test]
fn limits_are_errors() {
    for opening in ["(", "{", "- ", "a..", "function() return "] {
        assert!(
            error(&format!("x = {}", opening.repeat(10_000))).contains("too many nested levels")
        );
    }
    assert!(error(&"local a ".repeat(201)).contains("too many local variables (limit is 200)"));
    assert!(error(&format!("f({}1)", "1,".repeat(300))).contains("too many registers"));
}

#[test]
fn chains_that_lean_left_have_no_limit() {
    for link in [" + a", ".b", "()", ":m()", " and a", " or a and b", " == a"] {
        let function = compile(format!("x = a{}", link.repeat(20_000)).as_bytes()).unwrap();
        assert!(function.code.len() > 20_000);
    }
}

#[test]
fn file_prefixes_keep_line_numbers() {
    let source = skip_file_prefix(b"\xEF\xBB\xBF#!/usr/bin/env lua\r\n-- \xFF\r\nx = = 1");
    assert_eq!(compile(source).unwrap_err().line, 3);
}

#[test]
fn operands_have_names() {
    let function = compile(b"local t = ... return t.x + y").unwrap();
    let pc = function
        .code
        .iter()
        .position(|op| matches!(op, Op::Arith { .. }))
        .unwrap();
    let name = |operand| {
        function
            .operand_name(pc, operand)
            .map(|n| (n.kind, n.name.to_vec()))
    };
    assert_eq!(name(0), Some((NameKind::Field, b"x".to_vec())));
    assert_eq!(name(1), Some((NameKind::Global, b"y".to_vec())));
}

#[test]
fn programs_and_their_mutations_give_sound_code_or_an_error() {
    let mut random = fastrand::Rng::with_seed(1);
    for program in sample_programs() {
        check_invariants(&compile(&program).unwrap());
        for _ in 0..20 {
            let mut mutant = program.clone();
            let start = random.usize(..mutant.len() - 12);
            mutant.drain(start..start + random.usize(1..12));
            if let Ok(function) = compile(&mutant) {
                check_invariants(&function);
            }
        }
    }
}

#[test]
fn each_op_knows_the_text_that_it_is_for() {
    let source = "local n = 0\r\n\tfunction a.b:c(x) n = x end\nreturn (1 + 2) * f{ n }.y, -n";
    let main = compile(source.as_bytes()).unwrap();
    let text_of = |name: &str| {
        let is_named = |op: &Op| format!("{op:?}").starts_with(&format!("{name} "));
        let span = main.spans[main.code.iter().position(is_named).expect(name)];
        &source[span.start as usize..span.end as usize]
    };
    assert_eq!(text_of("NewCell"), "n");
    assert_eq!(text_of("Closure"), "function a.b:c(x) n = x end");
    assert_eq!(text_of("NewTable"), "{ n }");
    assert_eq!(text_of("Call"), "f{ n }");
    assert_eq!(text_of("ConstArith"), "(1 + 2) * f{ n }.y");
    assert_eq!(text_of("Unary"), "-n");
    assert_eq!(text_of("Return"), "return");
    assert_eq!(main.children[0].name.as_deref(), Some(&b"a.b:c"[..]));
}

#[test]
fn compiling_asks_for_its_memory_and_stops_when_refused() {
    let source = "x = f(1) ".repeat(20_000);
    let most = std::cell::Cell::new(0);
    let function = compile_metered(source.as_bytes(), &|bytes| {
        most.set(bytes);
        true
    });
    let most = most.get();
    assert!(
        (function.unwrap().bytes()..60 * source.len()).contains(&most),
        "{most}"
    );
    // The first is refused at once, the second while parsing, and the last while generating code.
    for limit in [0, most / 4, most - 1] {
        let error = compile_metered(source.as_bytes(), &|bytes| bytes <= limit).unwrap_err();
        assert_eq!(error.message, b"not enough memory");
    }
}
