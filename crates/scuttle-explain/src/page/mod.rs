//! One self-contained web page about a run.
//!
//! Whatever comes from the program reaches the page as JSON, and its script makes only text nodes
//! of that.

use crate::{
    Compilation, Sources,
    compilation::Place,
    history::{Line, Role},
    verdict::verdicts,
};
use serde_json::{Map, Value, json};

/// An HTML page that shows, for each of `compilations`, the source beside the IR after each pass,
/// the control-flow graph, the fate of each allocation and the exits that were taken.
pub fn page<'a>(
    title: &str,
    compilations: impl IntoIterator<Item = &'a Compilation>,
    sources: &Sources,
) -> String {
    let mut files = Map::new();
    let compilations = compilations.into_iter().map(|compilation| {
        for file in compilation.files() {
            let text = || json!(sources.get(file).map(|source| &source.text));
            files.entry(file).or_insert_with(text);
        }
        describe(compilation)
    });
    let compilations: Vec<_> = compilations.collect();
    let data = json!({"title": title, "files": files, "compilations": compilations});
    // Only markup could end the element that holds the data.
    let data = data.to_string().replace('<', "\\u003c");
    format!(
        include_str!("page.html"),
        style = include_str!("page.css"),
        script = include_str!("page.js"),
        data = data,
    )
}

fn describe(compilation: &Compilation) -> Value {
    let stack = |origin| compilation.stack(origin).map(place).collect::<Value>();
    let history = &compilation.history;
    let lines = history.lines.iter().map(|it| line(compilation, it));
    let stages = history.stages.iter().map(|stage| {
        let runs: Vec<_> = stage.runs.iter().map(|run| [run.start, run.end]).collect();
        json!({"name": stage.name, "runs": runs})
    });
    let allocations = verdicts(compilation).into_iter().map(|verdict| {
        json!({
            "origin": verdict.remark.subject.to_string(),
            "stack": stack(verdict.remark.subject),
            "fate": verdict.remark.fate.to_string(),
            "reason": verdict.reason,
            "cause": verdict.remark.cause.map(stack),
        })
    });
    let exits = compilation.exits.values().map(|(exit, count)| {
        json!({
            "count": count,
            "reason": exit.reason,
            "stack": stack(exit.origin),
            "objects": exit.objects,
        })
    });
    json!({
        "name": compilation.to_string(),
        "lines": lines.collect::<Value>(),
        "stages": stages.collect::<Value>(),
        "allocations": allocations.collect::<Value>(),
        "exits": exits.collect::<Value>(),
    })
}

fn place(place: Place<'_>) -> Value {
    json!([place.file, place.line, place.function])
}

fn line(compilation: &Compilation, Line { text, role }: &Line) -> Value {
    match role {
        Role::Label(block) => json!({"text": text, "block": block.to_string()}),
        Role::Metadata => json!({"text": text, "metadata": true}),
        Role::Bracket => json!({"text": text}),
        Role::Instruction {
            origin,
            allocates,
            targets,
        } => {
            let mut line = json!({"text": text, "at": compilation.place(*origin).map(place)});
            if *allocates {
                line["allocation"] = origin.to_string().into();
            }
            if !targets.is_empty() {
                line["targets"] = targets.iter().map(ToString::to_string).collect();
            }
            line
        }
    }
}
