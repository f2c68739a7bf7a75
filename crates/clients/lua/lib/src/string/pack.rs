//! `string.pack`, `string.packsize` and `string.unpack`.

use scuttle_lua_heap::{Str, Value};
use scuttle_lua_vm::{Args, LuaResult, Vm};

use super::start_offset;
use crate::arguments::{Arguments, Results};
use crate::buffer::Buffer;

const MAX_INTEGER_SIZE: usize = 16;
/// What `!` without a number means.
const NATIVE_ALIGNMENT: usize = 8;

#[derive(Clone, Copy, PartialEq, Eq)]
enum Field {
    Signed,
    Unsigned,
    Float,
    /// A string of exactly the field's size.
    Fixed,
    /// A string after its length, which is the part of the field that has a size.
    Counted,
    /// A string with a zero after it.
    Terminated,
    /// Zeros, or nothing at all.
    Filler,
}

struct Item {
    field: Field,
    size: usize,
    /// The bytes that come first, for alignment.
    padding: usize,
}

/// The part of a format string that is still to be read, and the settings so far.
struct Format<'a> {
    rest: &'a [u8],
    little_endian: bool,
    max_alignment: usize,
}

impl<'a> Format<'a> {
    fn new(text: &'a [u8]) -> Self {
        let rest = &text[..memchr::memchr(0, text).unwrap_or(text.len())];
        Format {
            rest,
            little_endian: cfg!(target_endian = "little"),
            max_alignment: 1,
        }
    }

    /// The next item, which would start at `offset`.
    fn next(&mut self, vm: &mut Vm, offset: usize) -> LuaResult<Option<Item>> {
        let aligns_only = self.rest.starts_with(b"X");
        self.rest = &self.rest[usize::from(aligns_only)..];
        let option = self.option(vm)?;
        let (field, size, alignment) = match option {
            Some((field, size)) if aligns_only && field != Field::Fixed && size != 0 => {
                (Field::Filler, 0, size)
            }
            _ if aligns_only => return Err(vm.arg_error(0, "invalid next option for option 'X'")),
            Some((Field::Fixed, size)) => (Field::Fixed, size, 1),
            Some((field, size)) => (field, size, size),
            None => return Ok(None),
        };
        let alignment = alignment.clamp(1, self.max_alignment);
        vm.check_arg(
            alignment.is_power_of_two(),
            0,
            "format asks for alignment not power of 2",
        )?;
        Ok(Some(Item {
            field,
            size,
            padding: offset.next_multiple_of(alignment) - offset,
        }))
    }

    fn option(&mut self, vm: &mut Vm) -> LuaResult<Option<(Field, usize)>> {
        let Some(&letter) = self.rest.split_off_first() else {
            return Ok(None);
        };
        let integer = if letter.is_ascii_lowercase() {
            Field::Signed
        } else {
            Field::Unsigned
        };
        Ok(Some(match letter {
            b'b' | b'B' => (integer, 1),
            b'h' | b'H' => (integer, 2),
            b'i' | b'I' => (integer, self.integer_size(vm, 4)?),
            b'l' | b'L' | b'j' | b'J' | b'T' => (integer, 8),
            b'f' => (Field::Float, 4),
            b'd' | b'n' => (Field::Float, 8),
            b's' => (Field::Counted, self.integer_size(vm, 8)?),
            b'c' => (
                Field::Fixed,
                self.number()
                    .ok_or_else(|| vm.error("missing size for format option 'c'"))?,
            ),
            b'z' => (Field::Terminated, 0),
            b'x' => (Field::Filler, 1),
            _ => self.setting(vm, letter).map(|()| (Field::Filler, 0))?,
        }))
    }

    fn setting(&mut self, vm: &mut Vm, letter: u8) -> LuaResult<()> {
        match letter {
            b' ' | b'X' => {}
            b'<' => self.little_endian = true,
            b'>' => self.little_endian = false,
            b'=' => self.little_endian = cfg!(target_endian = "little"),
            b'!' => self.max_alignment = self.integer_size(vm, NATIVE_ALIGNMENT)?,
            _ => return Err(vm.error([b"invalid format option '", &[letter][..], b"'"].concat())),
        }
        Ok(())
    }

    /// Reads digits, for as long as another is sure to leave a string's length.
    fn number(&mut self) -> Option<usize> {
        let mut number = None;
        while let [digit @ b'0'..=b'9', rest @ ..] = self.rest
            && number.unwrap_or(0) <= (Str::MAX_LEN - 9) / 10
        {
            number = Some(10 * number.unwrap_or(0) + usize::from(digit - b'0'));
            self.rest = rest;
        }
        number
    }

    fn integer_size(&mut self, vm: &mut Vm, default: usize) -> LuaResult<usize> {
        match self.number().unwrap_or(default) {
            size @ 1..=MAX_INTEGER_SIZE => Ok(size),
            size => Err(vm.error(format!(
                "integral size ({size}) out of limits [1,{MAX_INTEGER_SIZE}]"
            ))),
        }
    }

    fn write(&self, vm: &mut Vm, result: &mut Buffer, bits: i128, size: usize) -> LuaResult<()> {
        match self.little_endian {
            true => result.push(vm, &bits.to_le_bytes()[..size]),
            false => result.push(vm, &bits.to_be_bytes()[MAX_INTEGER_SIZE - size..]),
        }
    }

    fn read(&self, bytes: &[u8]) -> u128 {
        let append = |bits: u128, &byte: &u8| bits << 8 | u128::from(byte);
        if self.little_endian {
            bytes.iter().rev().fold(0, append)
        } else {
            bytes.iter().fold(0, append)
        }
    }

