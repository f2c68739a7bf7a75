//! Checking and converting a native function's arguments, which are counted from 0.

use scuttle_lua_heap::{Metamethod, Number, Str, Table, Value};
use scuttle_lua_vm::{Args, LuaResult, Vm, excerpt};

pub(crate) trait Arguments {
    /// Any value, nil included, that was really passed.
    fn any_arg(&mut self, args: Args, index: usize) -> LuaResult<Value>;
    fn integer_arg(&mut self, args: Args, index: usize) -> LuaResult<i64>;
    fn integer_arg_or(&mut self, args: Args, index: usize, default: i64) -> LuaResult<i64>;
    fn number_arg(&mut self, args: Args, index: usize) -> LuaResult<Number>;
    fn float_arg(&mut self, args: Args, index: usize) -> LuaResult<f64>;
    /// A string. A number is converted in place, so the string lives as long as the call.
    fn string_arg(&mut self, args: Args, index: usize) -> LuaResult<Str>;
    fn optional_string_arg(&mut self, args: Args, index: usize) -> LuaResult<Option<Str>>;
    fn table_arg(&mut self, args: Args, index: usize) -> LuaResult<Table>;
    fn function_arg(&mut self, args: Args, index: usize) -> LuaResult<Value>;
    /// A table, or `None` for a nil that was really passed.
    fn metatable_arg(&mut self, args: Args, index: usize) -> LuaResult<Option<Table>>;
    /// The choice that a string argument names.
    fn option_arg<T: Copy>(
        &mut self,
        args: Args,
        index: usize,
        default: Option<T>,
        choices: &[(&str, T)],
    ) -> LuaResult<T>;
    /// Raises "bad argument" unless `holds`.
    fn check_arg(&mut self, holds: bool, index: usize, complaint: &str) -> LuaResult<()>;
}

impl Arguments for Vm {
    #[inline]
    fn any_arg(&mut self, args: Args, index: usize) -> LuaResult<Value> {
        self.check_arg(index < args.len(), index, "value expected")?;
        Ok(self.arg(args, index))
    }

    #[inline(always)]
    fn integer_arg(&mut self, args: Args, index: usize) -> LuaResult<i64> {
        match self.arg(args, index).as_small_integer() {
            Some(integer) => Ok(integer),
            None => convert_to_integer(self, args, index),
        }
    }

    #[inline(always)]
    fn integer_arg_or(&mut self, args: Args, index: usize, default: i64) -> LuaResult<i64> {
        if self.arg(args, index).is_nil() {
            Ok(default)
        } else {
            self.integer_arg(args, index)
        }
    }

    #[inline(always)]
    fn number_arg(&mut self, args: Args, index: usize) -> LuaResult<Number> {
        self.arg(args, index)
            .to_number()
            .ok_or_else(|| self.type_error(args, index, "number"))
    }

    #[inline(always)]
    fn float_arg(&mut self, args: Args, index: usize) -> LuaResult<f64> {
        self.number_arg(args, index).map(Number::to_float)
    }

    #[inline(always)]
    fn string_arg(&mut self, args: Args, index: usize) -> LuaResult<Str> {
        match self.arg(args, index).as_string() {
            Some(string) => Ok(string),
            None => convert_to_string(self, args, index),
        }
    }

    #[inline]
    fn optional_string_arg(&mut self, args: Args, index: usize) -> LuaResult<Option<Str>> {
        if self.arg(args, index).is_nil() {
            Ok(None)
        } else {
            self.string_arg(args, index).map(Some)
        }
    }

    #[inline(always)]
    fn table_arg(&mut self, args: Args, index: usize) -> LuaResult<Table> {
        self.arg(args, index)
            .as_table()
            .ok_or_else(|| self.type_error(args, index, "table"))
    }

    #[inline]
    fn function_arg(&mut self, args: Args, index: usize) -> LuaResult<Value> {
        let value = self.arg(args, index);
        if value.is_function() {
            Ok(value)
        } else {
            Err(self.type_error(args, index, "function"))
        }
    }

    #[inline(always)]
    fn metatable_arg(&mut self, args: Args, index: usize) -> LuaResult<Option<Table>> {
        let value = self.arg(args, index);
        match value.as_table() {
            None if index >= args.len() || !value.is_nil() => {
                Err(self.type_error(args, index, "nil or table"))
            }
            metatable => Ok(metatable),
        }
    }

