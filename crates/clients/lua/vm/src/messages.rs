//! The errors of operations. Names of variables come from the op that the innermost frame is in.

use scuttle_lua_heap::Value;

use crate::introspect::callee_name;
use crate::{ArithOp, Prototype, Raised, Vm, excerpt};

fn operand_name(prototype: &Prototype, pc: usize, operand: u8) -> Option<(&'static str, &[u8])> {
    let name = prototype.function().operand_name(pc, operand)?;
    Some((name.kind.as_str(), &name.name))
}

impl Vm {
    /// Raises `before`, " (local 'x')" or the like if there is a `name`, and `after`.
    fn error_naming(
        &mut self,
        position: Option<(Prototype, usize)>,
        (before, after): (&[&str], &str),
        name: Option<(&str, &[u8])>,
    ) -> Raised {
        let quoted = name.map(|(kind, name)| (kind, excerpt(name)));
        let mut parts = Vec::with_capacity(before.len() + 6);
        parts.extend(before.iter().map(|it| it.as_bytes()));
        if let Some((kind, name)) = &quoted {
            parts.extend([b" (", kind.as_bytes(), b" '", name, b"')"]);
        }
        parts.push(after.as_bytes());
        self.error_at(position, &parts)
    }

    /// The same with the name of an operand of the running op.
    fn error_naming_operand(&mut self, words: (&[&str], &str), operand: Option<u8>) -> Raised {
        let position = self.position_at(0);
        let name = (position.as_ref()).and_then(|(it, pc)| operand_name(it, *pc, operand?));
        self.error_naming(position, words, name)
    }

    #[cold]
    pub(crate) fn operand_error(
        &mut self,
        action: &str,
        value: Value,
        operand: Option<u8>,
    ) -> Raised {
        let words = [
            "attempt to ",
            action,
            " a ",
            &self.type_name(value),
            " value",
        ];
        self.error_naming_operand((&words, ""), operand)
    }

    #[cold]
    pub(crate) fn call_error(&mut self, callee: Value) -> Raised {
        let position = self.position_at(0);
        let name = position.and_then(|(prototype, pc)| callee_name(prototype, pc));
        let words = ["attempt to call a ", &self.type_name(callee), " value"];
        let name = name.as_ref().map(|(kind, name)| (*kind, &name[..]));
        self.error_naming(position, (&words, ""), name)
    }

    /// For operands that have no metamethod.
    #[cold]
    pub(crate) fn arith_error(&mut self, op: ArithOp, operands: [Value; 2]) -> Raised {
        let action = if op.is_bitwise() {
            "perform bitwise operation on"
        } else {
            "perform arithmetic on"
        };
        if let Some(culprit) = operands.iter().position(|value| !value.is_number()) {
            return self.operand_error(action, operands[culprit], Some(culprit as u8));
        }
        let culprit = operands[0].to_integer().is_some().into();
        self.error_naming_operand(
            (&["number"], " has no integer representation"),
            Some(culprit),
        )
    }

    #[cold]
    pub(crate) fn order_error(&mut self, lhs: Value, rhs: Value) -> Raised {
        let (lhs, rhs) = (self.type_name(lhs), self.type_name(rhs));
        self.runtime_error(match lhs == rhs {
            true => format!("attempt to compare two {lhs} values"),
            false => format!("attempt to compare {lhs} with {rhs}"),
        })
    }

    #[cold]
    pub(crate) fn for_error(&mut self, what: &str, value: Value) -> Raised {
        self.runtime_error(format!(
            "bad 'for' {what} (number expected, got {})",
            self.type_name(value)
        ))
    }
}
