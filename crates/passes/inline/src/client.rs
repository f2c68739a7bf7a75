//! What the inliner asks of the client.

use scuttle_ir::{
    Builder, Function, FunctionId, HeapRef, Inst, InstData, Invoke, Op, Reason, Shape, Type, Value,
};

/// Something that a call can reach.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub struct Target {
    /// The source function, by which recursion is recognized.
    pub function: FunctionId,
    /// Anything else that the client needs to find the body.
    pub data: u64,
}

impl Target {
    /// `function`, with zero for its data.
    pub const fn new(function: FunctionId) -> Self {
        Self { function, data: 0 }
    }

    /// Sets [`data`](Self::data).
    #[must_use]
    pub const fn with_data(mut self, data: u64) -> Self {
        self.data = data;
        self
    }
}

impl From<FunctionId> for Target {
    fn from(function: FunctionId) -> Self {
        Self::new(function)
    }
}

/// A fact about a callee that decides its target.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Test {
    /// It is this object.
    Constant(HeapRef),
    /// It is an object of this shape, which no `set_shape` ever gives or takes away.
    Shape(Shape),
}

impl Test {
    /// The callee, if the test leaves only one.
    pub const fn constant(self) -> Option<HeapRef> {
        match self {
            Self::Constant(callee) => Some(callee),
            Self::Shape(_) => None,
        }
    }
}

/// A target that a site has reached.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Candidate {
    /// The target.
    pub target: Target,
    /// How to tell that the callee leads to it.
    pub test: Test,
    /// How often it was reached, relative to the site's other targets.
    pub weight: u32,
}

impl Candidate {
    /// `target`, to which a callee that passes `test` has led `weight` times.
    pub const fn new(target: Target, test: Test, weight: u32) -> Self {
        Self {
            target,
            test,
            weight,
        }
    }
}

/// What to do with a callee that passes no candidate's test.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Miss {
    /// None is expected: exit, to a [`Resume::Invoke`](scuttle_ir::Resume::Invoke) frame that has
    /// the function and position of the call.
    Exit(Reason),
    /// Call it. The weight is on the scale of the candidates'.
    Call(u32),
}

/// What a site has called so far.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Feedback {
    /// The targets, in any order.
    pub candidates: Vec<Candidate>,
    /// What to do with any other callee.
    pub miss: Miss,
}

impl Feedback {
    /// Feedback for a site that has reached `candidates`.
    pub fn new(candidates: impl Into<Vec<Candidate>>, miss: Miss) -> Self {
        let candidates = candidates.into();
        Self { candidates, miss }
    }

    /// Feedback for a site about which nothing useful is known.
    pub fn unknown() -> Self {
        Self::new([], Miss::Call(1))
    }
}

/// An `invoke` or a `tail_invoke` in the function being compiled.
#[derive(Clone, Copy, Debug)]
pub struct CallSite<'f> {
    function: &'f Function,
    inst: Inst,
    invoke: Invoke,
}

impl<'f> CallSite<'f> {
    /// The call that `inst` is, if it is one.
    pub fn new(function: &'f Function, inst: Inst) -> Option<Self> {
        let (Op::Invoke(invoke) | Op::TailInvoke(invoke)) = function[inst].op else {
            return None;
        };
        Some(Self {
            function,
            inst,
            invoke,
        })
    }

    /// The function being compiled.
    pub fn function(self) -> &'f Function {
        self.function
    }

    /// The instruction.
    pub fn inst(self) -> Inst {
        self.inst
    }

    /// Its attributes, among them the client's name for the site.
    pub fn invoke(self) -> Invoke {
        self.invoke
    }

    /// Whether no frame of the compiled function waits for it.
    pub fn is_tail(self) -> bool {
        self.function[self.inst].op.is_terminator()
    }

    /// The callee, then the arguments.
    pub fn operands(self) -> &'f [Value] {
        let all = &self.function[self.inst].args;
        &all[..all.len() - usize::from(self.invoke.observed)]
    }

    /// The values that a stack walk can read during the call, those of outer frames first.
    pub fn observed(self) -> &'f [Value] {
        &self.function[self.inst].args[self.operands().len()..]
    }

    /// Whether the callee or an argument is a new object, or is read from one, which inlining
    /// might let be removed.
    pub fn has_fresh_operand(self) -> bool {
        let mut operands = self.operands().iter();
        operands.any(|&it| crate::policy::allocation_behind(self.function, it).is_some())
    }

    /// The parameter types of a body for this call.
    pub fn param_types(self) -> Vec<Type> {
        self.types(self.operands())
    }

    /// The result types of a body for this call.
    pub fn result_types(self) -> Vec<Type> {
        if self.is_tail() {
            return self.function.results.clone();
        }
        self.types(&self.function[self.inst].results)
    }

    fn types(self, values: &[Value]) -> Vec<Type> {
        values.iter().map(|&it| self.function.ty(it)).collect()
    }
}

/// The client's knowledge of its functions. Only [`expand`](Self::expand) is needed for correct code.
pub trait Callees {
    /// Appends the machine-level call for `invoke` and returns a value for each of its results.
    ///
    /// It may add blocks, and leaves the builder in the one where the code goes on. It can reuse the
    /// instruction's exit and observed operands. For a `tail_invoke` it ends every block and returns
    /// nothing. The builder's origin is that of the instruction.
    fn expand(&mut self, builder: &mut Builder<'_>, invoke: &InstData) -> Vec<Value>;

    /// The target of a callee of which the IR proves `test`.
    fn target_of(&mut self, test: Test) -> Option<Target> {
        let _ = test;
        None
    }

    /// What `site` has called.
    fn feedback(&mut self, site: CallSite<'_>) -> Feedback {
        let _ = site;
        Feedback::unknown()
    }

    /// How often `site` runs in one call of the body that it was written in. Without an answer it
    /// is estimated from edge weights.
    fn frequency(&mut self, site: CallSite<'_>) -> Option<f64> {
        let _ = site;
        None
    }

    /// About how many instructions the body of `target` has, unless it must not be inlined.
    fn size(&mut self, target: Target) -> Option<usize> {
        let _ = target;
        None
    }

    /// The body of `target`, specialized to `site` and, if it is known, to the `callee`.
    ///
    /// It takes the site's [parameter types](CallSite::param_types), returns its
    /// [result types](CallSite::result_types), and has the caller's default value and numbering of
    /// heap objects and functions. Its outermost frame states have no parent. It is not inlined if
    /// it has a `tail_call` and the site is not a tail call.
    fn body(
        &mut self,
        target: Target,
        site: CallSite<'_>,
        callee: Option<HeapRef>,
    ) -> Option<Function> {
        let _ = (target, site, callee);
        None
    }
}
