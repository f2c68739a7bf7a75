//! Scope analysis: which declaration each name means, and which label each `goto` reaches.
//!
//! The parser drives it. Errors are messages, to which the parser adds the position.

use rustc_hash::FxHashMap;

use crate::ast::{Attribute, Bindings, GotoId, Label, LabelId, VarId, Variable};
use crate::meter::{BLOCK_OVERHEAD, hashed_size};
use crate::{Name, Reg, Span, limit_message, limits};

pub(crate) struct Scopes {
    pub(crate) bindings: Bindings,
    /// The innermost is last. The first stands outside the main function and holds `_ENV`.
    functions: Vec<FunctionScope>,
}

#[derive(Default)]
struct FunctionScope {
    first_line: u32,
    /// The variables in scope. Each one's position is its register.
    active: Vec<VarId>,
    /// How many variables are declared but not yet in scope.
    upcoming: usize,
    upvalues: Vec<VarId>,
    blocks: Vec<BlockScope>,
    visible_labels: FxHashMap<Name, LabelId>,
    /// The jumps that wait for a label, each list in source order.
    waiting: FxHashMap<Name, Vec<WaitingGoto>>,
}

struct BlockScope {
    outer_variables: usize,
    first_goto: GotoId,
    labels: Vec<Name>,
}

struct WaitingGoto {
    id: GotoId,
    line: u32,
    /// The variables from this one on are declared after the jump.
    first_skipped: VarId,
}

fn text(name: &Name) -> std::borrow::Cow<'_, str> {
    String::from_utf8_lossy(name)
}

impl Scopes {
    pub(crate) fn new(environment: Name) -> Self {
        let functions = vec![FunctionScope::default()];
        let mut scopes = Self {
            bindings: Bindings::default(),
            functions,
        };
        let variable = scopes
            .declare(environment, Span::default(), Attribute::None)
            .expect("within the limit");
        scopes.activate(&[variable]);
        scopes
    }

    /// A bound on the memory of all that has been declared, and of the jumps.
    pub(crate) fn bytes(&self) -> usize {
        let Bindings {
            variables,
            labels,
            gotos,
        } = &self.bindings;
        let label = size_of::<Label>() + size_of::<Name>() + hashed_size::<(Name, LabelId)>();
        let waiting = hashed_size::<(Name, Vec<WaitingGoto>)>() + 4 * size_of::<WaitingGoto>();
        variables.len() * (size_of::<Variable>() + size_of::<VarId>() + BLOCK_OVERHEAD)
            + labels.len() * label
            + gotos.len() * (size_of::<Option<LabelId>>() + waiting + BLOCK_OVERHEAD)
    }

    fn function(&mut self) -> &mut FunctionScope {
        self.functions
            .last_mut()
            .expect("the outermost scope stays")
    }

    pub(crate) fn variable(&mut self, id: VarId) -> &mut Variable {
        &mut self.bindings.variables[id.0 as usize]
    }

    pub(crate) fn enter_function(&mut self, first_line: u32) {
        self.functions.push(FunctionScope {
            first_line,
            ..FunctionScope::default()
        });
        self.enter_block();
    }

    /// Gives the function's upvalues.
    pub(crate) fn leave_function(&mut self) -> Result<Vec<VarId>, String> {
        let function = self.functions.pop().expect("a function was entered");
        let waiting = function.waiting.iter();
        let firsts = waiting.filter_map(|(name, gotos)| Some((name, gotos.first()?)));
        match firsts.min_by_key(|(_, goto)| goto.id) {
            Some((name, WaitingGoto { line, .. })) => Err(format!(
                "no visible label '{}' for <goto> at line {line}",
                text(name)
            )),
            None => Ok(function.upvalues),
        }
    }

    pub(crate) fn enter_block(&mut self) {
        let first_goto = GotoId(self.bindings.gotos.len() as u32);
        let function = self.function();
        let outer_variables = function.active.len();
        function.blocks.push(BlockScope {
            outer_variables,
            first_goto,
            labels: Vec::new(),
        });
    }

    pub(crate) fn leave_block(&mut self) {
        let function = self.function();
        let block = function.blocks.pop().expect("a block was entered");
        function.active.truncate(block.outer_variables);
        for name in &block.labels {
            function.visible_labels.remove(name);
        }
    }

