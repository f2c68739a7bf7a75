//! Constants as text, both ways.

use super::cursor::{Cursor, Parsed, integer, is_number};
use crate::{Const, HeapRef, Type};
use std::fmt;

impl fmt::Display for Const {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match *self {
            Self::Bool(value) => write!(f, "{value}"),
            Self::Int(Type::I64, value) => write!(f, "{value}"),
            Self::Int(Type::Ptr, value) => write!(f, "ptr({value:#x})"),
            Self::Int(ty, value) => write!(f, "{ty}({value})"),
            Self::F64(bits) if f64::from_bits(bits).is_finite() => {
                write!(f, "{:?}", f64::from_bits(bits))
            }
            Self::F64(bits) => write!(f, "f64({bits:#x})"),
            Self::Immediate(bits) => write!(f, "imm({bits})"),
            Self::Heap(HeapRef(index)) => write!(f, "#{index}"),
            Self::Vector(ty, bytes) => {
                let lanes: Vec<_> = bytes
                    .chunks(lane_bytes(ty))
                    .map(|lane| lane_text(ty, lane))
                    .collect();
                write!(f, "{ty}({})", lanes.join(", "))
            }
        }
    }
}

fn lane_bytes(vector: Type) -> usize {
    if vector == Type::F64x2 { 8 } else { 4 }
}

fn lane_text(vector: Type, lane: &[u8]) -> String {
    let bits = lane
        .iter()
        .rev()
        .fold(0, |bits, &byte| bits << 8 | u64::from(byte));
    let (single, double) = (f32::from_bits(bits as u32), f64::from_bits(bits));
    match vector {
        Type::I32x4 => (bits as i32).to_string(),
        Type::F32x4 if single.is_finite() => format!("{single:?}"),
        Type::F64x2 if double.is_finite() => format!("{double:?}"),
        _ => format!("{bits:#x}"),
    }
}

/// The bits of an integer that fits `width` bits, signed or not.
fn int_bits(token: &str, width: u32) -> Option<u64> {
    integer(token)
        .filter(|&value| (-1 << (width - 1)..1 << width).contains(&value))
        .map(|value| value as u64)
}

/// The bits of a float that is written in decimal, or as its bits in hexadecimal.
fn float_bits(token: &str, width: u32) -> Option<u64> {
    match width {
        _ if !is_number(token) => None,
        _ if token.starts_with("0x") => int_bits(token, width),
        32 => token
            .parse::<f32>()
            .ok()
            .map(|value| value.to_bits().into()),
        _ => token.parse::<f64>().ok().map(f64::to_bits),
    }
}

impl Cursor<'_> {
    /// Reads a constant, if one starts here.
    pub(super) fn constant(&mut self) -> Parsed<Option<Const>> {
        let constant = if let Ok(value) = self.token.parse() {
            self.advance();
            Const::Bool(value)
        } else if self.eat("#") {
            Const::Heap(HeapRef(self.integer()?))
        } else if is_number(self.token) {
            self.take("a 64-bit integer or a float", |token| {
                match token.contains(['.', 'e']) && !token.contains('x') {
                    true => float_bits(token, 64).map(Const::F64),
                    false => int_bits(token, 64).map(|bits| Const::Int(Type::I64, bits as i64)),
                }
            })?
        } else if let Some(ty) = constructor(self.token).filter(|_| self.precedes_bracket()) {
            self.advance();
            self.expect("(")?;
            let constant = self.typed_constant(ty)?;
            self.expect(")")?;
            constant
        } else {
            return Ok(None);
        };
        Ok(Some(constant))
    }

    fn bits(&mut self, float: bool, width: u32) -> Parsed<u64> {
        match float {
            true => self.take("a float", |token| float_bits(token, width)),
            false => self.take(&format!("an integer of {width} bits"), |token| {
                int_bits(token, width)
            }),
        }
    }

    fn typed_constant(&mut self, ty: Type) -> Parsed<Const> {
        if ty.lanes().is_none() {
            let bits = self.bits(ty.is_float(), ty.int_bits().unwrap_or(64))?;
            return Ok(match ty {
                Type::Tagged => Const::Immediate(bits),
                Type::F64 => Const::F64(bits),
                _ => Const::int(ty, bits as i64),
            });
        }
        let (mut bytes, size) = ([0; 16], lane_bytes(ty));
        for (index, lane) in bytes.chunks_mut(size).enumerate() {
            if index > 0 {
                self.expect(",")?;
            }
            lane.copy_from_slice(&self.bits(ty.is_float(), size as u32 * 8)?.to_le_bytes()[..size]);
        }
        Ok(Const::Vector(ty, bytes))
    }
}

/// The type of the constants that are written `word(..)`.
fn constructor(word: &str) -> Option<Type> {
    match word {
        "imm" => Some(Type::Tagged),
        _ => Type::from_name(word).filter(|ty| !matches!(ty, Type::Bool | Type::Tagged)),
    }
}

/// Whether `word` cannot be a name. Adding to the list would break files, so no type is on it.
pub(super) fn is_reserved(word: &str) -> bool {
    matches!(word, "true" | "false" | "exit" | "at" | "_")
}
