//! A tree to bytecode.
//!
//! Registers are a stack: the variables in scope at the bottom, temporaries above them. Until a
//! function is finished, the target in each jump is the number of a [`Label`].

mod assign;
mod branch;
mod expression;
mod names;
mod statement;
mod table;
mod variables;

use std::rc::Rc;

use rustc_hash::FxHashMap;

use crate::ast::{
    Chunk, ConstantKey, Expr, ExprId, ExprKind, ExprList, FunctionBody, LabelId, Location, VarId,
    Variable,
};
use crate::meter::{Meter, hashed_size};
use crate::{
    Capture, CaptureSource, Const, Constant, FIRST_CAPACITY, Function, Op, Reg, Result,
    SyntaxError, Target, limit_message, limits,
};

pub(crate) fn generate(chunk: &Chunk, text: &Rc<[u8]>, meter: &Meter) -> Result<Rc<Function>> {
    let (mut main, _) = Generator::new(chunk, &chunk.main, 1, text, meter).function()?;
    let is_cell = chunk.bindings.variables[0].is_cell();
    main.captures = vec![Capture {
        source: CaptureSource::Capture(0),
        is_cell,
    }];
    main.last_line = 0;
    Ok(Rc::new(main))
}

/// A position in the code that may not be known yet.
#[derive(Clone, Copy, PartialEq, Eq)]
struct Label(Target);

/// Where a variable's value, or its cell, is found.
#[derive(Clone, Copy)]
enum Storage {
    Register(Reg),
    Capture(u8),
    RunningClosure,
}

struct Generator<'a> {
    chunk: &'a Chunk,
    body: &'a FunctionBody,
    meter: &'a Meter<'a>,
    /// What the meter has been told of this function.
    metered_bytes: usize,
    depth: usize,
    out: Function,
    /// The first register that is not in use.
    free: u8,
    /// The source of the ops being emitted.
    at: Location,
    captured: Vec<VarId>,
    constants: FxHashMap<ConstantKey, Const>,
    label_positions: Vec<usize>,
    source_labels: FxHashMap<LabelId, Label>,
    /// For each loop around here, where `break` goes and the first register that it leaves.
    loops: Vec<(Label, Reg)>,
    /// The registers in scope that may have to be closed.
    closable: Vec<Reg>,
    /// The positions in the function's locals of those whose scopes have not ended.
    open_locals: Vec<usize>,
}

impl<'a> Generator<'a> {
    fn new(
        chunk: &'a Chunk,
        body: &'a FunctionBody,
        depth: usize,
        text: &Rc<[u8]>,
        meter: &'a Meter<'a>,
    ) -> Box<Self> {
        Box::new(Self {
            chunk,
            body,
            meter,
            metered_bytes: 0,
            depth,
            out: Function {
                params: body.params.len() as u8,
                is_vararg: body.is_vararg,
                first_line: body.first_line,
                last_line: body.body.end.line,
                text: text.clone(),
                span: body.span,
                name: body.name.clone(),
                code: Vec::with_capacity(FIRST_CAPACITY),
                lines: Vec::with_capacity(FIRST_CAPACITY),
                spans: Vec::with_capacity(FIRST_CAPACITY),
                live_registers: Vec::with_capacity(FIRST_CAPACITY),
                ..Function::default()
            },
            free: 0,
            at: Location {
                line: body.first_line.max(1),
                span: body.span,
            },
            captured: Vec::new(),
            constants: FxHashMap::default(),
            label_positions: Vec::new(),
            source_labels: FxHashMap::default(),
            loops: Vec::new(),
            closable: Vec::new(),
            open_locals: Vec::new(),
        })
    }

    /// The function, but for its captures, and the variables that those must be.
    fn function(&mut self) -> Result<(Function, Vec<VarId>)> {
        let body = self.body;
        self.reserve(body.params.len())?;
        self.bring_into_scope(&body.params);
        self.statements(&body.body)?;
        self.at = body.body.end;
        self.return_statement(&[])?;
        self.close_scopes(Reg(0));
        self.list_upvalues()?;
        self.check_size()?;
        self.resolve_jumps();
        self.meter.subtract(self.working_bytes());
        // A chunk has one main function, so the spare room of a short one is not worth a copy.
        if self.depth > 1 || self.out.code.len() > FIRST_CAPACITY {
            self.out.shrink_to_fit();
        }
        Ok((
            std::mem::take(&mut self.out),
            std::mem::take(&mut self.captured),
        ))
    }

    fn closure(&mut self, body: &'a FunctionBody, dst: Reg) -> Result<()> {
        let (mut function, captured) =
            Generator::new(self.chunk, body, self.depth + 1, &self.out.text, self.meter)
                .function()?;
        function.captures.reserve_exact(captured.len());
        for variable in captured {
            let source = match self.storage(variable)? {
                Storage::Register(reg) => CaptureSource::Register(reg),
                Storage::Capture(index) => CaptureSource::Capture(index),
                Storage::RunningClosure => CaptureSource::Enclosing,
            };
            function.captures.push(Capture {
                source,
                is_cell: self.variable(variable).is_cell(),
            });
        }
        let child = self.out.children.len() as u32;
        self.out.children.push(Rc::new(function));
        self.emit(Op::Closure { dst, child });
        Ok(())
    }

