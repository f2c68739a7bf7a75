//! Control flow in the IR: labels, and merging the paths that arrive at one.

use crate::{
    path::Path,
    proofs::{Finding, Findings},
    values::{Object, Term, Word},
};
use scuttle_ir::{
    Block, Const, Edge, Function, Op, Regions, Type, Value, ValueList, emit::Emitter,
};
use smallvec::SmallVec;
use std::rc::Rc;

/// A place further on. It gets a block only if more than one edge, or a branch, leads to it.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) struct Label(usize);

#[derive(Default)]
struct LabelData {
    block: Option<Block>,
    arrivals: Vec<Arrival>,
    /// Whoever binds it has the slots.
    ignores_slots: bool,
}

struct Arrival {
    from: Block,
    path: Path,
    /// What is passed beside the slots, and whether each may be boxed.
    passed: SmallVec<[(Object, bool); 2]>,
}

/// What has been passed to a label, each with the proof that it is an object if there is one.
pub(crate) type Passed = SmallVec<[Object; 4]>;

/// The paths into a label differ in what they pass.
pub(crate) struct Mismatch;

pub(crate) struct Graph<'c> {
    pub emitter: Emitter<'c>,
    pub path: Path,
    findings: Findings,
    labels: Vec<LabelData>,
    /// The current block goes on at this label. The jump is left out if the label is bound next.
    pending: Option<Label>,
}

impl<'c> Graph<'c> {
    pub fn new(emitter: Emitter<'c>) -> Self {
        Self {
            emitter,
            path: Path {
                frequency: 1.0,
                ..Path::default()
            },
            findings: Findings::default(),
            labels: Vec::new(),
            pending: None,
        }
    }

    pub fn function(&self) -> &Function {
        self.emitter.function()
    }

    pub fn is_reachable(&self) -> bool {
        self.pending.is_none() && self.emitter.is_reachable()
    }

    /// The emitter, at a position where nothing is appended to a block that has jumped.
    pub fn emitter(&mut self) -> &mut Emitter<'c> {
        if let Some(label) = self.pending.take() {
            let target = self.block_of(label);
            self.emitter.jump(target, &[]);
        }
        &mut self.emitter
    }

    pub fn term(&mut self, term: Term) -> Value {
        let constant = match term {
            Term::Ir(value) => return value,
            Term::Int(int) => Const::Int(Type::I64, int),
            Term::Float(float) => Const::f64(float),
            Term::Bool(truth) => Const::Bool(truth),
            Term::Immediate(bits) => Const::Immediate(bits),
        };
        self.emitter.function_mut().constant(constant)
    }

    pub fn tagged(&mut self, value: Value) -> Value {
        match self.function().ty(value) {
            Type::Tagged => value,
            _ => self.emitter().value(Op::Box, &[value]),
        }
    }

    /// `words` as a call passes them.
    pub fn operands(&mut self, words: &[Word]) -> ValueList {
        let operand = |word: &Word| {
            let value = self.term(word.term);
            if word.is_value {
                self.tagged(value)
            } else {
                value
            }
        };
        words.iter().map(operand).collect()
    }

    pub fn prove(&mut self, finding: Finding) -> Object {
        self.findings.add(&mut self.path, finding)
    }

    pub fn finding(&self, object: Object) -> Option<Finding> {
        self.findings.get(&self.path, object)
    }

    pub fn label(&mut self) -> Label {
        self.labels.push(LabelData::default());
        Label(self.labels.len() - 1)
    }

    /// A label at which the slots are not merged.
    pub fn label_without_slots(&mut self) -> Label {
        let label = self.label();
        self.labels[label.0].ignores_slots = true;
        label
    }

    fn block_of(&mut self, label: Label) -> Block {
        let block = &mut self.labels[label.0].block;
        *block.get_or_insert_with(|| self.emitter.function_mut().add_block())
    }

    /// Ends the path by going on at `label`.
    pub fn jump(&mut self, label: Label, words: &[Word]) {
        let Some(from) = self.emitter().block() else {
            return;
        };
        let passed = words.iter().map(
            |&Word {
                 term,
                 is_value,
                 proof,
             }| {
                let value = self.term(term);
                (Object { value, proof }, is_value)
            },
        );
        let passed = passed.collect();
        let path = self.path.clone();
        self.labels[label.0]
            .arrivals
            .push(Arrival { from, path, passed });
        self.pending = Some(label);
    }

    /// Ends the path by going on at the first label if `condition` holds, and else at the second.
    /// Each comes with its weight.
    pub fn branch(&mut self, condition: Value, targets: [(Label, u32); 2]) {
        if !self.is_reachable() {
            return;
        }
        let [if_true, if_false] =
            targets.map(|(label, weight)| Edge::new(self.block_of(label), []).with_weight(weight));
        let from = self.emitter.branch(condition, if_true, if_false);
        let from = from.expect("the block was reachable");
        let total = (f64::from(targets[0].1) + f64::from(targets[1].1)).max(1.0);
        for (label, weight) in targets {
            let block = self.block_of(label);
            let edges = &self.function()[from].edges;
            if edges.iter().any(|edge| edge.target == block) {
                let mut path = self.path.clone();
                if edges.len() > 1 {
                    path.frequency *= f64::from(weight) / total;
                }
                let passed = SmallVec::new();
                self.labels[label.0]
                    .arrivals
                    .push(Arrival { from, path, passed });
            }
        }
    }

    /// Goes on at `label`, and gives what was passed to it; `None` if no path leads there. Slots that
    /// differ between the paths are merged if they are `live`, and otherwise lose their values.
    pub fn bind(
        &mut self,
        label: Label,
        live: impl Fn(usize) -> bool,
    ) -> Result<Option<Passed>, Mismatch> {
        let mut arrivals = std::mem::take(&mut self.labels[label.0].arrivals);
        if arrivals.len() == 1 {
            if self.pending == Some(label) {
                self.pending = None;
            } else {
                let block = self.block_of(label);
                self.emitter().bind(block);
            }
            let only = arrivals.remove(0);
            self.path = only.path;
            return Ok(Some(only.passed.iter().map(|it| it.0).collect()));
        }
        let Some(first) = arrivals.first() else {
            return Ok(None);
        };
        let block = self.block_of(label);
        self.emitter();
        let mut path = first.path.clone();
        for other in &arrivals[1..] {
            path.merge(&other.path);
        }
        let mut merge = Merge {
            function: self.emitter.function_mut(),
            block,
            arrivals: &arrivals,
        };
        if !self.labels[label.0].ignores_slots {
            merge.slots(&mut path, live)?;
        }
        let with_proof = |(index, value): (usize, Value)| {
            let objects = arrivals.iter().map(|it| (&it.path, it.passed[index].0));
            let proof = self.findings.merge(&mut path, value, objects);
            Object { value, proof }
        };
        let passed = merge
            .passed()?
            .into_iter()
            .enumerate()
            .map(with_proof)
            .collect();
        self.emitter.bind(block);
        self.path = path;
        Ok(Some(passed))
    }

    /// Goes on in a block that can get edges later, with a tagged parameter for each of `carried`.
    /// Without `writes` it is not the header of a natural loop.
    pub fn open_block(&mut self, carried: &[Value], writes: Option<Regions>) -> (Block, ValueList) {
        let function = self.emitter.function_mut();
        let block = function.add_block();
        let params = carried
            .iter()
            .map(|_| function.add_param(block, Type::Tagged));
        let params = params.collect();
        self.jump_to_open(block, carried);
        match writes {
            Some(writes) => _ = self.emitter.bind_loop(block, writes),
            None => self.emitter.bind_irreducible(block),
        }
        (block, params)
    }

    pub fn jump_to_open(&mut self, block: Block, carried: &[Value]) {
        let args: ValueList = carried.iter().map(|&value| self.tagged(value)).collect();
        self.emitter().jump(block, &args);
    }
}

