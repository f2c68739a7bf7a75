//! What each instruction does to the abstract heap.

use crate::{
    Ir, Reason,
    analysis::Analysis,
    edits::Position,
    heap::Heap,
    model::{Cause, Obj, Place, State, Val, Virtual},
};
use scuttle_dominance::Edge;
use scuttle_traits::{BlockId, Evaluation, InstId, Known, ObjectOp, OverBudget, ValueId};

/// What becomes of an instruction.
enum Outcome {
    /// It goes away, and its result, if it has one, is this.
    Gives(Val),
    Integer(i64),
    Vanishes,
    /// It is a terminator that takes this edge.
    Takes(usize),
    /// It stays, and the objects among its operands must exist.
    Stays(Reason),
}

impl<I: Ir> Analysis<'_, I> {
    /// Runs `block`, and returns the only edge that it can leave by, if folding shows one.
    pub fn run_block(
        &mut self,
        block: BlockId,
        heap: &mut Heap,
    ) -> Result<Option<usize>, OverBudget> {
        let (ir, mut steps, made) = (self.ir, 0, self.edits.made.len());
        let mut taken = None;
        for inst in ir.insts(block) {
            steps += 1;
            let op = ir.classify(inst);
            let is_affected = ir.operands(inst).any(|value| self.values[value].is_some());
            let outcome = match op {
                ObjectOp::Allocate { shape, length, .. } => {
                    self.allocate(heap, block, inst, shape, length)
                }
                ObjectOp::Box { value } => {
                    if let Some(result) = ir.results(inst).next() {
                        self.boxes[result] = Some(value);
                    }
                    Outcome::Stays(Reason::Escapes)
                }
                _ if is_affected => self.step(heap, inst, op),
                _ => Outcome::Stays(Reason::Escapes),
            };
            let result = || ir.results(inst).next();
            match outcome {
                Outcome::Stays(reason) => {
                    if is_affected {
                        self.use_operands(heap, block, inst, reason);
                    }
                    self.describe_exit(heap, inst)?;
                    continue;
                }
                Outcome::Takes(edge) => {
                    taken = Some(edge);
                    let (from, index) = (block, edge as u32);
                    self.edits.branches.push(Edge { from, index });
                    continue;
                }
                Outcome::Gives(meaning) => {
                    result().into_iter().for_each(|v| self.define(v, meaning))
                }
                Outcome::Integer(value) => {
                    if let Some(like) = result() {
                        self.define(like, Val::Integer { like, value });
                    }
                }
                Outcome::Vanishes => {}
            }
            self.edits.removed.push((block, inst));
        }
        self.budget.spend(steps + self.edits.made.len() - made)?;
        Ok(taken)
    }

    fn use_operands(&mut self, heap: &mut Heap, block: BlockId, inst: InstId, reason: Reason) {
        let (ir, position) = (self.ir, Position::Before(block, inst));
        for operand in ir.operands(inst) {
            if let object @ Val::Object(_) = self.value(operand) {
                let real = self.materialize(heap, object, position, Cause::at(reason, inst));
                self.edits.operands.push((inst, operand, real));
            }
        }
    }

    fn allocate(
        &mut self,
        heap: &mut Heap,
        block: BlockId,
        inst: InstId,
        shape: I::Shape,
        length: Option<ValueId>,
    ) -> Outcome {
        let object = self.by_allocation[&inst];
        let small = |length| self.index_below(length, self.options.max_fields.saturating_add(1));
        let length = length.map(small);
        if length == Some(None) {
            let cause = Cause::plain(Reason::VariableLength);
            self.objects[object].kept.get_or_insert(cause);
        }
        if self.objects[object].kept.is_some() {
            return Outcome::Stays(Reason::Escapes);
        }
        let content = Virtual::new(self.shapes.id(shape), length.flatten());
        heap.set(object, State::Virtual(content));
        self.findings.allocated.push((object, block));
        Outcome::Gives(Val::Object(object))
    }

    fn index_below(&self, index: ValueId, bound: u32) -> Option<u32> {
        let index = u32::try_from(self.integer(self.value(index))?).ok()?;
        (index < bound).then_some(index)
    }

    /// The object that `value` refers to, if it has not been allocated.
    fn removed<'h>(&self, heap: &'h Heap, value: ValueId) -> Option<(Obj, &'h Virtual)> {
        let object = self.value(value).object()?;
        Some((object, heap.content(object)?))
    }

    fn step(&mut self, heap: &mut Heap, inst: InstId, op: ObjectOp<I::Shape, I::Field>) -> Outcome {
        let folded = match op {
            ObjectOp::Load {
                object,
                field,
                index,
            } => self.removed(heap, object).map(|(_, content)| {
                match self.place(content, field, index) {
                    Ok(place) => Outcome::Gives(content.get(place)),
                    Err(reason) => Outcome::Stays(reason),
                }
            }),
            ObjectOp::Store {
                object,
                field,
                index,
                value,
            } => Some(self.store(heap, object, field, index, value)),
            ObjectOp::SetShape { object, shape } => self.set_shape(heap, object, shape),
            ObjectOp::Identity { left, right } => {
                let is_one = self.value(left) == self.value(right);
                let removed = self.removed(heap, left).or(self.removed(heap, right));
                removed.map(|_| Outcome::Integer(is_one.into()))
            }
            ObjectOp::Unbox { value } => self.unbox(inst, value).map(Outcome::Gives),
            _ => self.inspect(heap, op),
        };
        folded.unwrap_or_else(|| self.evaluate(inst))
    }

    /// Answers an operation that only looks at one removed object.
    fn inspect(&self, heap: &Heap, op: ObjectOp<I::Shape, I::Field>) -> Option<Outcome> {
        let content = |value| Some(self.removed(heap, value)?.1);
        let shape_of = |value| Some(self.shapes.items[content(value)?.shape]);
        Some(match op {
            ObjectOp::ShapeOf { object } => {
                Outcome::Integer(self.ir.shape_integer(shape_of(object)?)?)
            }
            ObjectOp::HasShape { object, shape } => {
                Outcome::Integer((shape_of(object)? == shape).into())
            }
            ObjectOp::Length { object } => Outcome::Integer(content(object)?.length?.into()),
            ObjectOp::TypeTest {
                value,
                holds_for_objects,
            } => content(value).map(|_| Outcome::Integer(holds_for_objects.into()))?,
            ObjectOp::Alias { value } => {
                content(value).map(|_| Outcome::Gives(self.value(value)))?
            }
            ObjectOp::Barrier { object } => content(object).map(|_| Outcome::Vanishes)?,
            _ => return None,
        })
    }

    fn place(
        &mut self,
        content: &Virtual,
        field: I::Field,
        index: Option<ValueId>,
    ) -> Result<Place, Reason> {
        let bound = content.length.unwrap_or(0);
        let index = index.map(|index| self.index_below(index, bound).ok_or(Reason::VariableIndex));
        let place = Place {
            field: self.fields.id(field),
            index: index.transpose()?,
        };
        self.refuses(content, place).map_or(Ok(place), Err)
    }

    fn store(
        &mut self,
        heap: &mut Heap,
        object: ValueId,
        field: I::Field,
        index: Option<ValueId>,
        value: ValueId,
    ) -> Outcome {
        let Some((object, content)) = self.removed(heap, object) else {
            return Outcome::Stays(Reason::Stored);
        };
        match self.place(content, field, index) {
            Ok(place) => {
                let value = self.value(value);
                heap.content_mut(object).set(place, value);
                self.note_holder(object, value);
                Outcome::Vanishes
            }
            Err(reason) => Outcome::Stays(reason),
        }
    }

    fn set_shape(&mut self, heap: &mut Heap, object: ValueId, shape: I::Shape) -> Option<Outcome> {
        let (object, content) = self.removed(heap, object)?;
        let shape = self.shapes.id(shape);
        // A field that the old shape declares may be tracked for that reason alone.
        let is_lost =
            |place| self.is_declared(content.shape, place) && !self.is_declared(shape, place);
        if content.places().any(is_lost) && !self.try_unbuildable(object) {
            return Some(Outcome::Stays(Reason::UndeclaredField));
        }
        heap.content_mut(object).shape = shape;
        Some(Outcome::Vanishes)
    }

    fn unbox(&self, inst: InstId, value: ValueId) -> Option<Val> {
        let Val::Old(boxed) = self.value(value) else {
            return None;
        };
        let (inner, result) = (self.boxes[boxed]?, self.ir.results(inst).next()?);
        (self.ir.same_representation(inner, result)).then(|| self.value(inner))
    }

    fn evaluate(&self, inst: InstId) -> Outcome {
        let known = |operand| match self.value(operand) {
            Val::Old(value) => Known::Value(value),
            Val::Integer { value, .. } => Known::Integer(value),
            Val::Default(field) => Known::Default(self.fields.items[field]),
            _ => Known::Unknown,
        };
        match self.ir.evaluate(inst, known) {
            Evaluation::Integer(value) => Outcome::Integer(value),
            Evaluation::Nothing => Outcome::Vanishes,
            Evaluation::Edge(edge) if self.folds_branches => Outcome::Takes(edge),
            _ => Outcome::Stays(Reason::Escapes),
        }
    }
}
