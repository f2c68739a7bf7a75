//! The `os` table.

use std::ffi::c_int;

use cpu_time::ProcessTime;
use scuttle_lua_heap::Value;
use scuttle_lua_vm::{Args, LuaResult, Vm, excerpt};

use crate::arguments::{Arguments, Results};
use crate::buffer::Buffer;
use crate::platform::{self, Zone};
use crate::state::State;
use crate::{io, register};

const UNREPRESENTABLE: &str = "result cannot be represented in this installation";

pub(crate) fn open(vm: &mut Vm) {
    register::module(
        vm,
        "os",
        &[
            ("clock", clock),
            ("date", date),
            ("difftime", time_between),
            ("execute", execute),
            ("exit", exit),
            ("getenv", get_variable),
            ("remove", remove),
            ("rename", rename),
            ("setlocale", set_locale),
            ("time", time),
            ("tmpname", temporary_name),
        ],
    );
}

fn clock(vm: &mut Vm, _: Args) -> LuaResult<usize> {
    let microseconds = ProcessTime::now().as_duration().as_micros();
    vm.ret(Value::float(microseconds as f64 / 1e6))
}

fn now() -> i64 {
    // SAFETY: the argument may be null.
    unsafe { libc::time(std::ptr::null_mut()) }
}

fn time_between(vm: &mut Vm, args: Args) -> LuaResult<usize> {
    let seconds = i128::from(vm.integer_arg(args, 0)?) - i128::from(vm.integer_arg(args, 1)?);
    vm.ret(Value::float(seconds as f64))
}

fn blank_date() -> libc::tm {
    // SAFETY: the fields are integers and a raw pointer.
    unsafe { std::mem::zeroed() }
}

fn date(vm: &mut Vm, args: Args) -> LuaResult<usize> {
    let format = vm.optional_string_arg(args, 0)?;
    let format = format.as_deref().unwrap_or(b"%c");
    let time = vm.integer_arg_or(args, 1, now())?;
    let (zone, format) = match format {
        [b'!', rest @ ..] => (Zone::Universal, rest),
        _ => (Zone::Local, format),
    };
    let mut date = blank_date();
    if !platform::break_down(time, zone, &mut date) {
        return Err(vm.error(format!("date {UNREPRESENTABLE}")));
    }
    if format != b"*t" {
        return format_date(vm, format, &date);
    }
    let table = vm.heap.new_record(9);
    let table = vm.push(table);
    store_date(vm, table, &date).map(|()| 1)
}

fn format_date(vm: &mut Vm, mut format: &[u8], date: &libc::tm) -> LuaResult<usize> {
    let mut result = Buffer::default();
    while let Some(escape) = memchr::memchr(b'%', format) {
        result.push(vm, &format[..escape])?;
        format = &format[escape..];
        let Some(length) = platform::date_conversion(&format[1..]).map(|letters| 1 + letters)
        else {
            let format = String::from_utf8_lossy(&excerpt(format)).into_owned();
            return Err(vm.arg_error(0, format!("invalid conversion specifier '{format}'")));
        };
        let (mut conversion, mut text) = ([0u8; 4], [0u8; 256]);
        conversion[..length].copy_from_slice(&format[..length]);
        // SAFETY: the conversion ends with a zero, and the buffer's length is passed along.
        let written = unsafe {
            platform::strftime(
                text.as_mut_ptr().cast(),
                text.len(),
                conversion.as_ptr().cast(),
                date,
            )
        };
        result.push(vm, &text[..written])?;
        format = &format[length..];
    }
    result.push(vm, format)?;
    vm.ret_bytes(result)
}

/// Sets the fields of the table at a stack position. It can run Lua code.
fn store_date(vm: &mut Vm, table: usize, date: &libc::tm) -> LuaResult<()> {
    let numbers = [
        ("year", date.tm_year, 1900),
        ("month", date.tm_mon, 1),
        ("day", date.tm_mday, 0),
        ("hour", date.tm_hour, 0),
        ("min", date.tm_min, 0),
        ("sec", date.tm_sec, 0),
        ("yday", date.tm_yday, 1),
        ("wday", date.tm_wday, 1),
    ];
    let numbers =
        numbers.map(|(name, field, base)| (name, vm.heap.integer(i64::from(field) + base)));
    let summer = (date.tm_isdst >= 0).then_some(("isdst", Value::boolean(date.tm_isdst != 0)));
    numbers
        .into_iter()
        .chain(summer)
        .try_for_each(|(name, value)| {
            let name = vm.heap.string(name);
            vm.set_index(vm.slot(table), name.value(), value)
        })
}

