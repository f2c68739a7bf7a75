//! Functions of any size, in the shapes that make careless algorithms quadratic.
//!
//! A shape is a skeleton with sites in it. Each site gets work of the kind that the measured pass
//! rewrites, and passes a number and a tagged value on to the next, through every merge. The whole
//! lies in one outer loop, so that there is always something to hoist out of.

mod live;
mod work;

pub use live::LiveShape;

use crate::subject::Subject;
use scuttle_ir::{Function, parse, verify};
use work::{State, Writer};

/// The skeleton of a function.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Shape {
    /// Blocks in a row, each with a side exit.
    Chain,
    /// Branches that join again, in a row.
    Diamonds,
    /// Loops in each other.
    LoopNest,
    /// A switch whose arms all join in one block.
    WideMerge,
    /// Objects that each hold the one before, all in a frame state.
    ObjectNest,
    /// One block of loads and stores.
    HugeBlock,
    /// Two chains with a rung at each step, the rung being the first successor.
    LadderRungFirst,
    /// The same, the rung being the last successor.
    LadderRungLast,
}

impl Shape {
    /// Every shape.
    pub const ALL: [Self; 8] = [
        Self::Chain,
        Self::Diamonds,
        Self::LoopNest,
        Self::WideMerge,
        Self::ObjectNest,
        Self::HugeBlock,
        Self::LadderRungFirst,
        Self::LadderRungLast,
    ];

    /// A short name.
    pub fn name(self) -> &'static str {
        match self {
            Self::Chain => "chain",
            Self::Diamonds => "diamonds",
            Self::LoopNest => "loop-nest",
            Self::WideMerge => "wide-merge",
            Self::ObjectNest => "object-nest",
            Self::HugeBlock => "huge-block",
            Self::LadderRungFirst => "ladder-rung-first",
            Self::LadderRungLast => "ladder-rung-last",
        }
    }

    /// A valid function of about `size` instructions with work for `subject`, and then its callee.
    pub fn program(self, subject: Subject, size: usize) -> Vec<Function> {
        let build = |steps| parse(&self.text(subject, steps)).expect("the shape parses");
        let count = |steps| build(steps)[0].inst_count();
        let (fixed, per_step) = (count(1), count(2) - count(1));
        let program = build(1 + size.saturating_sub(fixed) / per_step);
        verify(&program[0]).expect("the shape is valid");
        program
    }

    /// The program in text, with `steps` repeats of the shape's pattern.
    fn text(self, subject: Subject, steps: usize) -> String {
        let (mut writer, start) = Writer::new(subject);
        let w = &mut writer;
        let end = match self {
            Self::Chain => (0..steps).fold(start, |state, _| link(w, state)),
            Self::Diamonds => (0..steps).fold(start, |state, _| diamond(w, state)),
            Self::LoopNest => loop_nest(w, start, steps),
            Self::WideMerge => wide_merge(w, start, steps),
            Self::ObjectNest => object_nest(w, start, steps),
            Self::HugeBlock => huge_block(w, start, steps),
            Self::LadderRungFirst => ladder(w, start, steps, true),
            Self::LadderRungLast => ladder(w, start, steps, false),
        };
        writer.finish(end)
    }
}

fn link(w: &mut Writer, state: State) -> State {
    let (state, next, exit) = (w.site(state), w.fresh(), w.fresh());
    w.branch(format!("{next} weight 100000"), exit);
    w.line(format!("{exit}:\nreturn {}\n{next}:", state.number));
    state
}

fn diamond(w: &mut Writer, state: State) -> State {
    let (arms, join) = ([w.fresh(), w.fresh()], w.fresh());
    w.branch(arms[0], arms[1]);
    for arm in arms {
        w.line(format!("{arm}:"));
        let state = w.site(state);
        w.line(format!("jump {join}{state}"));
    }
    w.merge(join)
}

fn loop_nest(w: &mut Writer, mut state: State, depth: usize) -> State {
    let headers: Vec<_> = (0..depth).map(|_| w.fresh()).collect();
    for &header in &headers {
        w.line(format!("jump {header}{state}"));
        state = w.merge(header);
        state = w.site(state);
    }
    for header in headers.into_iter().rev() {
        let after = w.fresh();
        w.branch(format!("{header}{state}"), after);
        w.line(format!("{after}:"));
    }
    state
}

fn wide_merge(w: &mut Writer, state: State, width: usize) -> State {
    let (arms, join): (Vec<_>, _) = ((0..=width).map(|_| w.fresh()).collect(), w.fresh());
    let edges: Vec<_> = arms.iter().map(ToString::to_string).collect();
    w.line("selector: i32 = client[choose pinned]");
    w.line(format!("switch selector, {}", edges.join(", ")));
    for arm in arms {
        w.line(format!("{arm}:"));
        let state = w.site(state);
        w.line(format!("jump {join}{state}"));
    }
    w.merge(join)
}

fn object_nest(w: &mut Writer, mut state: State, depth: usize) -> State {
    let mut inner = "imm(0)".to_owned();
    for _ in 0..depth {
        state = w.straight(state);
        let outer = w.fresh();
        w.line(format!("{outer} = alloc[2]"));
        w.line(format!("store[tagged 0] {outer}, {inner}"));
        w.line(format!("store[i64 1] {outer}, {}", state.number));
        inner = outer.to_string();
    }
    w.line(format!("frame nest = @0:0 retry [{inner}]"));
    w.line("guard flag exit nest");
    w.site(state)
}

fn huge_block(w: &mut Writer, mut state: State, steps: usize) -> State {
    for step in 0..steps {
        let (loaded, sum) = (w.fresh(), w.fresh());
        w.line(format!("{loaded} = load[i64 {} region 2] heap", step / 2));
        w.line(format!("{sum} = add {loaded}, {}", state.number));
        w.line(format!("store[i64 {step} region 2] heap, {sum}"));
        state = w.straight(state);
    }
    w.site(state)
}

fn ladder(w: &mut Writer, start: State, steps: usize, rung_first: bool) -> State {
    let (mut left, mut right, mut state) = (w.fresh(), w.fresh(), start);
    let fork = |w: &mut Writer, rung: String, rail: String| match rung_first {
        true => w.branch(rung, rail),
        false => w.branch(rail, rung),
    };
    fork(w, format!("{right}{state}"), left.to_string());
    for _ in 0..steps {
        let (next_left, next_right) = (w.fresh(), w.fresh());
        w.line(format!("{left}:"));
        state = w.site(state);
        fork(w, format!("{right}{state}"), next_left.to_string());
        let merged = w.merge(right);
        let merged = w.site(merged);
        w.line(format!("jump {next_right}{merged}"));
        (left, right) = (next_left, next_right);
    }
    w.line(format!("{left}:\njump {right}{state}"));
    w.merge(right)
}

#[cfg(test)]
mod tests {
    use super::*;

    /// A pass that found nothing to do would look fast.
    #[test]
    fn every_shape_has_work_for_every_subject() {
        for subject in Subject::all() {
            for shape in Shape::ALL {
                let rewrites = subject.count_rewrites(&shape.program(subject, 200));
                assert!(rewrites > 0, "{}/{}", subject.name(), shape.name());
            }
        }
    }
}
