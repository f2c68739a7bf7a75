//! The text of a function after each pass.

use rustc_hash::FxHashMap;
use scuttle_ir::{Block, Function, Op, Origin};
use std::{ops::Range, sync::Arc};

/// The IR of one function after each pass. A line that several stages have is kept once.
#[derive(Clone, Debug, Default)]
pub(crate) struct History {
    pub lines: Vec<Line>,
    pub stages: Vec<Stage>,
    numbers: FxHashMap<Arc<str>, usize>,
}

#[derive(Clone, Debug)]
pub(crate) struct Stage {
    pub name: String,
    /// Runs of [`History::lines`].
    pub runs: Vec<Range<usize>>,
}

#[derive(Clone, Debug)]
pub(crate) struct Line {
    pub text: Arc<str>,
    pub role: Role,
}

#[derive(Clone, Debug)]
pub(crate) enum Role {
    Label(Block),
    Instruction {
        origin: Origin,
        allocates: bool,
        targets: Vec<Block>,
    },
    /// A frame state, a description of a removed object, or a row of the caller-id table.
    Metadata,
    /// The first or the last line.
    Bracket,
}

impl History {
    /// Adds `function` as the stage called `name`, unless it is as it was in the last one.
    pub fn record(&mut self, name: &str, function: &Function) {
        // The real ids stay the same from pass to pass, so a line that is untouched reads the same.
        let text = format!("{function:#}");
        let mut roles = roles(function);
        let mut runs: Vec<Range<usize>> = Vec::new();
        for text in text.lines() {
            let role = role_without_entity(text).or_else(|| roles.next());
            let number = self.number(text, role.unwrap_or(Role::Bracket));
            match runs.last_mut().filter(|run| run.end == number) {
                Some(run) => run.end += 1,
                None => runs.push(number..number + 1),
            }
        }
        if self.stages.last().is_none_or(|last| last.runs != runs) {
            let name = name.to_owned();
            self.stages.push(Stage { name, runs });
        }
    }

    fn number(&mut self, text: &str, role: Role) -> usize {
        if let Some(&number) = self.numbers.get(text) {
            return number;
        }
        let text = Arc::<str>::from(text);
        self.numbers.insert(text.clone(), self.lines.len());
        self.lines.push(Line { text, role });
        self.lines.len() - 1
    }
}

fn role_without_entity(line: &str) -> Option<Role> {
    let metadata = ["  frame ", "  inlined ", "    $", "  }"];
    if metadata.iter().any(|start| line.starts_with(start)) {
        return Some(Role::Metadata);
    }
    (line.starts_with("function ") || line == "}").then_some(Role::Bracket)
}

/// The blocks and instructions, in the order in which they are printed.
fn roles(function: &Function) -> impl Iterator<Item = Role> {
    function.reverse_postorder().into_iter().flat_map(|block| {
        let data = &function[block];
        let instructions = data.insts.iter().map(|&inst| {
            let inst = &function[inst];
            let edges = data.edges.iter().filter(|_| inst.op.is_terminator());
            Role::Instruction {
                origin: inst.origin,
                allocates: matches!(inst.op, Op::Alloc(_)),
                targets: edges.map(|edge| edge.target).collect(),
            }
        });
        std::iter::once(Role::Label(block)).chain(instructions)
    })
}
