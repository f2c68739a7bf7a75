//! Variable-length integers, and the envelope around a serialized table.

use crate::DecodeError;
use alloc::vec::Vec;

/// Appends `value`, seven bits to a byte, lowest first.
pub(crate) fn put(out: &mut Vec<u8>, value: impl Into<u64>) {
    let mut value = value.into();
    while value >= 0x80 {
        out.push(value as u8 | 0x80);
        value >>= 7;
    }
    out.push(value as u8);
}

/// Appends zero for `None`, else one more than the value.
pub(crate) fn put_optional(out: &mut Vec<u8>, value: Option<u32>) {
    put(out, value.map_or(0, |value| u64::from(value) + 1));
}

/// Appends the step from `from` to `to`, so that a short one either way takes one byte.
pub(crate) fn put_step(out: &mut Vec<u8>, from: u32, to: u32) {
    put(out, zigzag(i64::from(to) - i64::from(from)));
}

/// Maps 0, -1, 1, -2 and so on to 0, 1, 2, 3.
pub(crate) fn zigzag(value: i64) -> u64 {
    ((value << 1) ^ (value >> 63)) as u64
}

pub(crate) fn unzigzag(value: u64) -> i64 {
    (value >> 1) as i64 ^ -((value & 1) as i64)
}

#[inline]
pub(crate) fn narrow<T: TryFrom<u64>>(value: u64) -> Result<T, DecodeError> {
    T::try_from(value).map_err(|_| DecodeError::OutOfRange)
}

/// The bytes that are still to be read.
pub(crate) struct Reader<'a>(pub &'a [u8]);

impl<'a> Reader<'a> {
    #[inline]
    pub fn at(bytes: &'a [u8], offset: u32) -> Result<Self, DecodeError> {
        let rest = bytes.get(offset as usize..);
        rest.map(Self).ok_or(DecodeError::BadReference)
    }

    #[inline]
    pub fn byte(&mut self) -> Result<u8, DecodeError> {
        let (&byte, rest) = self.0.split_first().ok_or(DecodeError::Truncated)?;
        self.0 = rest;
        Ok(byte)
    }

    #[inline]
    pub fn u64(&mut self) -> Result<u64, DecodeError> {
        let mut byte = self.byte()?;
        let (mut value, mut shift) = (u64::from(byte & 0x7f), 0);
        while byte >= 0x80 {
            byte = self.byte()?;
            shift += 7;
            if shift == 63 && byte > 1 {
                return Err(DecodeError::OutOfRange);
            }
            value |= u64::from(byte & 0x7f) << shift;
        }
        Ok(value)
    }

    #[inline]
    pub fn u32(&mut self) -> Result<u32, DecodeError> {
        narrow(self.u64()?)
    }

    #[inline]
    pub fn optional(&mut self) -> Result<Option<u32>, DecodeError> {
        self.u64()?.checked_sub(1).map(narrow).transpose()
    }

    #[inline]
    pub fn step(&mut self, from: u32) -> Result<u32, DecodeError> {
        let to = i64::from(from).checked_add(unzigzag(self.u64()?));
        to.and_then(|to| to.try_into().ok())
            .ok_or(DecodeError::OutOfRange)
    }

    /// The length of a list whose items take a byte or more each.
    #[inline]
    pub fn count(&mut self) -> Result<usize, DecodeError> {
        let count = narrow(self.u64()?)?;
        if count > self.0.len() {
            return Err(DecodeError::Truncated);
        }
        Ok(count)
    }

    /// Bytes that follow their number.
    pub fn section(&mut self) -> Result<&'a [u8], DecodeError> {
        let length = self.count()?;
        let (section, rest) = self.0.split_at(length);
        self.0 = rest;
        Ok(section)
    }

    pub fn end(&self) -> Result<(), DecodeError> {
        match self.0 {
            [] => Ok(()),
            _ => Err(DecodeError::WrongFormat),
        }
    }
}

/// Three letters for the kind of table, and its version.
pub(crate) type Magic = [u8; 4];

const CHECKSUM_BYTES: usize = 4;

/// Every step is a bijection, so a change to one byte always changes the sum.
fn checksum(bytes: &[u8]) -> [u8; CHECKSUM_BYTES] {
    let step = |sum: u32, &byte| (sum ^ u32::from(byte)).wrapping_mul(0x0100_0193);
    bytes.iter().fold(0x811c_9dc5, step).to_le_bytes()
}

/// `magic`, what `body` writes, and a checksum.
pub(crate) fn seal(magic: Magic, body: impl FnOnce(&mut Vec<u8>)) -> Vec<u8> {
    let mut bytes = magic.to_vec();
    body(&mut bytes);
    bytes.extend(checksum(&bytes));
    bytes
}

/// The body that [`seal`] enclosed.
pub(crate) fn unseal(magic: Magic, bytes: &[u8]) -> Result<Reader<'_>, DecodeError> {
    let (sealed, sum) = bytes.split_last_chunk().ok_or(DecodeError::Truncated)?;
    let (found, body) = sealed.split_first_chunk().ok_or(DecodeError::Truncated)?;
    if *found != magic {
        return Err(DecodeError::WrongFormat);
    }
    if *sum != checksum(sealed) {
        return Err(DecodeError::Checksum);
    }
    Ok(Reader(body))
}

/// Corrects the checksum of a serialized table that has been changed.
///
/// A fuzzer calls this after each mutation, so that its input reaches the decoders.
pub fn repair_checksum(bytes: &mut [u8]) {
    if let Some((sealed, sum)) = bytes.split_last_chunk_mut() {
        *sum = checksum(sealed);
    }
}
