//! The state of a running program, and the ways to run it.

mod calls;
mod classes;
mod ops;

use std::io::Write;
use std::rc::Rc;
use std::time::Instant;

use crate::shape::Shapes;
use crate::value::{Closure, Native, Value};
use crate::{Program, RunError, TraceLine};

/// Runs one [`Program`].
pub struct Vm {
    program: Program,
    /// The slots of all frames.
    stack: Vec<Value>,
    /// The calls in progress, innermost last. They take no native stack.
    frames: Vec<Frame>,
    /// By the index of their name; `None` until defined.
    globals: Vec<Option<Value>>,
    shapes: Shapes,
    output: Box<dyn Write>,
    started: Instant,
}

struct Frame {
    closure: Rc<Closure>,
    /// The index of its next op.
    position: usize,
    /// The index of its slot 0 in the stack.
    base: usize,
}

/// An error that has no stack trace yet. The box keeps each op's result small.
type Fault = Box<RunError>;

#[cold]
fn fault(message: impl Into<String>) -> Fault {
    Box::new(RunError::Program {
        message: message.into(),
        trace: Vec::new(),
    })
}

impl Vm {
    /// A machine that is about to run the first op of `program`, and prints to `output`.
    pub fn new(program: Program, output: Box<dyn Write>) -> Self {
        let mut globals = vec![None; program.names.len()];
        if let Some(name) = program.names.find("clock") {
            globals[name.index()] = Some(Value::Native(Rc::new(Native {
                arity: 0,
                function: |vm, _| Value::Number(vm.started.elapsed().as_secs_f64()),
            })));
        }
        let closure = Rc::new(Closure {
            function: program.script.clone(),
            captures: Box::default(),
        });
        Self {
            program,
            stack: vec![Value::Closure(closure.clone())],
            frames: vec![Frame {
                closure,
                position: 0,
                base: 0,
            }],
            globals,
            shapes: Shapes::default(),
            output,
            started: Instant::now(),
        }
    }

    /// Runs the rest of the program, and flushes its output, also after an error.
    ///
    /// # Errors
    /// A runtime error or a failure to print, either of which ends the program.
    pub fn run(&mut self) -> Result<(), RunError> {
        let outcome = self.run_until_depth(0);
        let flushed = self.output.flush();
        outcome.and(flushed.map_err(RunError::Output))
    }

    /// Runs the innermost call until it returns, from wherever it is.
    ///
    /// # Errors
    /// As for [`run`](Self::run).
    pub fn finish_frame(&mut self) -> Result<(), RunError> {
        self.run_until_depth(self.depth().saturating_sub(1))
    }

    /// Runs one op, unless the program has ended. A call stops before the callee's first op.
    ///
    /// # Errors
    /// As for [`run`](Self::run).
    pub fn step(&mut self) -> Result<(), RunError> {
        if self.frames.is_empty() {
            return Ok(());
        }
        self.run_ops::<true>().map_err(|fault| self.unwind(*fault))
    }

    /// The number of calls in progress, the top level included. It is zero once the program has ended.
    pub fn depth(&self) -> usize {
        self.frames.len()
    }

    fn run_until_depth(&mut self, depth: usize) -> Result<(), RunError> {
        while self.frames.len() > depth {
            if let Err(fault) = self.run_ops::<false>() {
                return Err(self.unwind(*fault));
            }
        }
        Ok(())
    }

    /// Ends every call, and records it in the error's stack trace.
    fn unwind(&mut self, mut error: RunError) -> RunError {
        if let RunError::Program { trace, .. } = &mut error {
            for frame in self.frames.iter().rev() {
                let function = &frame.closure.function;
                trace.push(TraceLine {
                    line: function.lines[frame.position - 1],
                    function: function.name.clone(),
                });
            }
        }
        self.frames.clear();
        self.stack.clear();
        error
    }

    fn pop(&mut self) -> Value {
        self.stack.pop().expect("the op has its operands")
    }

    /// Drops the top value where it is, which is quicker than moving it out first.
    #[inline]
    fn discard(&mut self) {
        self.stack.truncate(self.stack.len() - 1);
    }

    fn top(&mut self) -> &mut Value {
        self.stack.last_mut().expect("the op has its operands")
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn start(source: &str) -> Vm {
        Vm::new(crate::compile(source).unwrap(), Box::new(std::io::sink()))
    }

    fn global(vm: &Vm, name: &str) -> Value {
        let name = vm.program.names.find(name).unwrap();
        vm.globals[name.index()].clone().unwrap()
    }

    #[test]
    fn a_frame_can_be_finished_from_every_position() {
        let source = "
            class Sum { init() { this.total = 0; } add(n) { this.total = this.total + n; } }
            fun sum(limit) {
                var sum = Sum();
                var i = 1;
                fun next() { sum.add(i); i = i + 1; }
                while (i <= limit) next();
                return sum.total;
            }
            var result = sum(3);";
        let mut deepest = 0;
        for steps in 0.. {
            let mut vm = start(source);
            for _ in 0..steps {
                vm.step().unwrap();
            }
            let depth = vm.depth();
            deepest = deepest.max(depth);
            for remaining in (0..depth).rev() {
                vm.finish_frame().unwrap();
                assert_eq!(vm.depth(), remaining);
            }
            assert_eq!(global(&vm, "result").to_string(), "6");
            if depth == 0 {
                break;
            }
        }
        assert_eq!(deepest, 4);
    }

    #[test]
    fn only_a_cycle_outlives_its_last_use() {
        let holders_after = |body: &str| {
            let mut vm = start(&format!(
                "class Box {{ get() {{}} }} var probe = Box(); fun f(p) {{ {body} }} f(probe);"
            ));
            vm.run().unwrap();
            let Value::Instance(probe) = global(&vm, "probe") else {
                panic!("the probe is an instance");
            };
            // The global and this function have one reference each.
            Rc::strong_count(&probe) - 2
        };
        for body in [
            "var box = Box(); box.item = p; box.other = p.get;",
            "fun down(n) { if (n > 0) down(n - 1); return p; } down(3);",
            "fun set() { p = p; } set();",
            "class A { m() { return p; } } class B < A { m() { super.m(); } } B().m();",
        ] {
            assert_eq!(holders_after(body), 0, "{body}");
        }
        assert_eq!(holders_after("var b = Box(); b.p = p; b.b = b;"), 1);
    }
}
