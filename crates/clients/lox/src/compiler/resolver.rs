//! Binds each use of a variable to its declaration, and finds the variables that need a cell.
//!
//! This is a pass of its own because an assignment may come after the closure that captures the
//! variable, and the code for the declaration depends on both.

use std::mem;

use super::ast::*;
use super::scanner::Token;
use crate::{CompileError, Map};

/// Fills in every [`Variable::local`], and returns the locals by their [`LocalId`].
pub fn resolve(script: &mut [Stmt<'_>], errors: &mut Vec<CompileError>) -> Vec<Local> {
    let mut resolver = Resolver {
        locals: Vec::new(),
        scopes: Vec::new(),
        function_depth: 0,
        is_in_initializer: false,
        class: EnclosingClass::None,
        errors,
    };
    resolver.statements(script);
    resolver.locals
}

pub struct Local {
    function_depth: u32,
    /// False within its own initializer.
    is_usable: bool,
    is_captured: bool,
    is_assigned: bool,
}

impl Local {
    /// Otherwise a copy in a closure cannot be told from the variable itself.
    pub fn needs_cell(&self) -> bool {
        self.is_captured && self.is_assigned
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum EnclosingClass {
    None,
    Base,
    Derived,
}

struct Resolver<'r, 's> {
    locals: Vec<Local>,
    /// Innermost last. There is none for the globals.
    scopes: Vec<Map<&'s str, LocalId>>,
    function_depth: u32,
    is_in_initializer: bool,
    class: EnclosingClass,
    errors: &'r mut Vec<CompileError>,
}

impl<'s> Resolver<'_, 's> {
    fn statements(&mut self, statements: &mut [Stmt<'s>]) {
        for statement in statements {
            self.statement(statement);
        }
    }

    fn statement(&mut self, statement: &mut Stmt<'s>) {
        match statement {
            Stmt::Expression(value) | Stmt::Print(value) => self.expression(value),
            Stmt::Return(keyword, value) => {
                if self.function_depth == 0 {
                    self.report(*keyword, "Can't return from top-level code.");
                } else if self.is_in_initializer && value.is_some() {
                    self.report(*keyword, "Can't return a value from an initializer.");
                }
                self.expressions(value.as_mut_slice());
            }
            Stmt::Block(body) => self.scoped(|resolver| resolver.statements(body)),
            Stmt::If(branches, otherwise) => {
                for (condition, body) in branches {
                    self.expression(condition);
                    self.statement(body);
                }
                if let Some(body) = otherwise {
                    self.statement(body);
                }
            }
            Stmt::Loop(it) => self.scoped(|resolver| {
                resolver.statements(it.initializer.as_mut_slice());
                resolver.expressions(it.condition.as_mut_slice());
                resolver.expressions(it.increment.as_mut_slice());
                resolver.statement(&mut it.body);
            }),
            Stmt::Var(variable, value) => {
                self.declare(variable);
                self.update(variable, |local| local.is_usable = false);
                self.expressions(value.as_mut_slice());
                self.update(variable, |local| local.is_usable = true);
            }
            Stmt::Function(variable, function) => {
                self.declare(variable);
                self.function(function);
            }
            Stmt::Class(variable, class) => {
                self.declare(variable);
                self.class(variable.name, class);
                // Methods that name their class capture the variable before the class is in it.
                self.update(variable, |local| local.is_assigned |= local.is_captured);
            }
        }
    }

    fn function(&mut self, function: &mut Function<'s>) {
        let outer = mem::replace(&mut self.is_in_initializer, function.is_initializer());
        self.function_depth += 1;
        self.scoped(|resolver| {
            for variable in function.this.iter_mut().chain(&mut function.parameters) {
                resolver.declare(variable);
            }
            resolver.statements(&mut function.body);
        });
        self.function_depth -= 1;
        self.is_in_initializer = outer;
    }

    fn class(&mut self, name: Token<'s>, class: &mut Class<'s>) {
        let outer = mem::replace(&mut self.class, EnclosingClass::Base);
        self.scoped(|resolver| {
            if let Some(Superclass { source, binding }) = &mut class.superclass {
                if source.name.text == name.text {
                    resolver.report(source.name, "A class can't inherit from itself.");
                }
                resolver.bind(source);
                resolver.declare(binding);
                resolver.class = EnclosingClass::Derived;
            }
            for method in &mut class.methods {
                resolver.function(method);
            }
        });
        self.class = outer;
    }

    fn expressions(&mut self, expressions: &mut [Expr<'s>]) {
        for expression in expressions {
            self.expression(expression);
        }
    }

    fn expression(&mut self, expression: &mut Expr<'s>) {
        match expression {
            Expr::Literal(_) => {}
            Expr::Variable(variable) => self.bind(variable),
            Expr::This(this) => {
                if self.class == EnclosingClass::None {
                    self.report(this.name, "Can't use 'this' outside of a class.");
                }
                self.bind(this);
            }
            Expr::Super(access) => self.super_access(access),
            Expr::Group(operand) | Expr::Unary(_, operand) => self.expression(operand),
            Expr::Binary(first, rest) => {
                self.expression(first);
                for (_, operand) in rest {
                    self.expression(operand);
                }
            }
            Expr::Postfix(first, suffixes) => {
                self.expression(first);
                for suffix in suffixes {
                    if let Suffix::Call(arguments) | Suffix::Invoke(_, arguments) = suffix {
                        self.expressions(&mut arguments.values);
                    }
                }
            }
            Expr::Assign(variable, value) => {
                self.bind(variable);
                self.update(variable, |local| local.is_assigned = true);
                self.expression(value);
            }
            Expr::SetProperty { object, value, .. } => {
                self.expression(object);
                self.expression(value);
            }
        }
    }

    fn super_access(&mut self, access: &mut Super<'s>) {
        let keyword = access.superclass.name;
        match self.class {
            EnclosingClass::None => self.report(keyword, "Can't use 'super' outside of a class."),
            EnclosingClass::Base => {
                self.report(keyword, "Can't use 'super' in a class with no superclass.");
            }
            EnclosingClass::Derived => {}
        }
        self.bind(&mut access.superclass);
        self.bind(&mut access.this);
        if let Some(arguments) = &mut access.arguments {
            self.expressions(&mut arguments.values);
        }
    }

    fn scoped(&mut self, body: impl FnOnce(&mut Self)) {
        self.scopes.push(Map::default());
        body(self);
        self.scopes.pop();
    }

    fn declare(&mut self, variable: &mut Variable<'s>) {
        let Some(scope) = self.scopes.last_mut() else {
            return;
        };
        let id = LocalId(self.locals.len() as u32);
        variable.local = Some(id);
        self.locals.push(Local {
            function_depth: self.function_depth,
            is_usable: true,
            is_captured: false,
            is_assigned: false,
        });
        if scope.insert(variable.name.text, id).is_some() {
            let message = "Already a variable with this name in this scope.";
            self.report(variable.name, message);
        }
    }

    /// Binds a use to the innermost declaration of its name.
    fn bind(&mut self, variable: &mut Variable<'s>) {
        let mut scopes = self.scopes.iter().rev();
        let Some(&id) = scopes.find_map(|scope| scope.get(variable.name.text)) else {
            return;
        };
        variable.local = Some(id);
        let local = &mut self.locals[id.0 as usize];
        local.is_captured |= local.function_depth != self.function_depth;
        if !local.is_usable {
            let message = "Can't read local variable in its own initializer.";
            self.report(variable.name, message);
        }
    }

    /// Changes what is known of `variable`, if it is a local.
    fn update(&mut self, variable: &Variable<'s>, change: impl FnOnce(&mut Local)) {
        if let Some(id) = variable.local {
            change(&mut self.locals[id.0 as usize]);
        }
    }

    fn report(&mut self, token: Token<'s>, message: &str) {
        self.errors.push(token.error(message));
    }
}
