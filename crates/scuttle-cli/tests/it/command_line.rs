use std::io::Read;
use std::path::Path;

use crate::{Run, lua, run};

#[test]
fn chunks_run_before_the_script_which_gets_the_remaining_arguments() {
    let mut command = lua(&["-e", "x = 1", "-e", "x = x + 1", "-", "a", "--no-jit", "-e"]);
    Run::of(&mut command, b"print(x, arg[0], arg[-1], #arg, ...)")
        .prints("2\t-\tx = x + 1\t3\ta\t--no-jit\t-e\n");
}

#[test]
fn a_file_saved_in_an_odd_way_runs_like_a_clean_one() {
    let source =
        b"\xEF\xBB\xBF#!/usr/bin/env lua\r\n-- \xFF\xFE\r\n\tprint(debug.getinfo(1).currentline)";
    Run::of(&mut lua(&[]), source).prints("3\n");
}

#[test]
fn the_environment_sets_the_path_and_a_first_chunk() {
    let mut command = lua(&[
        "-e",
        "print(first, package.path:match('^mine;/.*;last$') ~= nil)",
    ]);
    Run::of(
        command
            .env("LUA_PATH", "mine;;last")
            .env("LUA_INIT", "first = 1"),
        b"",
    )
    .prints("1\ttrue\n");
}

#[test]
fn an_error_is_reported_with_its_place() {
    run(&["-e", "\nerror('boom')"])
        .fails_with("scuttle: (command line):2: boom\nstack traceback:\n");
    run(&["-e", "error({})"]).fails_with("(error object is a table value)");
    run(&["-e", "x ="]).fails_with("(command line):1: unexpected symbol near <eof>");
}

#[test]
fn exit_passes_every_handler_and_closes_the_state_on_request() {
    let chunk = |close| {
        format!(
            "g = setmetatable({{}}, {{__gc = function() io.write('gc') end}}) pcall(coroutine.wrap(os.exit), 7, {close})"
        )
    };
    for (close, output) in [(false, ""), (true, "gc")] {
        let run = run(&["-e", &chunk(close)]);
        assert_eq!((run.status, &*run.stdout), (Some(7), output));
    }
}

#[test]
fn bad_paths_and_options_are_named() {
    run(&["no-such.lua"]).fails_with("cannot open no-such.lua: No such file or directory");
    run(&["."]).fails_with("cannot read .: Is a directory");
    run(&["--disable", "bogus", "-e", ""]).fails_with("code-sink");
    run(&["--stress", "bogus", "-e", ""]).fails_with("compile, deopt, gc");
    run(&["--max-heap", "lots", "-e", ""]).fails_with("expected a size");
    let run = run(&["--stats", "no-such/stats.json", "-e", "print('ran')"]);
    run.fails_with("cannot write statistics to no-such/stats.json");
    assert_eq!(run.stdout, "");
}

#[test]
fn what_is_left_out_says_so() {
    for chunk in [
        "string.dump(print)",
        "assert(load('\\27Lua'))",
        "debug.sethook(print, 'l')",
        "debug.getlocal(1, 1)",
        "debug.getupvalue(print, 1)",
        "assert(package.loadlib('a', 'b'))",
    ] {
        run(&["-e", chunk]).fails_with("not supported");
    }
}

#[test]
fn statistics_are_written_even_after_an_error() {
    let path = Path::new(env!("CARGO_TARGET_TMPDIR")).join("stats.json");
    let chunk = "local t = {} for i = 1, 1000 do t[i] = {} end collectgarbage() error('late')";
    run(&["--no-jit", "--stats", path.to_str().unwrap(), "-e", chunk]).fails_with("late");
    let stats: serde_json::Value = serde_json::from_slice(&std::fs::read(path).unwrap()).unwrap();
    let bytes = |name: &str| stats[name].as_u64().unwrap();
    assert!(bytes("allocated_bytes") > bytes("copied_bytes") && bytes("copied_bytes") >= 32_000);
}

#[test]
fn a_closed_pipe_ends_the_run_quietly() {
    for chunk in [
        "while true do pcall(print, 1) end",
        "while true do io.write('1') end",
    ] {
        let mut child = lua(&["-e", chunk]).spawn().unwrap();
        child.stdout.take().unwrap().read_exact(&mut [0]).unwrap();
        let run = Run::from(child.wait_with_output().unwrap());
        assert_eq!((run.status, &*run.stderr), (Some(1), ""));
    }
}

#[test]
#[cfg(target_os = "linux")]
fn lost_output_is_an_error() {
    let full = std::fs::File::options()
        .write(true)
        .open("/dev/full")
        .unwrap();
    Run::of(lua(&["-e", "print(1)"]).stdout(full), b"")
        .fails_with("cannot write to standard output");
}

#[test]
fn running_out_of_heap_is_an_error_that_a_program_survives() {
    let hogs = [
        "local list while true do list = {list} end",
        "local t = {} for i = 1, math.huge do t[i] = i end",
        "local t = {} for i = 1, math.huge do t['k' .. i] = i end",
        "local t = {} while true do t[#t + 1] = coroutine.create(print) end",
        "local s = 'x' while true do s = s .. s end",
        "return ('x'):rep(1e9)",
        "return (('x'):rep(1e5):gsub('.', ('y'):rep(1e5)))",
    ];
    for hog in hogs {
        let chunk = format!("print(pcall(function() {hog} end)) print(#('x'):rep(1e6))");
        run(&["--max-heap", "8M", "-e", &chunk]).prints("false\tnot enough memory\n1000000\n");
    }
}