    /// Makes a variable, which names do not reach until it is activated.
    pub(crate) fn declare(
        &mut self,
        name: Name,
        span: Span,
        attribute: Attribute,
    ) -> Result<VarId, String> {
        let depth = self.functions.len() - 1;
        let function = self.function();
        let position = function.active.len() + function.upcoming;
        if position == limits::LOCALS {
            return Err(limit_message(
                "local variables",
                limits::LOCALS,
                function.first_line,
            ));
        }
        function.upcoming += 1;
        self.bindings.variables.push(Variable {
            name,
            span,
            attribute,
            depth,
            reg: Reg(position as u8),
            is_captured: false,
            is_assigned: false,
            literal: None,
        });
        Ok(VarId(self.bindings.variables.len() as u32 - 1))
    }

    pub(crate) fn activate(&mut self, variables: &[VarId]) {
        let function = self.function();
        function.upcoming -= variables.len();
        function.active.extend(variables);
    }

    /// Finds the variable that `name` means here, and notes a use from an inner function.
    pub(crate) fn resolve(&mut self, name: &Name) -> Option<VarId> {
        let variables = &self.bindings.variables;
        let in_scope = self.functions.iter().flat_map(|function| &function.active);
        // The lexer interns names.
        let id = *in_scope
            .rev()
            .find(|id| Name::ptr_eq(&variables[id.0 as usize].name, name))?;
        let depth = self.functions.len() - 1;
        let variable = self.variable(id);
        variable.is_captured |= variable.depth != depth;
        if variable.literal.is_none() {
            let owner = variable.depth;
            for function in self.functions[owner + 1..].iter_mut().rev() {
                // Generating the code reports a list that is too long.
                if function.upvalues.contains(&id) || function.upvalues.len() > limits::CAPTURES {
                    break;
                }
                function.upvalues.push(id);
            }
        }
        Some(id)
    }

    pub(crate) fn assign(&mut self, id: VarId) -> Result<(), String> {
        let variable = self.variable(id);
        if variable.attribute != Attribute::None {
            return Err(format!(
                "attempt to assign to const variable '{}'",
                text(&variable.name)
            ));
        }
        variable.is_assigned = true;
        Ok(())
    }

    pub(crate) fn goto(&mut self, name: Name, line: u32) -> GotoId {
        let id = GotoId(self.bindings.gotos.len() as u32);
        let first_skipped = VarId(self.bindings.variables.len() as u32);
        let function = self.function();
        let label = function.visible_labels.get(&name).copied();
        match label {
            Some(label) => self.bindings.labels[label.0 as usize].is_loop = true,
            None => {
                let goto = WaitingGoto {
                    id,
                    line,
                    first_skipped,
                };
                function.waiting.entry(name).or_default().push(goto);
            }
        }
        self.bindings.gotos.push(label);
        id
    }

    /// Defines a label. At the end of a block, the block's variables are already out of scope.
    pub(crate) fn label(
        &mut self,
        name: Name,
        line: u32,
        ends_block: bool,
    ) -> Result<LabelId, String> {
        let function = self.functions.last_mut().expect("a function was entered");
        let block = function.blocks.last_mut().expect("a block was entered");
        let id = LabelId(self.bindings.labels.len() as u32);
        if let Some(earlier) = function.visible_labels.insert(name.clone(), id) {
            let line = self.bindings.labels[earlier.0 as usize].line;
            return Err(format!(
                "label '{}' already defined on line {line}",
                text(&name)
            ));
        }
        block.labels.push(name.clone());
        let level = if ends_block {
            block.outer_variables
        } else {
            function.active.len()
        };
        self.bindings.labels.push(Label {
            line,
            level: Reg(level as u8),
            is_loop: false,
        });

        let Some(waiting) = function.waiting.get_mut(&name) else {
            return Ok(id);
        };
        let outside = waiting.partition_point(|goto| goto.id < block.first_goto);
        for goto in waiting.drain(outside..) {
            let in_scope = &function.active[..level];
            if let Some(skipped) = in_scope.iter().find(|&&id| id >= goto.first_skipped) {
                return Err(format!(
                    "<goto {}> at line {} jumps into the scope of local '{}'",
                    text(&name),
                    goto.line,
                    text(&self.bindings.variables[skipped.0 as usize].name)
                ));
            }
            self.bindings.gotos[goto.id.0 as usize] = Some(id);
        }
        Ok(id)
    }
}
