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