fn time(vm: &mut Vm, args: Args) -> LuaResult<usize> {
    if vm.arg(args, 0).is_nil() {
        return vm.ret_integer(now());
    }
    vm.table_arg(args, 0)?;
    let mut date = blank_date();
    date.tm_year = date_field(vm, args, "year", None, 1900)?;
    date.tm_mon = date_field(vm, args, "month", None, 1)?;
    date.tm_mday = date_field(vm, args, "day", None, 0)?;
    date.tm_hour = date_field(vm, args, "hour", Some(12), 0)?;
    date.tm_min = date_field(vm, args, "min", Some(0), 0)?;
    date.tm_sec = date_field(vm, args, "sec", Some(0), 0)?;
    let summer = vm.field(vm.arg(args, 0), "isdst")?;
    date.tm_isdst = if summer.is_nil() {
        -1
    } else {
        summer.is_truthy().into()
    };
    // SAFETY: the pointer is to a date.
    let time = unsafe { platform::mktime(&mut date) };
    store_date(vm, args.position(0), &date)?;
    if time == -1 {
        Err(vm.error(format!("time {UNREPRESENTABLE}")))
    } else {
        vm.ret_integer(time)
    }
}

fn date_field(
    vm: &mut Vm,
    args: Args,
    name: &str,
    default: Option<c_int>,
    base: i64,
) -> LuaResult<c_int> {
    let value = vm.field(vm.arg(args, 0), name)?;
    let field = match value.to_integer() {
        Some(integer) => {
            c_int::try_from(integer.saturating_sub(base)).map_err(|_| "is out-of-bound")
        }
        None if value.is_nil() => default.ok_or("missing in date table"),
        None => Err("is not an integer"),
    };
    field.map_err(|complaint| vm.error(format!("field '{name}' {complaint}")))
}

fn execute(vm: &mut Vm, args: Args) -> LuaResult<usize> {
    let command = vm.optional_string_arg(args, 0)?;
    let Some(command) = command.as_deref() else {
        // SAFETY: a null command asks whether there is a shell.
        return vm.ret(unsafe { libc::system(std::ptr::null()) } != 0);
    };
    process_outcome(vm, platform::execute(command))
}

/// Returns whether a process succeeded, how it ended, and its exit status or signal.
pub(crate) fn process_outcome(vm: &mut Vm, status: std::io::Result<c_int>) -> LuaResult<usize> {
    let (how, number) = match status {
        Ok(status) => platform::ending(status),
        Err(error) => return io::failure(vm, &error, None),
    };
    vm.push((number == 0).then_some(true));
    vm.push_bytes(how.as_bytes())?;
    vm.push(Value::int(number));
    Ok(3)
}

fn exit(vm: &mut Vm, args: Args) -> LuaResult<usize> {
    let status = match vm.arg(args, 0).as_boolean() {
        Some(success) => i32::from(!success),
        None => vm.integer_arg_or(args, 0, 0)? as i32,
    };
    let closes = vm.arg(args, 1).is_truthy();
    if closes {
        vm.close_main_variables()?;
    }
    State::of(vm).close_on_exit = closes;
    Err(vm.halt(status))
}

fn get_variable(vm: &mut Vm, args: Args) -> LuaResult<usize> {
    let name = vm.string_arg(args, 0)?;
    match platform::os_str(&name).ok().and_then(std::env::var_os) {
        Some(value) => vm.ret_bytes(value.as_encoded_bytes()),
        None => vm.ret(Value::NIL),
    }
}

fn remove(vm: &mut Vm, args: Args) -> LuaResult<usize> {
    let name = &*vm.string_arg(args, 0)?;
    match platform::remove(name) {
        Ok(()) => vm.ret(true),
        Err(error) => io::failure(vm, &error, Some(name)),
    }
}

fn rename(vm: &mut Vm, args: Args) -> LuaResult<usize> {
    let (from, to) = (&*vm.string_arg(args, 0)?, &*vm.string_arg(args, 1)?);
    io::outcome(vm, platform::rename(from, to))
}

fn temporary_name(vm: &mut Vm, _: Args) -> LuaResult<usize> {
    match platform::temporary_name() {
        Some(name) => vm.ret_bytes(name),
        None => Err(vm.error("unable to generate a unique filename")),
    }
}

/// Only the C locale is available: comparison, case and numerals do not consult another.
fn set_locale(vm: &mut Vm, args: Args) -> LuaResult<usize> {
    let locale = vm.optional_string_arg(args, 0)?;
    let locale = locale.as_deref();
    let categories =
        ["all", "collate", "ctype", "monetary", "numeric", "time"].map(|name| (name, ()));
    vm.option_arg(args, 1, Some(()), &categories)?;
    match locale {
        None | Some(b"" | b"C" | b"POSIX") => vm.ret_bytes("C"),
        Some(_) => vm.ret(Value::NIL),
    }
}
