//! The formats of `read` and `lines`.

use std::ops::Range;

use scuttle_lua_heap::{Value, number};
use scuttle_lua_vm::{Args, LuaResult, Vm};

use super::{Stream, failure};
use crate::arguments::{Arguments, Results};
use crate::buffer::Buffer;

const BLOCK: usize = 16 << 10;
/// A longer numeral is not a number.
const MAX_NUMERAL: usize = 200;

/// Reads by the arguments in `formats`, or one line if there are none, until one fails.
pub(super) fn read(
    vm: &mut Vm,
    stream: &Stream,
    args: Args,
    formats: Range<usize>,
) -> LuaResult<usize> {
    let first_result = vm.top();
    if let Err(error) = stream.start_reading() {
        return failure(vm, &error, None);
    }
    if formats.is_empty() {
        read_line(vm, stream, false)?;
    }
    for index in formats {
        if vm.arg(args, index).is_number() {
            let count = vm.integer_arg(args, index)?;
            read_count(vm, stream, count as usize)?;
        } else {
            let format = &*vm.string_arg(args, index)?;
            read_named(vm, stream, format, index)?;
        }
        if vm.slot(vm.top() - 1).is_nil() {
            break;
        }
    }
    match stream.status() {
        Ok(()) => Ok(vm.top() - first_result),
        Err(error) => failure(vm, &error, None),
    }
}

fn read_named(vm: &mut Vm, stream: &Stream, format: &[u8], index: usize) -> LuaResult<()> {
    match format.strip_prefix(b"*").unwrap_or(format).first() {
        Some(b'l') => read_line(vm, stream, false),
        Some(b'L') => read_line(vm, stream, true),
        Some(b'a') => {
            read_up_to(vm, stream, usize::MAX).and_then(|text| vm.push_bytes(text.as_bytes()))
        }
        Some(b'n') => {
            let number = number::parse(&Numeral::scan(stream)).map(|number| vm.heap.number(number));
            vm.push(number);
            Ok(())
        }
        _ => Err(vm.arg_error(index, "invalid format")),
    }
}

fn push_if(vm: &mut Vm, found: bool, text: &[u8]) -> LuaResult<()> {
    if found {
        return vm.push_bytes(text);
    }
    vm.push(Value::NIL);
    Ok(())
}

fn read_line(vm: &mut Vm, stream: &Stream, keep_newline: bool) -> LuaResult<()> {
    // Most lines fit in one piece, and need no buffer.
    let (mut line, mut piece, mut length) = (Buffer::default(), [0; 256], 0);
    let ended = loop {
        let Some(byte) = stream.next_byte() else {
            break false;
        };
        if length == piece.len() {
            line.push(vm, &piece)?;
            length = 0;
        }
        piece[length] = byte;
        length += usize::from(byte != b'\n' || keep_newline);
        if byte == b'\n' {
            break true;
        }
    };
    if line.as_bytes().is_empty() {
        return push_if(vm, ended || length != 0, &piece[..length]);
    }
    line.push(vm, &piece[..length])?;
    vm.push_bytes(line.as_bytes())
}

fn read_count(vm: &mut Vm, stream: &Stream, count: usize) -> LuaResult<()> {
    if count == 0 {
        return push_if(vm, stream.peek().is_some(), b"");
    }
    let text = read_up_to(vm, stream, count)?;
    push_if(vm, !text.as_bytes().is_empty(), text.as_bytes())
}

pub(crate) fn read_up_to(vm: &mut Vm, stream: &Stream, most: usize) -> LuaResult<Buffer> {
    let mut text = Buffer::default();
    loop {
        let start = text.as_bytes().len();
        let wanted = BLOCK.min(most - start);
        let bytes = text.reserve(vm, wanted)?;
        bytes.resize(start + wanted, 0);
        let count = stream.fill(&mut bytes[start..]);
        bytes.truncate(start + count);
        if count < wanted || bytes.len() == most {
            return Ok(text);
        }
    }
}

/// Takes from a stream the longest text that could begin a numeral.
struct Numeral<'a> {
    stream: &'a Stream,
    text: Vec<u8>,
    too_long: bool,
}

impl Numeral<'_> {
    fn scan(stream: &Stream) -> Vec<u8> {
        while stream.peek().is_some_and(number::is_space) {
            stream.next_byte();
        }
        let mut numeral = Numeral {
            stream,
            text: Vec::new(),
            too_long: false,
        };
        numeral.take_one_of(b"+-");
        let zero = numeral.take_one_of(b"0");
        let hexadecimal = zero && numeral.take_one_of(b"xX");
        let mut has_digits = numeral.take_digits(hexadecimal) || (zero && !hexadecimal);
        if numeral.take_one_of(b".") {
            has_digits |= numeral.take_digits(hexadecimal);
        }
        if has_digits && numeral.take_one_of(if hexadecimal { b"pP" } else { b"eE" }) {
            numeral.take_one_of(b"+-");
            numeral.take_digits(false);
        }
        if numeral.too_long {
            Vec::new()
        } else {
            numeral.text
        }
    }

    fn take_one_of(&mut self, bytes: &[u8]) -> bool {
        if !self.stream.peek().is_some_and(|byte| bytes.contains(&byte)) {
            return false;
        }
        self.too_long = self.text.len() == MAX_NUMERAL;
        if !self.too_long {
            self.text.extend(self.stream.next_byte());
        }
        !self.too_long
    }

    fn take_digits(&mut self, hexadecimal: bool) -> bool {
        let digits = &b"0123456789abcdefABCDEF"[..if hexadecimal { 22 } else { 10 }];
        let before = self.text.len();
        while self.take_one_of(digits) {}
        self.text.len() > before
    }
}
