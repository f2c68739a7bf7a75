//! The errors of operations. Names of variables come from the op that the innermost frame is in.

use scuttle_lua_heap::Value;

use crate::introspect::callee_name;
use crate::{ArithOp, Raised, Vm, excerpt};

fn quoted(kind: &str, name: &[u8]) -> String {
    format!(" ({kind} '{}')", String::from_utf8_lossy(&excerpt(name)))
}

impl Vm {
    /// " (local 'x')" or the like for an operand of the running op, if it has a name.
    fn operand_note(&self, operand: Option<u8>) -> String {
        let position = self.level(None, 0).and_then(|level| level.position);
        let name = position
            .as_ref()
            .and_then(|(prototype, pc)| prototype.function().operand_name(*pc, operand?));
        name.map_or_else(String::new, |name| quoted(name.kind.as_str(), &name.name))
    }

    #[cold]
    pub(crate) fn operand_error(
        &mut self,
        action: &str,
        value: Value,
        operand: Option<u8>,
    ) -> Raised {
        let (type_name, note) = (self.type_name(value), self.operand_note(operand));
        self.runtime_error(format!("attempt to {action} a {type_name} value{note}"))
    }

    #[cold]
    pub(crate) fn call_error(&mut self, callee: Value) -> Raised {
        let position = self.level(None, 0).and_then(|level| level.position);
        let name = position.and_then(|(prototype, pc)| callee_name(prototype, pc));
        let note = name.map_or_else(String::new, |(kind, name)| quoted(kind, &name));
        self.runtime_error(format!(
            "attempt to call a {} value{note}",
            self.type_name(callee)
        ))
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
        let note = self.operand_note(Some(operands[0].to_integer().is_some().into()));
        self.runtime_error(format!("number{note} has no integer representation"))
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
