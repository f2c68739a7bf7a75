//! Building a function through a stack of reducers.

use super::{
    flow::{Arrival, Time},
    promises,
    reducer::{Operation, Reducer, Reducers, Reduction},
    scope::Scope,
};
use crate::{
    Block, Const, Edge, Exit, Function, Inst, Kinds, Op, Origin, PassContext, Reason, Regions,
    Shape, Type, Value, ValueList,
};

/// Builds a function, and optimizes each instruction as it arrives.
///
/// It starts in the entry block. End each block with a terminator, and then [`bind`](Self::bind)
/// the next, in any order in which a block follows its forward predecessors. An edge may be emitted
/// without arguments: before binding its target, give that its parameters and push the arguments
/// onto the [`incoming`](Self::incoming) edges.
///
/// An instruction can end its block early, as a guard that must fail does. From then until the next
/// `bind` the position is not [reachable](Self::is_reachable), and emitting does nothing.
///
/// It checks no types: [`verify`](crate::verify()) does that, once the function is complete.
///
/// ```
/// use scuttle_ir::emit::{Emitter, Reducers};
/// use scuttle_ir::{Edge, Function, FunctionId, Kinds, Op, PassContext, Type, verify};
///
/// let function = Function::new("or_zero", FunctionId(0), &[Type::Tagged], &[Type::Tagged]);
/// let mut context = PassContext::default();
/// let mut e = Emitter::new(function, Reducers::new(), &mut context);
/// let x = e.function().params()[0];
/// let [object, other] = [(); 2].map(|()| e.function_mut().add_block());
/// let test = e.value(Op::IsObject, &[x]);
/// e.branch(test, Edge::new(object, []), Edge::new(other, []));
///
/// assert!(e.bind(object));
/// assert_eq!((e.kinds(x), e.decide(test)), (Kinds::OBJECT, Some(true)));
/// e.effect(Op::Return, &[x]);
///
/// assert!(e.bind(other));
/// assert_eq!(e.decide(test), Some(false));
/// e.effect(Op::Unreachable, &[]);
/// assert_eq!(verify(&e.finish()), Ok(()));
/// ```
pub struct Emitter<'c, R = Reducers> {
    /// The origin that instructions get.
    pub origin: Origin,
    pub(super) scope: Scope<'c>,
    pub(super) reducer: R,
    is_reachable: bool,
    loops: Vec<(Block, Regions)>,
    /// When the last irreducible block was bound.
    last_irreducible: Time,
}

/// The function and the position.
impl<'c, R: Reducer> Emitter<'c, R> {
    /// An emitter at the start of `function`, with new reducers. With none, it appends every
    /// instruction as it is, but still knows what guards and branches prove.
    ///
    /// # Panics
    /// If the entry block is not empty.
    pub fn new(function: Function, reducer: R, context: &'c mut PassContext) -> Self {
        assert!(
            function[function.entry()].insts.is_empty(),
            "`{}` has instructions already",
            function.name
        );
        Self::start(Scope::new(function, context, None), reducer)
    }

    pub(super) fn start(mut scope: Scope<'c>, mut reducer: R) -> Self {
        reducer.enter(&mut scope, Arrival::Closed);
        Self {
            origin: Origin::default(),
            scope,
            reducer,
            is_reachable: true,
            loops: Vec::new(),
            last_irreducible: 0,
        }
    }

    /// The function so far.
    #[inline]
    pub fn function(&self) -> &Function {
        &self.scope.function
    }

    /// The function, to add blocks, parameters, arguments, constants, frame states, shapes and
    /// inlined rows to. An instruction that is inserted through it, as to box an edge's argument,
    /// must write nothing and take no object.
    #[inline]
    pub fn function_mut(&mut self) -> &mut Function {
        &mut self.scope.function
    }

    /// The context that rewrites ask for fuel.
    #[inline]
    pub fn context(&mut self) -> &mut PassContext {
        self.scope.context
    }

    /// The block that instructions go to, if the position is reachable.
    #[inline]
    pub fn block(&self) -> Option<Block> {
        self.is_reachable.then(|| self.scope.block())
    }

