//! The options that show what the optimizer did.

use std::path::Path;

use crate::{Run, lua, run};

/// Its point is removed, and is rebuilt when the factor turns into a float.
const PROGRAM: &str = "\
local function point(x) return {x = x} end
local function scale(p, factors, i) return p.x * factors[i] end
local sum, factors = 0, {}
for i = 1, 20000 do factors[i] = 2 end factors[19999] = 0.5
for i = 1, 20000 do
  local p = point(i)
  sum = sum + scale(p, factors, i) + p.x
end
print(sum)";

/// What `option` writes to its file, when `rest` follows it.
fn written_by(option: &str, rest: &[&str]) -> String {
    let path = Path::new(env!("CARGO_TARGET_TMPDIR")).join(format!("report{option}"));
    let run = run(&[&[option, path.to_str().unwrap()], rest].concat());
    assert_eq!((run.status, &*run.stderr), (Some(0), ""));
    std::fs::read_to_string(path).unwrap()
}

#[track_caller]
fn assert_has(text: &str, parts: &[&str]) {
    for part in parts {
        assert!(text.contains(part), "no `{part}` in:\n{text}");
    }
}

#[test]
fn remarks_quote_the_allocation_and_give_its_fate() {
    let run = run(&["--remarks", "-e", PROGRAM]);
    let parts = [
        "the allocation in point",
        "--> (command line):1:1",
        "1 | local function point(x) return {x = x} end",
        "= removed: it never escapes, in the code for the loop at line 5 of the main chunk",
    ];
    assert_has(&run.stderr, &parts);
}

#[test]
fn remarks_point_at_the_escape_with_or_without_the_text() {
    let program = "for i = 1, 20000 do\n local t = {i}\n Last = t\nend";
    let quoted = run(&["--remarks", "-e", program]).stderr;
    assert_has(&quoted, &["3 |  Last = t", "existing object here"]);
    let unquoted = Run::of(&mut lua(&["--remarks", "-"]), program.as_bytes()).stderr;
    assert_has(&unquoted, &["--> stdin:2", "(stdin:3): it is stored"]);
}

#[test]
fn a_traced_exit_has_its_reason_its_inlined_stack_and_its_objects() {
    let trace = "\
deopt from the loop at line 5 of the main chunk: a type, shape or branch that had not been seen
  in scale ((command line):2)
  inlined in the main chunk ((command line):7)
  rebuilt a table {x}
";
    assert_has(&run(&["--trace-deopt", "-e", PROGRAM]).stderr, &[trace]);
}

#[test]
fn fuel_bounds_the_rewrites_of_the_whole_run() {
    for fuel in [0, 7] {
        let stats = written_by("--stats", &["--fuel", &fuel.to_string(), "-e", PROGRAM]);
        let stats: serde_json::Value = serde_json::from_str(&stats).unwrap();
        assert_eq!(stats["fuel_used"], fuel);
        assert_ne!(stats["compilations"], 0);
    }
}

#[test]
fn the_page_has_each_stage_and_exit_and_keeps_the_program_as_text() {
    let program = format!("{PROGRAM} -- </script><img src=x onerror=alert(1)><!--");
    let page = written_by("--explain", &["-e", &program]);
    assert!(!page.contains("<img"));
    let (_, rest) = page.split_once(r#"type="application/json">"#).unwrap();
    let data = rest.split_once("</script>").unwrap().0;
    let data: serde_json::Value = serde_json::from_str(data).unwrap();
    assert_eq!(data["files"]["(command line)"], program);

    let mut compilations = data["compilations"].as_array().unwrap().iter();
    let name = "the loop at line 5 of the main chunk ((command line):0)";
    let hot = compilations.find(|it| it["name"] == name).unwrap();
    assert_has(
        &hot["stages"].to_string(),
        &["input", "inline", "alloc-sink"],
    );
    assert_eq!(hot["allocations"][0]["fate"], "removed");
    assert_has(&hot["exits"].to_string(), &["a table {x}", r#""count":1"#]);
    for line in hot["lines"].as_array().unwrap() {
        let text = line["text"].as_str().unwrap();
        assert_eq!(
            line["allocation"].is_string(),
            text.contains("= alloc"),
            "{line}"
        );
        assert!(
            text.starts_with(line["block"].as_str().unwrap_or("")),
            "{line}"
        );
    }
}

#[test]
#[cfg(target_os = "linux")]
fn the_profile_names_inlined_functions() {
    let program = "\
local function step(x) return (x * 48271 + 11) % 2147483647 end
local function spin(x) for i = 1, 1e6 do x = step(x) end return x end
repeat X = spin(X or 1) Start = Start or os.clock() until os.clock() > Start + 0.3";
    let profile = written_by("--profile", &["-e", program]);
    assert_has(&profile, &[");step ((command line):1) "]);
}
