//! The order of the passes, as data.

use crate::Pass::{
    self, AllocSink, Barriers, CodeSink, DeadCode, Hoist, LoadForward, Peel, Pretenure, Range,
    Simplify, TailDup, Unbox,
};
use Step::{Repeat, Run, When, WhenAny};

/// A part of a pipeline. A pass is skipped if nothing has changed since it last ran.
pub(crate) enum Step {
    Run(Pass),
    /// Runs the pass and then, if it changed something, the steps.
    When(Pass, &'static [Step]),
    /// Runs each of the passes and then, if any changed something, the steps.
    WhenAny(&'static [Pass], &'static [Step]),
    /// Runs a pass that copies code and then, if it did, one of two lists. Only a copy that is made
    /// [for objects](FOR_OBJECTS) counts as a change: others are not worth a further round.
    Copy {
        pass: Pass,
        for_objects: &'static [Step],
        otherwise: &'static [Step],
    },
    /// Runs the steps until they change nothing, at most this often.
    Repeat(usize, &'static [Step]),
}

/// The rewrites that copy code so that an object can be removed.
pub(crate) const FOR_OBJECTS: &[&str] = &[
    "tail-dup.separate",
    "peel.objects",
    "peel.escapes",
    "peel.unroll",
];

/// How many rounds of inlining wait for proofs before feedback decides all that is left.
pub(crate) const INLINING_ROUNDS: usize = 8;

/// Between rounds of inlining, turns callees into constants and allocations.
pub(crate) const PROVE_CALLEES: &[Step] = &[Run(Simplify), When(LoadForward, &[Run(Simplify)])];

/// The same, for callees that are hidden in objects which can be removed.
pub(crate) const REVEAL_CALLEES: &[Step] = &[Run(DeadCode), When(AllocSink, PROVE_CALLEES)];

/// Everything after inlining.
pub(crate) const MAIN: &[Step] = &[
    Run(Simplify),
    Run(DeadCode),
    WhenAny(&[LoadForward, Unbox], &[Run(Simplify), Run(DeadCode)]),
    When(AllocSink, TIDY),
    Repeat(4, &[SINK_AGAIN, DUPLICATE]),
    Repeat(4, &[SINK_AGAIN, PEEL, Repeat(4, &[SINK_AGAIN, DUPLICATE])]),
    When(Unbox, &[Run(Simplify)]),
    When(Range, &[Run(Simplify)]),
    Run(Hoist),
    Run(DeadCode),
    Run(Pretenure),
    Run(CodeSink),
    Run(Barriers),
];

/// When it finds nothing to remove, its plan is the survey that the next copy needs anyway.
const SINK_AGAIN: Step = When(AllocSink, TIDY);

const DUPLICATE: Step = Step::Copy {
    pass: TailDup,
    for_objects: SINK,
    otherwise: &[Run(Simplify), Run(DeadCode)],
};

const PEEL: Step = Step::Copy {
    pass: Peel,
    for_objects: SINK,
    otherwise: TIDY,
};

/// Follows a copy that was made for objects.
const SINK: &[Step] = &[
    Run(Simplify),
    WhenAny(&[LoadForward, Unbox], &[Run(Simplify)]),
    Run(DeadCode),
    When(AllocSink, TIDY),
];

/// Follows a pass that has brought definitions and their uses together.
const TIDY: &[Step] = &[
    Run(Simplify),
    WhenAny(&[LoadForward, Unbox], &[Run(Simplify)]),
    Run(DeadCode),
];

#[cfg(test)]
mod tests {
    use super::*;

    /// Every run of the first pass comes before every run of the second.
    const ALWAYS_BEFORE: &[(Pass, Pass, &str)] = &[
        (AllocSink, Pretenure, "a removed object needs no space"),
        (Pretenure, Barriers, "barriers depend on spaces"),
        (CodeSink, Barriers, "motion would break folded allocations"),
        (AllocSink, Barriers, "new allocations may collect"),
        (Hoist, CodeSink, "hoisting would undo sinking"),
        (Simplify, CodeSink, "value numbering would undo copies"),
        (Peel, Pretenure, "peeling lets carried objects be removed"),
        (Peel, Hoist, "peeling makes loads invariant"),
    ];

    /// The first run of the first pass comes before the first run of the second.
    const FIRST_BEFORE: &[(Pass, Pass, &str)] = &[
        (AllocSink, TailDup, "most merges need no copy"),
        (TailDup, Peel, "a peeled merge would be split twice"),
        (DeadCode, AllocSink, "a dead use is no escape"),
        (Simplify, Peel, "the copy should be small"),
        (Unbox, Range, "ranges are of unboxed integers"),
    ];

    fn flatten(steps: &[Step]) -> Vec<Pass> {
        let passes = steps.iter().flat_map(|step| match *step {
            Run(pass) => vec![pass],
            When(pass, then) => [vec![pass], flatten(then)].concat(),
            WhenAny(passes, then) => [passes.to_vec(), flatten(then)].concat(),
            Step::Copy {
                pass,
                for_objects,
                otherwise,
            } => [vec![pass], flatten(for_objects), flatten(otherwise)].concat(),
            Repeat(times, body) => flatten(body).repeat(times),
        });
        passes.collect()
    }

    #[test]
    fn the_order_meets_its_constraints() {
        let order = flatten(MAIN);
        let first = |pass| order.iter().position(|&it| it == pass).unwrap();
        let last = |pass| order.iter().rposition(|&it| it == pass).unwrap();
        for &(early, late, why) in ALWAYS_BEFORE {
            assert!(last(early) < first(late), "{early} before {late}: {why}");
        }
        for &(early, late, why) in FIRST_BEFORE {
            assert!(first(early) < first(late), "{early} before {late}: {why}");
        }
        assert_eq!(order.last(), Some(&Barriers));
    }

    #[test]
    fn the_rewrites_for_objects_exist() {
        let rewrites = [TailDup.rewrites(), Peel.rewrites()].concat();
        assert!(FOR_OBJECTS.iter().all(|name| rewrites.contains(name)));
    }

    #[test]
    fn every_pass_is_in_the_pipeline() {
        let order = flatten(MAIN);
        for pass in Pass::ALL {
            assert_eq!(order.contains(pass), *pass != Pass::Inline, "{pass}");
        }
    }
}
