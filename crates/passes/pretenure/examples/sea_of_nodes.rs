//! Pretenures in an IR that has phis and no blocks, and knows nothing of Scuttle.

use scuttle_pretenure::{Options, plan};
use scuttle_traits::{
    DataFlow, Fuel, InstId, ObjectOp, Objects, Space, Tenure, ValueGraph, ValueId, contracts,
};

#[derive(Debug, PartialEq)]
enum Op {
    New {
        old: bool,
    },
    /// Inputs: the object and the value.
    Put(&'static str),
    Phi,
}

/// Each node is an operation and its inputs, and is its own value.
struct Graph(Vec<(Op, Vec<usize>)>);

// The adapter starts here.
impl DataFlow for Graph {
    fn inst_bound(&self) -> usize {
        self.0.len()
    }

    fn value_bound(&self) -> usize {
        self.0.len()
    }

    fn operands(&self, inst: InstId) -> impl Iterator<Item = ValueId> {
        self.0[inst.index()].1.iter().map(|&node| node.into())
    }

    fn results(&self, inst: InstId) -> impl Iterator<Item = ValueId> {
        [inst.index().into()].into_iter()
    }
}

impl ValueGraph for Graph {
    fn instructions(&self) -> impl Iterator<Item = InstId> {
        (0..self.0.len()).map(InstId::new)
    }

    fn merge_inputs(&self) -> impl Iterator<Item = (ValueId, ValueId)> {
        let phis = (0..self.0.len()).filter(|&node| self.0[node].0 == Op::Phi);
        phis.flat_map(|phi| self.operands(phi.into()).map(move |to| (phi.into(), to)))
    }
}

impl Objects for Graph {
    type Shape = ();
    type Field = &'static str;

    fn classify(&self, inst: InstId) -> ObjectOp<(), &'static str> {
        match self.0[inst.index()] {
            (Op::New { old }, _) => ObjectOp::Allocate {
                shape: (),
                length: None,
                space: if old { Space::Old } else { Space::Young },
            },
            (Op::Put(field), ref inputs) => ObjectOp::Store {
                object: inputs[0].into(),
                field,
                index: None,
                value: inputs[1].into(),
            },
            _ => ObjectOp::Other,
        }
    }
}

impl Tenure for Graph {
    fn tenure(&mut self, allocation: InstId) {
        self.0[allocation.index()].0 = Op::New { old: true };
    }

    // Every store of this IR has its barrier.
    fn restore_barrier(&mut self, _store: InstId) {}
}
// The adapter ends here.

fn main() -> Result<(), contracts::Violation> {
    let mut graph = Graph(vec![
        (Op::New { old: true }, vec![]),
        (Op::New { old: false }, vec![]),
        (Op::New { old: false }, vec![]),
        (Op::Phi, vec![1, 2]),
        (Op::Put("child"), vec![0, 3]),
        (Op::New { old: false }, vec![]),
        (Op::Put("parent"), vec![5, 0]),
    ]);

    contracts::check_pretenuring(&graph)?;
    let plan = plan(&graph, &Options::default(), &mut Fuel::unlimited());
    for remark in plan.remarks() {
        println!("{} {}: {}", remark.subject, remark.fate, remark.reason);
    }
    // Outside tests, this is `plan.apply(&mut graph)`.
    contracts::check_pretenuring_edits(&mut graph, |graph| plan.apply(graph))?;

    let is_old = |node: usize| graph.0[node].0 == Op::New { old: true };
    assert!(is_old(1) && is_old(2) && !is_old(5));
    Ok(())
}

#[test]
fn what_the_old_object_holds_is_old() {
    main().unwrap();
}