    fn read_integer(&self, vm: &mut Vm, bytes: &[u8], signed: bool) -> LuaResult<i64> {
        let (bits, unused) = (self.read(bytes), 128 - 8 * bytes.len());
        let integer = match signed {
            true => i64::try_from((bits << unused) as i128 >> unused).ok(),
            false => u64::try_from(bits).ok().map(|bits| bits as i64),
        };
        integer.ok_or_else(|| {
            vm.error(format!(
                "{}-byte integer does not fit into Lua Integer",
                bytes.len()
            ))
        })
    }
}

fn write_zeros(vm: &mut Vm, result: &mut Buffer, count: usize) -> LuaResult<()> {
    result
        .reserve(vm, count)
        .map(|bytes| bytes.resize(bytes.len() + count, 0))
}

pub(super) fn pack(vm: &mut Vm, args: Args) -> LuaResult<usize> {
    let text = vm.string_arg(args, 0)?;
    let mut format = Format::new(&text);
    let (mut result, mut index) = (Buffer::default(), 0);
    while let Some(Item {
        field,
        size,
        padding,
    }) = format.next(vm, result.as_bytes().len())?
    {
        write_zeros(vm, &mut result, padding)?;
        index += usize::from(field != Field::Filler);
        let fits = |bits: i128| bits >> (8 * size.min(8)) == 0;
        match field {
            Field::Filler => write_zeros(vm, &mut result, size)?,
            Field::Signed => {
                let bits = i128::from(vm.integer_arg(args, index)?);
                vm.check_arg(
                    fits(bits + (1 << (8 * size.min(8) - 1))),
                    index,
                    "integer overflow",
                )?;
                format.write(vm, &mut result, bits, size)?;
            }
            Field::Unsigned => {
                let bits = i128::from(vm.integer_arg(args, index)? as u64);
                vm.check_arg(fits(bits), index, "unsigned overflow")?;
                format.write(vm, &mut result, bits, size)?;
            }
            Field::Float => {
                let float = vm.float_arg(args, index)?;
                let bits = if size == 4 {
                    (float as f32).to_bits().into()
                } else {
                    float.to_bits().into()
                };
                format.write(vm, &mut result, bits, size)?;
            }
            Field::Fixed => {
                let text = &*vm.string_arg(args, index)?;
                vm.check_arg(text.len() <= size, index, "string longer than given size")?;
                result.push(vm, text)?;
                write_zeros(vm, &mut result, size - text.len())?;
            }
            Field::Counted => {
                let text = &*vm.string_arg(args, index)?;
                vm.check_arg(
                    fits(text.len() as i128),
                    index,
                    "string length does not fit in given size",
                )?;
                format.write(vm, &mut result, text.len() as i128, size)?;
                result.push(vm, text)?;
            }
            Field::Terminated => {
                let text = &*vm.string_arg(args, index)?;
                vm.check_arg(!text.contains(&0), index, "string contains zeros")?;
                result.push(vm, text)?;
                write_zeros(vm, &mut result, 1)?;
            }
        }
    }
    vm.ret_bytes(result)
}

pub(super) fn pack_size(vm: &mut Vm, args: Args) -> LuaResult<usize> {
    let text = vm.string_arg(args, 0)?;
    let mut format = Format::new(&text);
    let mut total = 0;
    while let Some(item) = format.next(vm, total)? {
        vm.check_arg(
            !matches!(item.field, Field::Counted | Field::Terminated),
            0,
            "variable-length format",
        )?;
        total += item.padding + item.size;
        vm.check_arg(total <= Str::MAX_LEN, 0, "format result too large")?;
    }
    vm.ret(Value::length(total))
}

pub(super) fn unpack(vm: &mut Vm, args: Args) -> LuaResult<usize> {
    let text = vm.string_arg(args, 0)?;
    let mut format = Format::new(&text);
    let data = &*vm.string_arg(args, 1)?;
    let mut offset = start_offset(vm.integer_arg_or(args, 2, 1)?, data.len());
    vm.check_arg(offset <= data.len(), 2, "initial position out of string")?;
    let take = |vm: &mut Vm, offset: &mut usize, size: usize| {
        let bytes = data[*offset..]
            .get(..size)
            .ok_or_else(|| vm.arg_error(1, "data string too short"))?;
        *offset += size;
        Ok(bytes)
    };
    let first_result = vm.top();
    while let Some(Item {
        field,
        size,
        padding,
    }) = format.next(vm, offset)?
    {
        let bytes = &take(vm, &mut offset, padding + size)?[padding..];
        if !vm.has_room(2) {
            return Err(vm.error("stack overflow (too many results)"));
        }
        match field {
            Field::Filler => {}
            Field::Signed | Field::Unsigned => {
                let integer = format.read_integer(vm, bytes, field == Field::Signed)?;
                vm.push_integer(integer);
            }
            Field::Float => {
                let bits = format.read(bytes) as u64;
                let float = if size == 4 {
                    f32::from_bits(bits as u32).into()
                } else {
                    f64::from_bits(bits)
                };
                vm.push(Value::float(float));
            }
            Field::Fixed => vm.push_bytes(bytes)?,
            Field::Counted => {
                let len = format.read_integer(vm, bytes, false)? as usize;
                take(vm, &mut offset, len).and_then(|text| vm.push_bytes(text))?;
            }
            Field::Terminated => {
                let len = memchr::memchr(0, &data[offset..]);
                let len = len.ok_or_else(|| vm.arg_error(1, "unfinished string for format 'z'"))?;
                take(vm, &mut offset, len + 1).and_then(|text| vm.push_bytes(&text[..len]))?;
            }
        }
    }
    vm.push(Value::length(offset + 1));
    Ok(vm.top() - first_result)
}
