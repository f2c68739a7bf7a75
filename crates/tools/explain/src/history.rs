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
    /// The numbers of the lines of the last stage.
    last: Vec<usize>,
}

#[derive(Clone, Debug)]
pub(crate) struct Stage {
    pub name: String,
    pub runs: Vec<Run>,
}

/// Some lines in a row. Most passes change little, so a stage has few runs.
#[derive(Clone, Debug)]
pub(crate) struct Run {
    /// Whether they are counted in the stage before, and not in [`History::lines`].
    pub is_copied: bool,
    pub lines: Range<usize>,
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
        let numbers = text.lines().map(|text| {
            let role = role_without_entity(text).or_else(|| roles.next());
            self.number(text, role.unwrap_or(Role::Bracket))
        });
        let numbers: Vec<usize> = numbers.collect();
        if numbers != self.last {
            let (name, runs) = (name.to_owned(), self.runs(&numbers));
            self.stages.push(Stage { name, runs });
            self.last = numbers;
        }
    }

    fn runs(&self, numbers: &[usize]) -> Vec<Run> {
        let mut earlier = vec![None; self.lines.len()];
        for (at, &number) in self.last.iter().enumerate() {
            earlier[number] = Some(at);
        }
        let mut runs: Vec<Run> = Vec::new();
        for &number in numbers {
            let goes_on = |run: &&mut Run| match run.is_copied {
                true => self.last.get(run.lines.end) == Some(&number),
                false => run.lines.end == number,
            };
            if let Some(run) = runs.last_mut().filter(goes_on) {
                run.lines.end += 1;
            } else {
                let (is_copied, start) = earlier[number].map_or((false, number), |at| (true, at));
                runs.push(Run {
                    is_copied,
                    lines: start..start + 1,
                });
            }
        }
        runs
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
    let metadata = ["  frame ", "  inlined ", "  shape ", "    $", "  }"];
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