    /// Whether there is a current block that has not ended.
    #[inline]
    pub fn is_reachable(&self) -> bool {
        self.is_reachable
    }

    /// The source and the index of each edge into `block` so far, latest first. A decided branch
    /// has only the edge that it takes, and the edges of another may have changed places.
    #[inline]
    pub fn incoming(&self, block: Block) -> impl Iterator<Item = (Block, usize)> + Clone {
        self.scope.incoming(block)
    }

    /// The function. Every block that has an edge must have been bound and ended.
    ///
    /// # Panics
    /// With debug assertions, if it sees that a promise made to [`bind_loop`](Self::bind_loop) was
    /// broken.
    pub fn finish(mut self) -> Function {
        self.reducer.finish(&mut self.scope);
        if cfg!(debug_assertions) {
            promises::check(&self.scope, &self.loops);
        }
        self.scope.function
    }
}

/// Starting blocks. Each of these panics if the position is still reachable, or if the block has
/// been bound before.
impl<R: Reducer> Emitter<'_, R> {
    /// Starts `block`, all of whose edges have been emitted and have their arguments. Tells whether
    /// it has any, and so is reachable.
    pub fn bind(&mut self, block: Block) -> bool {
        let dominator = self.scope.flow.dominator_of_sources(block);
        self.enter(block, dominator, Arrival::Closed)
    }

    /// Starts the header of a natural loop, whose forward edges have been emitted. Back edges come
    /// later. Tells whether it is reachable. Nothing is known of its parameters.
    ///
    /// The caller promises that the header dominates every later edge into it, and that the loop
    /// writes only `writes` in objects and raw memory that exist before it. Stores to objects that
    /// the loop allocates do not count. [`finish`](Self::finish) checks the stores whose object is
    /// defined before the loop; calls and other stores are taken on trust.
    pub fn bind_loop(&mut self, block: Block, writes: Regions) -> bool {
        if cfg!(debug_assertions) {
            self.loops.push((block, writes));
        }
        let dominator = self.scope.flow.dominator_of_sources(block);
        self.enter(block, dominator, Arrival::Loop(writes))
    }

    /// Starts a block that may get later edges from anywhere. It counts as reachable even if it
    /// has none yet. Only what holds at the end of the entry block is known in it, and nothing of
    /// memory.
    pub fn bind_irreducible(&mut self, block: Block) {
        self.enter(block, Some(self.function().entry()), Arrival::Irreducible);
    }

    pub(super) fn enter(
        &mut self,
        block: Block,
        dominator: Option<Block>,
        arrival: Arrival,
    ) -> bool {
        assert!(
            !self.is_reachable && !self.scope.flow.is_entered(block),
            "`{}`: {block} is bound twice, or before {} has ended",
            self.function().name,
            self.scope.block()
        );
        let Some(dominator) = dominator else {
            return false;
        };
        self.scope.enter(block, dominator, arrival);
        if arrival == Arrival::Irreducible {
            self.last_irreducible = self.scope.now();
        }
        self.is_reachable = true;
        self.reducer.enter(&mut self.scope, arrival);
        true
    }
}

