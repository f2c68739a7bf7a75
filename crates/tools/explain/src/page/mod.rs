//! One self-contained web page about a run.
//!
//! Whatever comes from the program reaches the page as JSON, and its script makes only text nodes
//! of that. Each compilation has an element of its own, which is parsed when it is chosen.

use crate::{
    Compilation, Report, SourceFile,
    history::{Line, Role, Run},
    report::Code,
    source::Place,
    verdict,
};
use scuttle_ir::Origin;
use serde_json::{Value, json};
use std::collections::BTreeMap;

pub(crate) fn render(title: &str, report: &Report) -> String {
    let mut tables = Tables::default();
    let mut data = String::new();
    data.extend(
        report
            .code()
            .map(|code| element("compilation", &tables.describe(code))),
    );
    let index = report.code().map(|code| {
        let taken: u64 = code.exits.values().map(|(_, count)| count).sum();
        json!({"name": code.compilation.to_string(), "taken": taken})
    });
    let run = json!({
        "title": title,
        "files": tables.files,
        "places": tables.places,
        "compilations": index.collect::<Value>(),
    });
    format!(
        include_str!("page.html"),
        style = include_str!("page.css"),
        graph = include_str!("graph.js"),
        script = include_str!("page.js"),
        data = data + &element("run", &run),
    )
}

fn element(class: &str, data: &Value) -> String {
    // Only markup could end the element.
    let data = data.to_string().replace('<', "\\u003c");
    format!("<script class=\"{class}\" type=\"application/json\">{data}</script>\n")
}

/// The files and places of the page, which all else refers to by number.
#[derive(Default)]
struct Tables<'a> {
    files: Vec<Value>,
    file_numbers: BTreeMap<&'a SourceFile, usize>,
    places: Vec<Value>,
    place_numbers: BTreeMap<Place<'a>, usize>,
}

impl<'a> Tables<'a> {
    fn describe(&mut self, Code { compilation, exits }: &'a Code) -> Value {
        let history = &compilation.seen.history;
        let stages = history.stages.iter().map(|stage| {
            let run = |it: &Run| [it.is_copied.into(), it.lines.start, it.lines.end];
            let runs: Vec<_> = stage.runs.iter().map(run).collect();
            json!({"name": stage.name, "runs": runs})
        });
        let exits = exits.values().map(|(exit, count)| {
            json!({
                "count": count,
                "reason": exit.reason,
                "stack": self.stack(compilation, exit.origin),
                "objects": exit.objects,
            })
        });
        let exits: Value = exits.collect();
        let allocations = verdict::on_allocations(compilation).into_iter().map(|verdict| {
            let cause = verdict.cause.and_then(|cause| {
                Some(json!({"at": self.place(compilation.place(cause.origin)?), "detail": cause.detail}))
            });
            json!({
                "origin": verdict.subject.to_string(),
                "stack": self.stack(compilation, verdict.subject),
                "fate": verdict.fate.to_string(),
                "reason": verdict.reason,
                "cause": cause,
            })
        });
        let allocations: Value = allocations.collect();
        let lines: Value = history
            .lines
            .iter()
            .map(|it| self.line(compilation, it))
            .collect();
        json!({
            "entry": compilation.entry().map(|it| self.place(it)),
            "lines": lines,
            "stages": stages.collect::<Value>(),
            "allocations": allocations,
            "exits": exits,
        })
    }

    fn line(&mut self, compilation: &'a Compilation, Line { text, role }: &Line) -> Value {
        let mut line = json!({"text": **text});
        match role {
            Role::Label(block) => line["block"] = block.to_string().into(),
            Role::Metadata => line["metadata"] = true.into(),
            Role::Bracket => {}
            Role::Instruction {
                origin,
                allocates,
                targets,
            } => {
                line["at"] = compilation.place(*origin).map(|it| self.place(it)).into();
                if *allocates {
                    line["allocation"] = origin.to_string().into();
                }
                if !targets.is_empty() {
                    line["targets"] = targets.iter().map(ToString::to_string).collect();
                }
            }
        }
        line
    }

    fn stack(&mut self, compilation: &'a Compilation, origin: Origin) -> Value {
        compilation.stack(origin).map(|it| self.place(it)).collect()
    }

    fn place(&mut self, place: Place<'a>) -> usize {
        let file = *self.file_numbers.entry(place.file).or_insert_with(|| {
            self.files
                .push(json!({"name": place.file.name(), "text": place.file.text()}));
            self.files.len() - 1
        });
        *self.place_numbers.entry(place).or_insert_with(|| {
            let Place {
                line,
                bytes,
                function,
                noun,
                ..
            } = place;
            self.places
                .push(json!([file, line, bytes.0, bytes.1, function, noun]));
            self.places.len() - 1
        })
    }
}
