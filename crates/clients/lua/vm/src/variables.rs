//! Local variables and upvalues, by the numbers that the `debug` library gives them.

use scuttle_lua_heap::{CaptureCell, Cursor, Kind, Value};
use scuttle_lua_syntax::{Local, LocalKind, Name};

use crate::levels::{Level, Place};
use crate::{Coroutine, Prototype, Variable, Vm};

/// Why a variable cannot be reached or changed.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Refusal {
    /// The stack is not that deep.
    NoSuchLevel,
    /// The program never assigns it, so each closure has a copy, and nothing tells which those are.
    Copied(Name),
    /// A loop or a native function relies on it.
    Internal(Name),
}

/// What a number stands for in a frame.
enum Found {
    Local(Local),
    Extra(usize),
    /// A stack position outside the variables of a Lua function.
    Temporary(usize),
}

impl Vm {
    /// The name and the value of a level's local `number`, counted from 1. Extra arguments count
    /// down from -1.
    pub fn local(
        &mut self,
        coroutine: Option<Coroutine>,
        level: usize,
        number: i64,
    ) -> Result<Option<(Name, Value)>, Refusal> {
        let level = self.level(coroutine, level).ok_or(Refusal::NoSuchLevel)?;
        let Some(found) = self.find_local(&level, number) else {
            return Ok(None);
        };
        let value = match &found {
            Found::Local(local) => self.variable(&level, Variable::Register(local.reg)),
            &Found::Extra(index) => self.variable(&level, Variable::Extra(index)),
            &Found::Temporary(position) => self.inspected(coroutine).slots.get(position).copied(),
        };
        Ok(value.map(|value| (name_of(&level, &found), content(value))))
    }

    /// Changes that local and gives its name, if there is one.
    pub fn set_local(
        &mut self,
        coroutine: Option<Coroutine>,
        level: usize,
        number: i64,
        value: Value,
    ) -> Result<Option<Name>, Refusal> {
        let level = self.level(coroutine, level).ok_or(Refusal::NoSuchLevel)?;
        let Some(found) = self.find_local(&level, number) else {
            return Ok(None);
        };
        let name = name_of(&level, &found);
        match found {
            Found::Local(local) => self.assign(&level, &local, value)?,
            Found::Extra(index) => match self.variable(&level, Variable::Extra(index)) {
                Some(_) => self.set_variable(&level, Variable::Extra(index), value),
                None => return Ok(None),
            },
            // No function has looked at these values yet, or will again.
            Found::Temporary(position) if self.transferred(&level).contains(&position) => {
                if let Some(slot) = self.inspected_to_change(coroutine).slots.get_mut(position) {
                    *slot = value;
                }
            }
            Found::Temporary(_) => return Err(Refusal::Internal(name)),
        }
        Ok(Some(name))
    }

    fn assign(&mut self, level: &Level, local: &Local, value: Value) -> Result<(), Refusal> {
        let (prototype, pc) = level.position.expect("a Lua function has the variable");
        let register = Variable::Register(local.reg);
        match local.kind {
            LocalKind::NumericState => return Err(Refusal::Internal(local.name.clone())),
            LocalKind::GenericState { cursor } => {
                self.set_variable(level, Variable::Register(cursor), Cursor::START.to_value());
            }
            LocalKind::Declared { is_cell: true } => {
                if let Some(cell) = self.variable(level, register).and_then(as_cell) {
                    self.heap.set_cell(cell, value);
                    return Ok(());
                }
            }
            LocalKind::Declared { is_cell: false } => {
                if prototype.function().may_have_copied(local, pc) {
                    return Err(Refusal::Copied(local.name.clone()));
                }
            }
        }
        self.set_variable(level, register, value);
        Ok(())
    }

    fn find_local(&self, level: &Level, number: i64) -> Option<Found> {
        let index = usize::try_from(number.unsigned_abs().checked_sub(1)?).ok()?;
        let Some((prototype, pc)) = level.position else {
            let position = self.native_slots(level).nth(index).filter(|_| number > 0)?;
            return Some(Found::Temporary(position));
        };
        if number < 0 {
            return Some(Found::Extra(index));
        }
        let locals = || prototype.function().locals_at(pc);
        match locals().nth(index) {
            Some(local) => Some(Found::Local(local.clone())),
            None => {
                let beyond = index - locals().count();
                self.transferred(level).nth(beyond).map(Found::Temporary)
            }
        }
    }

    /// The stack positions of a native function's arguments, and of what it has pushed.
    fn native_slots(&self, level: &Level) -> std::ops::Range<usize> {
        let thread = self.inspected(level.coroutine);
        let Place::Interpreted(index) = level.place else {
            return 0..0;
        };
        // These are in one place or another, depending on how the callee is run.
        if thread.frames[index].protects() {
            return 0..0;
        }
        let above = thread.frames.get(index + 1);
        thread.frames[index].base()..above.map_or(thread.top, |frame| frame.origin())
    }

    /// The name and the value of a function's upvalue `index`, counted from 0.
    pub fn upvalue_of(&self, function: Value, index: usize) -> Option<(Name, Value)> {
        let Some(closure) = function.as_closure() else {
            let value = *self.native_upvalues(function).get(index)?;
            return Some((Name::default(), content(value)));
        };
        let prototype = Prototype::of(closure);
        let upvalue = prototype.function().upvalues.get(index)?;
        let capture = upvalue.capture.map(|index| closure.capture(index.into()));
        Some((upvalue.name.clone(), capture.map_or(function, content)))
    }

    /// Changes that upvalue and gives its name, if there is one.
    pub fn set_upvalue_of(
        &mut self,
        function: Value,
        index: usize,
        value: Value,
    ) -> Result<Option<Name>, Refusal> {
        let Some((name, _)) = self.upvalue_of(function, index) else {
            return Ok(None);
        };
        let Some(closure) = function.as_closure() else {
            return Err(Refusal::Internal(name));
        };
        let capture = Prototype::of(closure).function().upvalues[index].capture;
        let Some(cell) = capture.and_then(|index| as_cell(closure.capture(index.into()))) else {
            return Err(Refusal::Copied(name));
        };
        self.heap.set_cell(cell, value);
        Ok(Some(name))
    }
}

fn name_of(level: &Level, found: &Found) -> Name {
    match found {
        Found::Local(local) => local.name.clone(),
        Found::Extra(_) => Name::from(*b"(vararg)"),
        Found::Temporary(_) if level.position.is_some() => Name::from(*b"(temporary)"),
        Found::Temporary(_) => Name::from(*b"(C temporary)"),
    }
}

fn as_cell(value: Value) -> Option<CaptureCell> {
    // SAFETY: it is of that kind.
    value
        .is_kind(Kind::Cell)
        .then(|| unsafe { CaptureCell::from_value_unchecked(value) })
}

/// What a program may see of `value`: the content of a cell, and none of the machine's own objects.
fn content(value: Value) -> Value {
    match value.kind() {
        Some(Kind::Cell) => as_cell(value).map(CaptureCell::get).into(),
        None
        | Some(
            Kind::String
            | Kind::Table
            | Kind::Closure
            | Kind::NativeFunction
            | Kind::Userdata
            | Kind::Thread,
        ) => value,
        Some(_) => Value::NIL,
    }
}