    fn expr(&self, id: ExprId) -> &'a Expr {
        &self.chunk.exprs[id.0 as usize]
    }

    fn list(&self, list: ExprList) -> &'a [ExprId] {
        &self.chunk.parts[list]
    }

    fn literal(&self, id: ExprId) -> Option<&'a Constant> {
        match self.expr(id).kind {
            ExprKind::Literal(value) => Some(&self.chunk.parts[value]),
            _ => None,
        }
    }

    fn variable(&self, id: VarId) -> &'a Variable {
        &self.chunk.bindings.variables[id.0 as usize]
    }

    fn storage(&mut self, id: VarId) -> Result<Storage> {
        let variable = self.variable(id);
        if variable.depth == self.depth {
            return Ok(Storage::Register(variable.reg));
        }
        if self.body.own_variable == Some(id) && !variable.is_cell() {
            return Ok(Storage::RunningClosure);
        }
        let index = self
            .captured
            .iter()
            .position(|&other| other == id)
            .unwrap_or_else(|| {
                self.captured.push(id);
                self.captured.len() - 1
            });
        if index >= limits::CAPTURES {
            return Err(self.limit_error("upvalues", limits::CAPTURES));
        }
        Ok(Storage::Capture(index as u8))
    }

    fn limit_error(&self, what: &str, limit: usize) -> Box<SyntaxError> {
        SyntaxError::new(
            self.at.line,
            limit_message(what, limit, self.body.first_line),
        )
    }

    fn check_size(&mut self) -> Result<()> {
        if self.out.code.len().max(self.label_positions.len()) > limits::OPS {
            return Err(self.limit_error("operations", limits::OPS));
        }
        let bytes = self.out.bytes() + self.working_bytes();
        self.meter.add(bytes - self.metered_bytes);
        self.metered_bytes = bytes;
        self.meter.check(self.at.line)
    }

    /// The memory that is freed when the function is finished.
    fn working_bytes(&self) -> usize {
        self.constants.len() * hashed_size::<(ConstantKey, Const)>()
            + self.source_labels.len() * hashed_size::<(LabelId, Label)>()
            + size_of_val(&self.label_positions[..])
    }

    /// Takes `count` registers and returns the first.
    fn reserve(&mut self, count: usize) -> Result<Reg> {
        let first = Reg(self.free);
        if first.index() + count >= limits::REGISTERS {
            let message = "function or expression needs too many registers";
            return Err(SyntaxError::new(self.at.line, message));
        }
        self.free += count as u8;
        self.out.frame_size = self.out.frame_size.max(self.free);
        Ok(first)
    }

    fn constant(&mut self, value: &Constant) -> Const {
        if self.constants.is_empty() {
            self.constants.reserve(FIRST_CAPACITY);
            self.out.constants.reserve(FIRST_CAPACITY);
        }
        *self.constants.entry(value.into()).or_insert_with(|| {
            self.out.constants.push(value.clone());
            Const(self.out.constants.len() as u32 - 1)
        })
    }

    fn emit(&mut self, op: Op) {
        // A register that is reserved for the op's result still holds whatever it held last.
        let mut live = self.free;
        op.for_each_write(|reg| {
            if reg.0 + 1 == self.free && !self.is_in_scope(reg) {
                live = reg.0;
            }
        });
        op.for_each_read(&self.out, |reg| live = live.max(reg.0 + 1));
        self.out.code.push(op);
        self.out.lines.push(self.at.line);
        self.out.spans.push(self.at.span);
        self.out.live_registers.push(live);
    }

    fn copy(&mut self, dst: Reg, src: Reg) {
        if dst != src {
            self.emit(Op::Move { dst, src });
        }
    }

    fn new_label(&mut self) -> Label {
        self.label_positions.push(0);
        Label(Target::new(self.label_positions.len() - 1))
    }

    fn bind(&mut self, label: Label) {
        self.label_positions[label.0.pc()] = self.out.code.len();
    }

    fn jump(&mut self, label: Label) {
        self.emit(Op::Jump { target: label.0 });
    }

    fn bind_loop_header(&mut self, label: Label) {
        self.bind(label);
        self.emit(Op::Loop {
            last: Target::new(self.out.code.len()),
        });
    }

    /// Replaces labels by positions, and tells each loop header its last back edge.
    fn resolve_jumps(&mut self) {
        let code = &mut self.out.code;
        for pc in 0..code.len() {
            let Some(target) = code[pc].target_mut() else {
                continue;
            };
            let position = self.label_positions[target.pc()];
            *target = Target::new(position);
            if position <= pc {
                code[position] = Op::Loop {
                    last: Target::new(pc),
                };
            }
        }
    }
}