/// Gives `block` a parameter for each thing in which the arrivals differ.
struct Merge<'a> {
    function: &'a mut Function,
    block: Block,
    arrivals: &'a [Arrival],
}

impl Merge<'_> {
    fn slots(&mut self, path: &mut Path, live: impl Fn(usize) -> bool) -> Result<(), Mismatch> {
        let all = || self.arrivals.iter().map(|it| &it.path.slots);
        if all().all(|slots| Rc::ptr_eq(slots, &path.slots)) {
            return Ok(());
        }
        if all().any(|slots| slots.len() != path.slots.len()) {
            return Err(Mismatch);
        }
        for (slot, merged) in Rc::make_mut(&mut path.slots).iter_mut().enumerate() {
            let mut values = self.arrivals.iter().map(|it| it.path.slots[slot]);
            if values.clone().all(|value| value == *merged) {
                continue;
            }
            *merged = match live(slot) && values.all(|value| value.is_some()) {
                true => Some(self.param(true, |it| it.path.slots[slot].expect("each has one"))?),
                false => None,
            };
        }
        Ok(())
    }

    fn passed(&mut self) -> Result<ValueList, Mismatch> {
        let arrivals = self.arrivals;
        let first = &arrivals[0].passed;
        if arrivals.iter().any(|it| it.passed.len() != first.len()) {
            return Err(Mismatch);
        }
        let mut merged = ValueList::new();
        for (index, &(Object { value, .. }, may_box)) in first.iter().enumerate() {
            let is_common = arrivals.iter().all(|it| it.passed[index].0.value == value);
            merged.push(match is_common {
                true => value,
                false => self.param(may_box, |it| it.passed[index].0.value)?,
            });
        }
        Ok(merged)
    }

    fn param(&mut self, may_box: bool, of: impl Fn(&Arrival) -> Value) -> Result<Value, Mismatch> {
        let mut ty = self.function.ty(of(&self.arrivals[0]));
        if self
            .arrivals
            .iter()
            .any(|it| self.function.ty(of(it)) != ty)
        {
            ty = if may_box {
                Type::Tagged
            } else {
                return Err(Mismatch);
            };
        }
        for arrival in self.arrivals {
            let mut value = of(arrival);
            if self.function.ty(value) != ty {
                value = self.box_at_end(arrival.from, value);
            }
            let mut edges = self.function[arrival.from].edges.iter_mut();
            let edge = edges.find(|edge| edge.target == self.block);
            edge.expect("the path has arrived by an edge")
                .args
                .push(value);
        }
        Ok(self.function.add_param(self.block, ty))
    }

    fn box_at_end(&mut self, block: Block, value: Value) -> Value {
        let origin = self.function[self.function.terminator(block)].origin;
        let inst = self
            .function
            .add_inst(Op::Box, &[value], &[Type::Tagged], origin);
        let insts = &mut self.function[block].insts;
        insts.insert(insts.len() - 1, inst);
        self.function[inst].result()
    }
}
