//! What coroutines cost, by the counts of `--stats`.

use scuttle_tests::{Mode, Run, Scuttle};

/// Runs `source` interpreted and compiled. Both must print `expected`.
fn runs(source: &str, expected: &str) -> [Run; 2] {
    let scuttle = Scuttle(env!("CARGO_BIN_EXE_scuttle").into());
    [Mode::Interpreted, Mode::Foreground].map(|mode| {
        let run = scuttle.run_source(mode, source).unwrap();
        assert!(run.succeeded(), "{:?} {}", run.status, run.stderr);
        assert_eq!(run.stdout, expected);
        run
    })
}

#[test]
fn thousands_of_coroutines_that_do_little_keep_few_stacks() {
    let source = "
        local function wait(n) return (coroutine.yield(n)) end
        local function task() for i = 1, 4 do pcall(wait, i) end Done = (Done or 0) + 1 end
        for _ = 1, 20 do
          local tasks = {}
          for i = 1, 3000 do tasks[i] = coroutine.wrap(task) end
          for _ = 1, 5 do for i = 1, #tasks do tasks[i]() end end
        end
        print(Done)";
    let [interpreted, compiled] = runs(source, "60000\n");
    assert_eq!(interpreted.count("coroutine_stacks"), 1);
    assert!(compiled.count("compilations") > 0);
    assert!(compiled.count("coroutine_stacks") < 200);
    assert!(compiled.count("allocated_bytes") < interpreted.count("allocated_bytes") * 5 / 4);
}

#[test]
fn coroutines_that_do_much_get_stacks_and_pass_them_on() {
    let source = "
        local function task()
          for i = 1, 20000 do if i % 10000 == 0 then coroutine.yield() end end
          Done = (Done or 0) + 1
        end
        for _ = 1, 4 do
          local tasks = {}
          for i = 1, 700 do tasks[i] = coroutine.wrap(task) end
          for _ = 1, 3 do for i = 1, #tasks do tasks[i]() end end
        end
        print(Done)";
    let [_, compiled] = runs(source, "2800\n");
    assert!((600..=702).contains(&compiled.count("coroutine_stacks")));
}

#[test]
fn coroutines_that_end_before_they_have_paid_for_a_stack_seldom_get_one() {
    let source = "
        local function task()
          for i = 1, 1500 do if i % 300 == 0 then coroutine.yield() end end
          Done = (Done or 0) + 1
        end
        local tasks = {}
        for i = 1, 3000 do tasks[i] = coroutine.wrap(task) end
        for _ = 1, 6 do for i = 1, #tasks do tasks[i]() end end
        print(Done)";
    let [_, compiled] = runs(source, "3000\n");
    assert!(compiled.count("coroutine_stacks") < 250);
}

#[test]
fn a_coroutine_that_ends_leaves_little_garbage() {
    let source = "
        local sum = 0
        local function pair() coroutine.yield(1) coroutine.yield(2) end
        for _ = 1, 100000 do for n in coroutine.wrap(pair) do sum = sum + n end end
        print(sum)";
    for run in runs(source, "300000\n") {
        assert_eq!(run.count("coroutine_stacks"), 1);
        assert!(run.count("allocated_bytes") < 100_000 * 300);
        assert!(run.count("full_collections") < 20);
    }
}

#[test]
fn abandoned_generators_bring_no_more_collections_when_compiled() {
    let source = "
        local sum = 0
        local function count() for i = 1, math.huge do coroutine.yield(i) end end
        for _ = 1, 50000 do
          for n in coroutine.wrap(count) do sum = sum + n if n == 4 then break end end
        end
        print(sum)";
    let [interpreted, compiled] = runs(source, "500000\n");
    assert!(compiled.count("coroutine_stacks") < 200);
    assert!(compiled.count("full_collections") < interpreted.count("full_collections") * 3 / 2);
}

#[test]
fn killing_closing_and_inspecting_coroutines_decodes_each_call_once() {
    let source = "
        local function descend(depth, last)
          if depth == 0 then last('stop') return 0 end
          return 1 + descend(depth - 1, last)
        end
        local sum = 0
        for i = 1, 20000 do
          local co = coroutine.create(descend)
          coroutine.resume(co, 10, i % 2 == 0 and error or coroutine.yield)
          sum = sum + select(2, debug.getlocal(co, 8, 1))
          coroutine.close(co)
        end
        print(sum)";
    let [_, compiled] = runs(source, "140000\n");
    assert!((1..100).contains(&compiled.count("decoded_calls")));
}

#[test]
fn a_dead_coroutine_builds_no_removed_object_until_it_is_asked() {
    let source = "
        local function task(n)
          local point = { x = n }
          if n % 2 == 0 then error('stop') end
          return point.x
        end
        local failures = 0
        for i = 1, 50000 do
          if not coroutine.resume(coroutine.create(task), i) then failures = failures + 1 end
        end
        print(failures)";
    let [_, compiled] = runs(source, "25000\n");
    assert!(compiled.count("compilations") > 0);
    assert!(compiled.count("rematerialized_objects") < 100);
}

#[test]
fn a_coroutine_that_runs_out_of_memory_in_compiled_code_keeps_its_frames() {
    let program = "
        local co = coroutine.create(function()
          local count = 0
          for i = 1, 1000000 do
            count = count + 1
            local text = ('x'):rep(i // 200000 * 100000000 + 1)
          end
        end)
        print(coroutine.resume(co))
        print(debug.getinfo(co, 0, 'n').name, debug.getinfo(co, 1, 'l').currentline)
        print(debug.getlocal(co, 1, 1))";
    crate::run(&["--foreground", "--max-heap", "16M", "-e", program])
        .prints("false\tnot enough memory\nrep\t6\ncount\t200000\n");
}
