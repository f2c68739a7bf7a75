//! What each instruction does to the abstract heap.

use crate::{
    analysis::Analysis,
    edits::Position,
    heap::Heap,
    model::{Cause, Ir, Obj, Place, State, Val, Virtual},
    reason::Reason,
};
use scuttle_dominance::Edge;
use scuttle_traits::{BlockId, Evaluation, InstId, Known, ObjectOp, ValueId};

/// What the sweep must know of an instruction.
pub(crate) enum Effect {
    Stays,
    Removed,
    /// It is a terminator that takes this edge.
    Takes(usize),
}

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

/// Runs `inst` on `heap`, and notes the edits that it calls for.
pub(crate) fn transfer(
    analysis: &mut Analysis<'_, impl Ir>,
    heap: &mut Heap,
    block: BlockId,
    inst: InstId,
) -> Effect {
    let ir = analysis.ir;
    let is_affected = ir
        .operands(inst)
        .any(|it| analysis.values.get(it).is_some());
    let mut folder = Folder { analysis };
    let outcome = match ir.classify(inst) {
        ObjectOp::Allocate { shape, length, .. } => {
            folder.allocate(heap, block, inst, shape, length)
        }
        _ if !is_affected => return Effect::Stays,
        ObjectOp::Box { .. } => Outcome::Stays(Reason::Escapes),
        op => folder.step(heap, inst, op),
    };
    match (outcome, ir.results(inst).next()) {
        (Outcome::Stays(reason), _) => {
            folder.use_operands(heap, block, inst, reason);
            return Effect::Stays;
        }
        (Outcome::Takes(edge), _) => {
            analysis.edits.branches.push(Edge {
                from: block,
                index: edge as u32,
            });
            return Effect::Takes(edge);
        }
        (Outcome::Gives(meaning), Some(result)) => analysis.define(result, meaning),
        (Outcome::Integer(value), Some(like)) => {
            analysis.define(like, Val::Integer { like, value })
        }
        (Outcome::Vanishes, _) | (_, None) => {}
    }
    analysis.edits.removed.push((block, inst));
    Effect::Removed
}

/// Finds the [`Outcome`] of one instruction.
struct Folder<'f, 'a, I: Ir> {
    analysis: &'f mut Analysis<'a, I>,
}

impl<I: Ir> Folder<'_, '_, I> {
    fn use_operands(&mut self, heap: &mut Heap, block: BlockId, inst: InstId, reason: Reason) {
        let (ir, position) = (self.analysis.ir, Position::Before(block, inst));
        for operand in ir.operands(inst) {
            if let object @ Val::Object(_) = self.analysis.value(operand) {
                let real =
                    self.analysis
                        .materialize(heap, object, position, Cause::at(reason, inst));
                self.analysis.edits.operands.push((inst, operand, real));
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
        let object = self.analysis.by_allocation[&inst];
        let small =
            |length| self.index_below(length, self.analysis.options.max_fields.saturating_add(1));
        let length = length.map(small);
        if length == Some(None) {
            let cause = Cause::plain(Reason::VariableLength);
            self.analysis.objects[object].kept.get_or_insert(cause);
        }
        if self.analysis.objects[object].kept.is_some() {
            return Outcome::Stays(Reason::Escapes);
        }
        let content = Virtual::new(self.analysis.fields.shapes.id(shape), length.flatten());
        heap.set(object, State::Virtual(content));
        self.analysis.findings.allocated.push((object, block));
        Outcome::Gives(Val::Object(object))
    }

    fn index_below(&self, index: ValueId, bound: u32) -> Option<u32> {
        let index = u32::try_from(self.analysis.integer(self.analysis.value(index))?).ok()?;
        (index < bound).then_some(index)
    }

    /// The object that `value` refers to, if it has not been allocated.
    fn removed<'h>(&self, heap: &'h Heap, value: ValueId) -> Option<(Obj, &'h Virtual)> {
        let object = self.analysis.value(value).object()?;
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
                let is_one = self.analysis.value(left) == self.analysis.value(right);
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
        let shape_of = |value| Some(self.analysis.fields.shapes.items[content(value)?.shape]);
        Some(match op {
            ObjectOp::ShapeOf { object } => {
                Outcome::Integer(self.analysis.ir.shape_integer(shape_of(object)?)?)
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
                content(value).map(|_| Outcome::Gives(self.analysis.value(value)))?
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
            field: self.analysis.fields.names.id(field),
            index: index.transpose()?,
        };
        self.analysis
            .fields
            .refuses(content, place)
            .map_or(Ok(place), Err)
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
                let value = self.analysis.value(value);
                heap.content_mut(object).set(place, value);
                self.analysis.note_holder(object, value);
                Outcome::Vanishes
            }
            Err(reason) => Outcome::Stays(reason),
        }
    }

    fn set_shape(&mut self, heap: &mut Heap, object: ValueId, shape: I::Shape) -> Option<Outcome> {
        let (object, content) = self.removed(heap, object)?;
        let shape = self.analysis.fields.shapes.id(shape);
        // A field that the old shape declares may be tracked for that reason alone.
        let is_lost = |place| {
            self.analysis.fields.is_declared(content.shape, place)
                && !self.analysis.fields.is_declared(shape, place)
        };
        if content.places().any(is_lost) && !self.analysis.try_unbuildable(object) {
            return Some(Outcome::Stays(Reason::UndeclaredField));
        }
        heap.content_mut(object).shape = shape;
        Some(Outcome::Vanishes)
    }

    fn unbox(&self, inst: InstId, value: ValueId) -> Option<Val> {
        let Val::Old(boxed) = self.analysis.value(value) else {
            return None;
        };
        let (inner, result) = (
            *self.analysis.boxes.get(&boxed)?,
            self.analysis.ir.results(inst).next()?,
        );
        (self.analysis.ir.same_representation(inner, result)).then(|| self.analysis.value(inner))
    }

    fn evaluate(&self, inst: InstId) -> Outcome {
        let known = |operand| match self.analysis.value(operand) {
            Val::Old(value) => Known::Value(value),
            Val::Integer { value, .. } => Known::Integer(value),
            Val::Default(field) => Known::Default(self.analysis.fields.names.items[field]),
            _ => Known::Unknown,
        };
        match self.analysis.ir.evaluate(inst, known) {
            Evaluation::Integer(value) => Outcome::Integer(value),
            Evaluation::Nothing => Outcome::Vanishes,
            Evaluation::Edge(edge) if self.analysis.folds_branches => Outcome::Takes(edge),
            _ => Outcome::Stays(Reason::Escapes),
        }
    }
}
