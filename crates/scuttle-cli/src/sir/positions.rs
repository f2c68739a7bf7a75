//! Making the origins of a `.sir` file's IR point into the file.
//!
//! Reports follow origins, and those that a file gives are of some other source, or all zero. So
//! each is replaced by a number of its own, and put back before anything shows it.

use std::sync::Arc;

use scuttle::ir::{Function, FunctionId, InlineId, Position};
use scuttle_explain::{SourceFile, SourceFunction, Span};

use super::source::Source;

/// What the numbers stand for.
pub struct Positions {
    written: Vec<Position>,
    functions: Vec<(FunctionId, SourceFunction)>,
    /// For a callee that the file names and does not have.
    absent: SourceFunction,
}

impl Positions {
    /// Renumbers `functions`, which have been parsed from `source`.
    pub fn number(functions: &mut [Function], source: &Source) -> Self {
        // What a pass makes without an origin has the position 0.
        let (mut written, mut spans) = (vec![Position(0)], vec![Span::line(0)]);
        let mut number = |position: &mut Position, span| {
            spans.push(span);
            written.push(std::mem::replace(position, Position(written.len() as u32)));
        };
        for (index, function) in functions.iter_mut().enumerate() {
            for id in Vec::from_iter(function.inline_ids()) {
                if let Some(caller) = &mut function[id].caller {
                    number(&mut caller.position, source.span_of_function(index));
                }
            }
            for inst in Vec::from_iter(function.blocks().flat_map(|it| function[it].insts.clone()))
            {
                number(
                    &mut function[inst].origin.position,
                    source.span_of(index, inst),
                );
            }
        }
        let (file, spans) = (
            SourceFile::new(&source.name, &source.text),
            Arc::from(spans),
        );
        let describe = |name: &str, span| {
            SourceFunction::new(name, &file, span).with_positions(Arc::<[Span]>::clone(&spans))
        };
        let functions = functions.iter().enumerate().map(|(index, function)| {
            let id = function[InlineId::ROOT].function;
            (id, describe(&function.name, source.span_of_function(index)))
        });
        Self {
            written,
            functions: functions.collect(),
            absent: describe("a callee", Span::line(0)),
        }
    }

    pub fn source_of(&self, function: FunctionId) -> SourceFunction {
        let found = self.functions.iter().find(|(id, _)| *id == function);
        found.map_or(&self.absent, |(_, source)| source).clone()
    }

    /// The position that the file gives where `number` is.
    pub fn written(&self, number: Position) -> Position {
        self.written[number.0 as usize]
    }

    /// Puts the positions of the file back in `function`, which may have been optimized.
    pub fn restore(&self, function: &mut Function) {
        for id in Vec::from_iter(function.inline_ids()) {
            if let Some(caller) = &mut function[id].caller {
                caller.position = self.written(caller.position);
            }
        }
        let blocks = function.reverse_postorder().into_iter();
        for inst in Vec::from_iter(blocks.flat_map(|it| function[it].insts.clone())) {
            let position = &mut function[inst].origin.position;
            *position = self.written(*position);
        }
    }
}