/// Instructions.
impl<R: Reducer> Emitter<'_, R> {
    /// Emits any operation that needs no edges, and gives a value of each of the types `results`.
    /// Those may be earlier values or constants; where the position is unreachable, they are zeros.
    ///
    /// `exit` is called only if an instruction is appended that [has one](Op::has_exit). The boxes
    /// in its frame states may then be replaced by their contents.
    #[inline]
    pub fn emit(
        &mut self,
        op: Op,
        args: &[Value],
        results: &[Type],
        exit: impl FnOnce(&mut Function) -> Exit,
    ) -> ValueList {
        match self.prepare(op, args, results) {
            Prepared::Answered(values) => values,
            Prepared::Made(inst) => {
                let function = &mut self.scope.function;
                if function[inst].op.has_exit() {
                    function[inst].exit = Some(exit(function));
                }
                self.append(inst);
                self.function()[inst].results.clone()
            }
        }
    }

    /// Emits an operation that has one result and no exit.
    ///
    /// # Panics
    /// If it has an exit, or [`Function::result_type`] gives none.
    pub fn value(&mut self, op: Op, args: &[Value]) -> Value {
        let ty = self.function().result_type(op, args);
        let ty = ty.expect("the operation has one result");
        self.emit(op, args, &[ty], no_exit)[0]
    }

    /// Emits an operation that has no result, exit or edge.
    ///
    /// # Panics
    /// If it has an exit.
    pub fn effect(&mut self, op: Op, args: &[Value]) {
        self.emit(op, args, &[], no_exit);
    }

    /// Exits unless `condition` equals `expect`.
    #[inline]
    pub fn guard(
        &mut self,
        condition: Value,
        expect: bool,
        reason: Reason,
        exit: impl FnOnce(&mut Function) -> Exit,
    ) {
        self.emit(Op::Guard { expect, reason }, &[condition], &[], exit);
    }

    /// Ends the block with a terminator that has no exit, and gives that block if it was reachable.
    /// Its `edges` then tell which of these are left.
    ///
    /// # Panics
    /// If an edge that is left leads to a block that was bound as having all its edges, or is seen
    /// to enter a natural loop from the side.
    pub fn terminate(
        &mut self,
        op: Op,
        args: &[Value],
        edges: impl IntoIterator<Item = Edge>,
    ) -> Option<Block> {
        let block = self.block()?;
        self.scope.function[block].edges.extend(edges);
        self.effect(op, args);
        Some(block)
    }

    /// Ends the block with [`Op::Jump`], as [`terminate`](Self::terminate) does.
    pub fn jump(&mut self, target: Block, args: &[Value]) -> Option<Block> {
        self.terminate(Op::Jump, &[], [Edge::new(target, args)])
    }

    /// Ends the block with [`Op::Branch`], as [`terminate`](Self::terminate) does.
    pub fn branch(&mut self, condition: Value, if_true: Edge, if_false: Edge) -> Option<Block> {
        self.terminate(Op::Branch, &[condition], [if_true, if_false])
    }

    fn prepare(&mut self, op: Op, args: &[Value], results: &[Type]) -> Prepared {
        if !self.is_reachable {
            let function = &mut self.scope.function;
            let zero = |&ty: &Type| function.constant(function.default_of(ty));
            return Prepared::Answered(results.iter().map(zero).collect());
        }
        let mut operation = Operation {
            op,
            args: ValueList::from_slice(args),
            result: (results.len() == 1).then(|| results[0]),
            original: None,
        };
        match self.reduce(&mut operation) {
            Outcome::Keep => {
                let function = &mut self.scope.function;
                let inst = function.add_inst(operation.op, &[], results, self.origin);
                function[inst].args = operation.args;
                Prepared::Made(inst)
            }
            Outcome::Replace(value) => Prepared::Answered([value].into()),
            Outcome::Remove => Prepared::Answered(ValueList::new()),
        }
    }

    /// Asks the reducers, and carries out what they decide about edges.
    #[inline(always)]
    pub(super) fn reduce(&mut self, operation: &mut Operation) -> Outcome {
        match self.reducer.reduce(&mut self.scope, operation) {
            Reduction::Keep => {}
            Reduction::Replace(value) => return Outcome::Replace(value),
            Reduction::Remove => return Outcome::Remove,
            Reduction::Take(index) => self.take_edge(operation, index),
            Reduction::GuardAgainst(index) => {
                self.guard_against(operation.args[0], index);
                self.take_edge(operation, 1 - index);
            }
        }
        Outcome::Keep
    }

    fn take_edge(&mut self, operation: &mut Operation, index: usize) {
        operation.op = Op::Jump;
        operation.args.clear();
        let block = self.scope.block();
        let edges = &mut self.scope.function[block].edges;
        edges.swap(0, index);
        edges.truncate(1);
        edges[0].weight = 1;
    }

    fn guard_against(&mut self, condition: Value, index: usize) {
        let block = self.scope.block();
        let function = &mut self.scope.function;
        let target = function[block].edges[index].target;
        let deopt = &function[function[target].insts[0]];
        let Op::Deopt(reason) = deopt.op else {
            panic!("`{}`: a reducer took {target} for a deopt", function.name);
        };
        let (origin, exit) = (deopt.origin, deopt.exit.clone());
        let expect = index == 1;
        let guard = function.add_inst(Op::Guard { expect, reason }, &[condition], &[], origin);
        function[guard].exit = exit;
        self.append(guard);
    }

    #[inline(always)]
    pub(super) fn append(&mut self, inst: Inst) {
        self.scope.append(inst);
        if self.function()[inst].op.is_terminator() {
            self.end_block(inst);
        }
        self.reducer.record(&mut self.scope, inst);
    }

    fn end_block(&mut self, terminator: Inst) {
        self.is_reachable = false;
        let block = self.scope.block();
        let Scope { function, flow, .. } = &mut self.scope;
        if matches!(function[terminator].op, Op::Deopt(_)) {
            function[block].edges.clear();
        }
        for (index, edge) in function[block].edges.iter().enumerate() {
            let target = edge.target;
            if flow.is_entered(target) {
                // Below an irreducible block, dominators are not known.
                let may_dominate =
                    flow.start(target) <= self.last_irreducible || flow.dominates(target, block);
                assert!(
                    flow.is_open(target) && may_dominate,
                    "`{}`: {target} was not bound for an edge from {block}",
                    function.name
                );
            }
            flow.add_edge(index, target);
        }
    }
}

