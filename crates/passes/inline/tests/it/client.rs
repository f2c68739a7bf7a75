//! A client whose bodies are the functions of a file. Object `#n` and shape `n` lead to function
//! `n`, and a site's number is an index into a list of feedback.

use scuttle_inline::*;
use scuttle_ir::{
    Block, Builder, Call, CallConv, Edge, Effects, Function, FunctionId, HeapRef, InstData, Op,
    PassContext, Reason, Shape, Value, parse, verify,
};
use std::fmt::Write;

pub struct Client {
    pub functions: Vec<Function>,
    pub feedback: Vec<Feedback>,
}

pub fn constant(n: u32, weight: u32) -> Candidate {
    Candidate::new(FunctionId(n).into(), Test::Constant(HeapRef(n)), weight)
}

pub fn shape(n: u32, weight: u32) -> Candidate {
    Candidate::new(FunctionId(n).into(), Test::Shape(Shape(n)), weight)
}

pub const EXIT: Miss = Miss::Exit(Reason(9));

impl Client {
    pub fn new(text: &str, feedback: &[Feedback]) -> Self {
        Self {
            functions: parse(text).unwrap(),
            feedback: feedback.to_vec(),
        }
    }

    /// The first function after one round, and the reasons that were given.
    pub fn inline(&mut self, options: Options) -> (Function, Vec<String>) {
        let mut function = self.functions[0].clone();
        let (mut inliner, mut context) = (Inliner::new(options), PassContext::recording());
        inliner
            .round(&mut function, self, &mut context, Scope::All)
            .unwrap();
        inliner.finish(&function, &mut context);
        verify(&function).unwrap();
        let remarks = context.remarks.unwrap();
        (function, remarks.into_iter().map(|it| it.reason).collect())
    }

    pub fn check(mut self, expected: expect_test::Expect) {
        let (function, reasons) = self.inline(Options::default());
        let mut text = function.to_string();
        reasons
            .iter()
            .for_each(|why| writeln!(text, "; {why}").unwrap());
        expected.assert_eq(&text);
    }
}

impl Callees for Client {
    /// Makes the call in a block of its own.
    fn expand(&mut self, builder: &mut Builder<'_>, invoke: &InstData) -> Vec<Value> {
        let next: Block = builder.function.add_block();
        builder.terminate(Op::Jump, &[], [Edge::new(next, [])]);
        builder.block = next;
        let args = [&[builder.address(0x10)], &invoke.args[..]].concat();
        if invoke.op.is_terminator() {
            builder.terminate(Op::TailCall, &args, []);
            return Vec::new();
        }
        let types: Vec<_> = invoke
            .results
            .iter()
            .map(|&it| builder.function.ty(it))
            .collect();
        let call = Call::new(CallConv::Compiled, Effects::ALL).with_may_invalidate(true);
        let inst = builder.push(Op::Call(call), &args, &types, invoke.exit.clone());
        builder.function[inst].results.to_vec()
    }

    fn target_of(&mut self, test: Test) -> Option<Target> {
        let (Test::Constant(HeapRef(n)) | Test::Shape(Shape(n))) = test else {
            return None;
        };
        Some(FunctionId(n).into())
    }

    fn feedback(&mut self, site: CallSite<'_>) -> Feedback {
        let known = self.feedback.get(site.invoke().site.0 as usize);
        known.cloned().unwrap_or_else(Feedback::unknown)
    }

    fn size(&mut self, target: Target) -> Option<usize> {
        Some(self.functions.get(target.function.0 as usize)?.inst_count())
    }

    fn body(&mut self, target: Target, _: CallSite<'_>, _: Option<HeapRef>) -> Option<Function> {
        self.functions.get(target.function.0 as usize).cloned()
    }
}
