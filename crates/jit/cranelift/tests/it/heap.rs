//! A copying heap that poisons what it leaves behind.

use crate::model::{self, BOOL, FIRST_BOX_SHAPE, FIRST_RAW_SHAPE, FLOAT, INTEGER, Model, POINTER};
use scuttle_cranelift::{ObjectModel, TaggedBits, field_of};
use scuttle_deopt::{ObjectHeader, Place, Raw, Unboxed};
use scuttle_ir::{Const, Type};

pub const POISON: u64 = 0xdead_dead_dead_dea0;
const FORWARDED: u64 = u64::MAX;

/// The words of the object at `address`.
fn object<'a>(address: u64) -> &'a mut [u64] {
    // SAFETY: the tests keep references only to objects in a space that is still allocated.
    unsafe {
        let start = address as *mut u64;
        assert_ne!(*start, POISON, "a reference was not updated");
        std::slice::from_raw_parts_mut(
            start,
            if *start == FORWARDED {
                2
            } else {
                (*start >> 32) as usize
            },
        )
    }
}

/// One collection, into `to`.
pub struct Collection {
    pub model: Model,
    pub to: Vec<u64>,
    pub used: usize,
}

impl Collection {
    pub fn forward(&mut self, value: &mut [u64]) {
        let (POINTER, address) = self.model.unpack(value) else {
            return;
        };
        assert!(
            !self.to.as_ptr_range().contains(&(address as *const u64)),
            "a root was visited twice"
        );
        let old = object(address);
        if old[0] != FORWARDED {
            let new = &mut self.to[self.used..][..old.len()];
            new.copy_from_slice(old);
            self.used += new.len();
            old[..2].copy_from_slice(&[FORWARDED, new.as_ptr() as u64]);
        }
        value.copy_from_slice(&self.model.pack(POINTER, old[1])[..value.len()]);
    }

    pub fn scan(&mut self) {
        let mut at = 0;
        while at < self.used {
            let copied = object(self.to[at..].as_mut_ptr() as u64);
            at += copied.len();
            if (copied[0] as u32) < FIRST_RAW_SHAPE {
                copied[2..]
                    .chunks_mut(self.model.0.words())
                    .for_each(|field| self.forward(field));
            }
        }
    }
}

/// A value as text. An object that has been seen before is `^` and its number.
pub fn show(model: Model, value: &[u64], seen: &mut Vec<u64>) -> String {
    let address = match model.unpack(value) {
        (POINTER, address) => address,
        (INTEGER, int) => return (int as i64).to_string(),
        (FLOAT, bits) => return show_raw(Type::F64, &[bits]),
        (BOOL, truth) => return (truth != 0).to_string(),
        (_, immediate) => return format!("imm({immediate})"),
    };
    let words = object(address);
    let shape = words[0] as u32;
    if shape >= FIRST_BOX_SHAPE {
        return show_raw(Type::ALL[(shape - FIRST_BOX_SHAPE) as usize], &words[2..]);
    }
    if let Some(number) = seen.iter().position(|&other| other == address) {
        return format!("^{number}");
    }
    seen.push(address);
    let fields: Vec<String> = match shape < FIRST_RAW_SHAPE {
        true => words[2..]
            .chunks(model.0.words())
            .map(|field| show(model, field, seen))
            .collect(),
        false => words[2..].iter().map(|word| format!("{word:#x}")).collect(),
    };
    format!("{shape}{{{}}}", fields.join(" "))
}

pub fn show_raw(ty: Type, words: &[u64]) -> String {
    let lanes = || [words[0], words[0] >> 32, words[1], words[1] >> 32].map(|lane| lane as u32);
    match ty {
        Type::Bool => (words[0] != 0).to_string(),
        Type::F64 => format!("{:?}", f64::from_bits(words[0])),
        Type::F64x2 => format!("{:?}", [words[0], words[1]].map(f64::from_bits)),
        Type::F32x4 => format!("{:?}", lanes().map(f32::from_bits)),
        Type::I32x4 => format!("{:?}", lanes().map(u32::cast_signed)),
        _ => {
            let unused = 64 - ty.int_bits().unwrap_or(64);
            ((words[0] << unused) as i64 >> unused).to_string()
        }
    }
}

/// The heap as a deopt sees it. `allocate` is given a number of words and the roots.
pub struct Rebuilding<F>(pub Model, pub F);

impl<F: FnMut(usize, &mut [TaggedBits]) -> u64> Rebuilding<F> {
    fn make(
        &mut self,
        shape: u32,
        length: u32,
        body: &[u64],
        roots: &mut [TaggedBits],
    ) -> TaggedBits {
        let words = body.len() + 2;
        let address = (self.1)(words, roots);
        // SAFETY: `allocate` gave this many words.
        let new = unsafe { std::slice::from_raw_parts_mut(address as *mut u64, words) };
        new[..2].copy_from_slice(&[(words as u64) << 32 | u64::from(shape), length.into()]);
        new[2..].copy_from_slice(body);
        self.0.pack(POINTER, address)
    }

    fn place(&self, holder: TaggedBits, place: Place) -> &mut [u64] {
        let (field, model) = (field_of(place), self.0);
        let offset = match place.index {
            Some(index) => model::BODY as u32 + index * model.element_stride(field),
            None => model.field_offset(field) as u32,
        };
        &mut object(model.unpack(&holder).1)[offset as usize / 8..][..model.0.words_of(field.ty)]
    }
}

impl<F: FnMut(usize, &mut [TaggedBits]) -> u64> scuttle_deopt::Heap for Rebuilding<F> {
    type Value = TaggedBits;
    type Error = std::convert::Infallible;

    fn tagged(&self, bits: u128) -> TaggedBits {
        [bits as u64, (bits >> 64) as u64]
    }

    fn allocate_box(
        &mut self,
        value: Unboxed,
        roots: &mut [TaggedBits],
    ) -> Result<TaggedBits, Self::Error> {
        let (ty, constant) = match value {
            Unboxed::Bool(truth) => (Type::Bool, Some(Const::Bool(truth))),
            Unboxed::I64(int) => (Type::I64, Some(Const::Int(Type::I64, int))),
            Unboxed::F64(_) => (Type::F64, None),
            Unboxed::F32x4(_) => (Type::F32x4, None),
            Unboxed::F64x2(_) => (Type::F64x2, None),
            Unboxed::I32x4(_) => (Type::I32x4, None),
            _ => panic!("{value:?} has no type in the IR"),
        };
        let body = self.tagged(Raw::from(value).bits());
        let inline = constant.and_then(|constant| self.0.immediate_box(constant));
        Ok(inline.unwrap_or_else(|| self.make(model::box_shape(ty), 0, &body, roots)))
    }

    fn allocate_object(
        &mut self,
        header: &ObjectHeader,
        roots: &mut [TaggedBits],
    ) -> Result<TaggedBits, Self::Error> {
        let body = match header.shape < FIRST_RAW_SHAPE {
            true => self.0.immediate(0)[..self.0.0.words()]
                .repeat(header.length.unwrap_or(header.shape) as usize),
            false => vec![0; 4],
        };
        Ok(self.make(header.shape, header.length.unwrap_or(0), &body, roots))
    }

    fn store_tagged(&mut self, object: TaggedBits, place: Place, value: TaggedBits) {
        let words = self.place(object, place);
        words.copy_from_slice(&value[..words.len()]);
    }

    fn store_raw(&mut self, object: TaggedBits, place: Place, value: Raw) {
        self.store_tagged(object, place, self.tagged(value.bits()));
    }
}
