//! The `utf8` table. Lax mode takes the original encoding: surrogates, and up to six bytes.

use scuttle_lua_heap::Value;
use scuttle_lua_vm::{Args, LuaResult, NativeFn, Vm};

use crate::arguments::{Arguments, Results};
use crate::register;

const MAX_CODE: u32 = 0x7FFF_FFFF;
const INVALID: &str = "invalid UTF-8 code";

pub(crate) fn open(vm: &mut Vm) {
    let members: [(&str, NativeFn); 4] = [
        ("char", from_codes),
        ("codepoint", code_points),
        ("len", length),
        ("offset", offset),
    ];
    let utf8 = register::module(vm, "utf8", &members);
    register::set_text(vm, utf8, "charpattern", b"[\0-\x7F\xC2-\xFD][\x80-\xBF]*");
    let iterators = [
        vm.new_native(next_code::<false>),
        vm.new_native(next_code::<true>),
    ];
    let codes = vm.new_native_with(codes, &iterators);
    register::set(vm, utf8, "codes", codes);
}

fn encoded_length(code: u32) -> usize {
    // A sequence of n bytes, from two up, has 5n + 1 bits.
    if code < 0x80 {
        1
    } else {
        (code.ilog2() as usize).div_ceil(5)
    }
}

fn encode(code: u32, text: &mut Vec<u8>) {
    let length = encoded_length(code);
    let lead = if length == 1 { 0 } else { !(0xFF >> length) };
    text.push(lead | (code >> (6 * (length - 1))) as u8);
    text.extend(
        (0..length - 1)
            .rev()
            .map(|group| 0x80 | (code >> (6 * group)) as u8 & 0x3F),
    );
}

/// The first character of `text`, and its length.
#[inline]
fn decode(text: &[u8], lax: bool) -> Option<(u32, usize)> {
    let lead = *text.first()?;
    let length = match lead.leading_ones() {
        0 => return Some((lead.into(), 1)),
        length @ 2..=6 => length as usize,
        _ => return None,
    };
    let code = text
        .get(1..length)?
        .iter()
        .try_fold(u32::from(lead & 0x7F >> length), |code, &byte| {
            (byte & 0xC0 == 0x80).then_some(code << 6 | u32::from(byte & 0x3F))
        })?;
    (encoded_length(code) == length && (lax || char::from_u32(code).is_some()))
        .then_some((code, length))
}

fn is_continuation(text: &[u8], offset: usize) -> bool {
    text.get(offset).is_some_and(|byte| byte & 0xC0 == 0x80)
}

/// A position argument, with a negative one counted from the end.
fn position_arg(
    vm: &mut Vm,
    args: Args,
    index: usize,
    default: i64,
    text: &[u8],
) -> LuaResult<usize> {
    let position = vm.integer_arg_or(args, index, default)?;
    Ok(if position >= 0 {
        position
    } else {
        (text.len() as i64 + 1 + position).max(0)
    } as usize)
}

fn from_codes(vm: &mut Vm, args: Args) -> LuaResult<usize> {
    let mut text = Vec::new();
    for index in 0..args.len() {
        let code = vm.integer_arg(args, index)?;
        vm.check_arg(
            (0..=MAX_CODE.into()).contains(&code),
            index,
            "value out of range",
        )?;
        encode(code as u32, &mut text);
    }
    vm.ret_bytes(text)
}

fn length(vm: &mut Vm, args: Args) -> LuaResult<usize> {
    let text = &*vm.string_arg(args, 0)?;
    let (first, last) = (
        position_arg(vm, args, 1, 1, text)?,
        position_arg(vm, args, 2, -1, text)?,
    );
    let lax = vm.arg(args, 3).is_truthy();
    vm.check_arg(
        (1..=text.len() + 1).contains(&first),
        1,
        "initial position out of bounds",
    )?;
    vm.check_arg(last <= text.len(), 2, "final position out of bounds")?;
    let (mut offset, mut count) = (first - 1, 0);
    while offset < last {
        let Some((_, length)) = decode(&text[offset..], lax) else {
            return vm.ret_all(&[Value::NIL, Value::length(offset + 1)]);
        };
        offset += length;
        count += 1;
    }
    vm.ret(Value::length(count))
}

fn code_points(vm: &mut Vm, args: Args) -> LuaResult<usize> {
    let text = &*vm.string_arg(args, 0)?;
    let first = position_arg(vm, args, 1, 1, text)?;
    let last = position_arg(vm, args, 2, first as i64, text)?;
    let lax = vm.arg(args, 3).is_truthy();
    vm.check_arg(first >= 1, 1, "out of bounds")?;
    vm.check_arg(last <= text.len(), 2, "out of bounds")?;
    if !vm.has_room((last + 1).saturating_sub(first)) {
        return Err(vm.error("stack overflow (string slice too long)"));
    }
    let (mut offset, first_result) = (first - 1, vm.top());
    while offset < last {
        let (code, length) = decode(&text[offset..], lax).ok_or_else(|| vm.error(INVALID))?;
        vm.push_integer(code.into());
        offset += length;
    }
    Ok(vm.top() - first_result)
}

fn offset(vm: &mut Vm, args: Args) -> LuaResult<usize> {
    let (text, count) = (&*vm.string_arg(args, 0)?, vm.integer_arg(args, 1)?);
    let position = position_arg(
        vm,
        args,
        2,
        if count >= 0 { 1 } else { text.len() as i64 + 1 },
        text,
    )?;
    vm.check_arg(
        (1..=text.len() + 1).contains(&position),
        2,
        "position out of bounds",
    )?;
    let from = position - 1;
    if count != 0 && is_continuation(text, from) {
        return Err(vm.error("initial position is a continuation byte"));
    }
    let is_start = |&offset: &usize| offset == 0 || !is_continuation(text, offset);
    let found = match count {
        0 => (0..=from).rev().find(is_start),
        1.. => (from..=text.len()).filter(is_start).nth(count as usize - 1),
        _ => (0..from)
            .rev()
            .filter(is_start)
            .nth(count.unsigned_abs() as usize - 1),
    };
    vm.ret(found.map(|offset| Value::length(offset + 1)))
}

fn codes(vm: &mut Vm, args: Args) -> LuaResult<usize> {
    let text = vm.string_arg(args, 0)?;
    let iterator = vm.upvalue(args, usize::from(vm.arg(args, 1).is_truthy()));
    vm.ret_all(&[iterator, text.value(), Value::int(0)])
}

fn next_code<const LAX: bool>(vm: &mut Vm, args: Args) -> LuaResult<usize> {
    let text = &*vm.string_arg(args, 0)?;
    let after = vm.arg(args, 1).to_integer().unwrap_or(0) as usize;
    let Some(offset) = (after..text.len()).find(|&offset| !is_continuation(text, offset)) else {
        return Ok(0);
    };
    let (code, _) = decode(&text[offset..], LAX).ok_or_else(|| vm.error(INVALID))?;
    vm.ret_all(&[Value::length(offset + 1), Value::length(code as usize)])
}
