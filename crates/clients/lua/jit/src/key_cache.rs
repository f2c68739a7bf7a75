//! Reaching a table's slot through the heap's cache of keys, whatever its shape and the key.

use scuttle::{
    backend::{Emitter, Label, Word},
    ir::{BinaryOp, Cond, Conversion, OpName, Type},
};
use scuttle_lua_heap::layout;

/// `cache: ptr, table, key -> tagged`: `table[key]`, or [`MISSED`] if that takes more than the cache.
pub const GET_CACHED: OpName = OpName::new("get_key").unwrap();
/// `cache: ptr, table, key, value -> i64`: does `table[key] = value` and gives 1, or does nothing.
pub const SET_CACHED: OpName = OpName::new("set_key").unwrap();
/// Bits that no value has.
pub const MISSED: u64 = 14;

/// A slot that has been found.
struct Found {
    shape: Word,
    offset: Word,
    address: Word,
    value: Word,
}

fn has_bits(e: &mut Emitter<'_>, shape: Word, bits: u32) -> scuttle::backend::Condition {
    let masked = e.and(shape, i64::from(bits));
    !e.equal(masked, 0)
}

/// Goes to `missed` unless the cache knows the slot, and no metatable has a say about its value. The
/// `table` may be any object, and the `key` any value.
fn find(e: &mut Emitter<'_>, [cache, table, key]: [Word; 3], missed: Label) -> Found {
    let shape = e.load(Type::I32, table, 0);
    let product = e.binary(
        BinaryOp::Mul,
        shape,
        i64::from(layout::KEY_CACHE_MIXER as i32),
    );
    let top = e.ushr(product, i64::from(32 - layout::KEY_CACHE_ENTRIES.ilog2()));
    let (top, low) = (
        e.convert(Conversion::ZeroExtend, Type::I64, top),
        e.ushr(key, 3),
    );
    let mixed = e.binary(BinaryOp::Xor, low, top);
    let index = e.and(mixed, layout::KEY_CACHE_ENTRIES as i64 - 1);
    let distance = e.shl(index, i64::from(layout::KEY_CACHE_ENTRY_SIZE.ilog2()));
    let entry = e.add(cache, distance);
    for (ty, field, expected) in [
        (Type::I64, layout::KEY_CACHE_KEY, key),
        (Type::I32, layout::KEY_CACHE_SHAPE, shape),
    ] {
        let cached = e.load(ty, entry, field);
        let is_same = e.equal(cached, expected);
        e.jump_if(!is_same, missed);
    }
    let offset = e.load(Type::I16, entry, layout::KEY_CACHE_OFFSET);
    let offset = e.convert(Conversion::SignExtend, Type::I64, offset);
    let (is_inline, inline) = (e.compare(Cond::Lt, 0, offset), e.add(table, offset));
    let address = e.or_else(is_inline, inline, |e| {
        let is_absent = e.equal(offset, 0);
        e.jump_if(is_absent, missed);
        let overflow = e.load(Type::I64, table, layout::TABLE_EXT);
        e.sub(overflow, offset)
    });
    let value = e.load(Type::I64, address, 0);
    let is_nil = e.equal(value, Word::bits(layout::NIL));
    e.rarely(is_nil, |e| {
        let has_metatable = has_bits(e, shape, layout::HAS_METATABLE);
        e.jump_if(has_metatable, missed);
    });
    Found {
        shape,
        offset,
        address,
        value,
    }
}

pub fn get(e: &mut Emitter<'_>, operands: [Word; 3]) -> Word {
    let (missed, done) = (e.cold_label(), e.label());
    let found = find(e, operands, missed);
    e.jump(done, &[found.value]);
    e.bind(missed);
    e.jump(done, &[Word::bits(MISSED)]);
    e.bind_with::<1>(done)[0]
}

pub fn set(e: &mut Emitter<'_>, operands: [Word; 3], value: Word) -> Word {
    let (missed, done) = (e.cold_label(), e.label());
    let found = find(e, operands, missed);
    let is_absent = e.equal(found.offset, i64::from(layout::TABLE_METATABLE));
    e.jump_if(is_absent, missed);
    // A store in a watched table can break an assumption.
    let is_watched = has_bits(e, found.shape, layout::IS_WATCHED);
    e.jump_if(is_watched, missed);
    e.store(found.address, 0, value);
    // The overflow object may be older than its table.
    crate::model::write_barrier(e, found.address, |_| found.address, value);
    e.jump(done, &[Word::bits(1)]);
    e.bind(missed);
    e.jump(done, &[Word::bits(0)]);
    e.bind_with::<1>(done)[0]
}