    fn option_arg<T: Copy>(
        &mut self,
        args: Args,
        index: usize,
        default: Option<T>,
        choices: &[(&str, T)],
    ) -> LuaResult<T> {
        if let Some(default) = default.filter(|_| self.arg(args, index).is_nil()) {
            return Ok(default);
        }
        let name = self.string_arg(args, index)?;
        match choices
            .iter()
            .find(|(choice, _)| choice.as_bytes() == name.as_bytes())
        {
            Some(&(_, choice)) => Ok(choice),
            None => {
                let name = String::from_utf8_lossy(&excerpt(&name)).into_owned();
                Err(self.arg_error(index, format!("invalid option '{name}'")))
            }
        }
    }

    #[inline(always)]
    fn check_arg(&mut self, holds: bool, index: usize, complaint: &str) -> LuaResult<()> {
        if holds {
            Ok(())
        } else {
            Err(self.arg_error(index, complaint))
        }
    }
}

#[inline(never)]
fn convert_to_integer(vm: &mut Vm, args: Args, index: usize) -> LuaResult<i64> {
    let integer = vm.number_arg(args, index)?.to_integer();
    integer.ok_or_else(|| vm.arg_error(index, "number has no integer representation"))
}

#[inline(never)]
fn convert_to_string(vm: &mut Vm, args: Args, index: usize) -> LuaResult<Str> {
    let string = vm.heap.coerce_to_string(vm.arg(args, index));
    let string = string.ok_or_else(|| vm.type_error(args, index, "string"))?;
    vm.set_slot(args.position(index), string.value());
    Ok(string)
}

/// Making values and results.
pub(crate) trait Results {
    fn push_integer(&mut self, integer: i64);
    fn push_bytes(&mut self, bytes: &[u8]) -> LuaResult<()>;
    fn ret_integer(&mut self, integer: i64) -> LuaResult<usize>;
    fn ret_bytes(&mut self, bytes: impl AsRef<[u8]>) -> LuaResult<usize>;
    /// `value[name]`, with metamethods. It can run Lua code.
    fn field(&mut self, value: Value, name: &str) -> LuaResult<Value>;
    /// What `tostring` makes of a value. It can run Lua code.
    fn display(&mut self, value: Value) -> LuaResult<Str>;
}

impl Results for Vm {
    #[inline(always)]
    fn push_integer(&mut self, integer: i64) {
        let value = self.heap.integer(integer);
        self.push(value);
    }

    #[inline]
    fn push_bytes(&mut self, bytes: &[u8]) -> LuaResult<()> {
        let string = self.heap.try_string(bytes);
        let string = self.allocated(string)?;
        self.push(string);
        Ok(())
    }

    #[inline(always)]
    fn ret_integer(&mut self, integer: i64) -> LuaResult<usize> {
        self.push_integer(integer);
        Ok(1)
    }

    #[inline]
    fn ret_bytes(&mut self, bytes: impl AsRef<[u8]>) -> LuaResult<usize> {
        self.push_bytes(bytes.as_ref()).map(|()| 1)
    }

    fn field(&mut self, value: Value, name: &str) -> LuaResult<Value> {
        let name = self.heap.string(name);
        self.index(value, name.value())
    }

    fn display(&mut self, value: Value) -> LuaResult<Str> {
        let handler = self.metamethod(value, Metamethod::ToString);
        if !handler.is_nil() {
            let text = self.call_value(handler, &[value])?;
            let text = self.heap.coerce_to_string(text);
            return text.ok_or_else(|| self.error("'__tostring' must return a string"));
        }
        if let Some(text) = self.heap.coerce_to_string(value) {
            return Ok(text);
        }
        let Some(address) = self.heap.address_of(value) else {
            return Ok(self.heap.string(match value.as_boolean() {
                Some(true) => "true",
                Some(false) => "false",
                None => "nil",
            }));
        };
        let name = self.metamethod(value, Metamethod::Name).as_string();
        let name = name.as_deref().unwrap_or(value.type_name().as_bytes());
        let address = format!(": {address:#x}");
        let text = self.heap.string_with(name.len() + address.len(), |text| {
            let (start, end) = text.split_at_mut(name.len());
            start.copy_from_slice(name);
            end.copy_from_slice(address.as_bytes());
        });
        self.allocated(text)
    }
}