/// What is known at the current position. Where that is unreachable, the answers mean nothing.
impl<R: Reducer> Emitter<'_, R> {
    /// What `condition` is here, if that is known.
    #[inline]
    pub fn decide(&self, condition: Value) -> Option<bool> {
        self.scope.decide(condition)
    }

    /// The kinds that the tagged `value` can have here.
    #[inline]
    pub fn kinds(&self, value: Value) -> Kinds {
        self.scope.kinds(value)
    }

    /// The constant that `value` is, or has been shown to equal here.
    #[inline]
    pub fn constant(&self, value: Value) -> Option<Const> {
        self.scope.constant(value)
    }

    /// The constant or the box that `value` has been shown to equal here, or else `value`.
    #[inline]
    pub fn simplest(&self, value: Value) -> Value {
        self.scope.equal(value).unwrap_or(value)
    }

    /// A shape that `object` has had, which [`Op::ShapeOf`] may give if it is `stable`.
    #[inline]
    pub fn stable_shape(&self, object: Value) -> Option<Shape> {
        self.scope.stable_shape(object)
    }

    /// The shape that `object` has here, if a reducer knows it.
    pub fn shape(&mut self, object: Value) -> Option<Shape> {
        let shape = self.lookup(Op::ShapeOf { stable: false }, &[object])?;
        let bits = self.function().as_int(shape)?;
        Some(Shape(bits as u32))
    }

    /// What an operation with one result, such as a load, would give here, if the reducers know
    /// that without running it. Nothing is emitted.
    pub fn lookup(&mut self, op: Op, args: &[Value]) -> Option<Value> {
        if !self.is_reachable {
            return None;
        }
        let mut operation = Operation {
            op,
            args: ValueList::from_slice(args),
            result: Some(self.function().result_type(op, args)?),
            original: None,
        };
        match self.reducer.reduce(&mut self.scope, &mut operation) {
            Reduction::Replace(value) => Some(self.simplest(value)),
            _ => None,
        }
    }
}

pub(super) enum Outcome {
    Keep,
    Replace(Value),
    Remove,
}

enum Prepared {
    /// The results of an operation that need not run.
    Answered(ValueList),
    /// An instruction that lacks only its exit and its place.
    Made(Inst),
}

fn no_exit(function: &mut Function) -> Exit {
    panic!(
        "`{}`: an operation that has an exit must go through `Emitter::emit`",
        function.name
    )
}
