//! The heap's layout in the IR's terms.
//!
//! A field's key is its offset in words. It must not also tell the names of slots apart: a shape
//! is declared with all its inline slots, named or not, and would then have one word twice.

use scuttle::ir::{Effects, Field, Member, Region, Regions, SHAPE_REGION, Type};
use scuttle_lua_heap::{Kind, Shape, layout};
use scuttle_lua_vm::{FUNCTION_ENTRY, VM_ALLOWANCE, VM_HEAP, VM_TRANSFER};

const SLOTS: Region = Region::new(0);
const ELEMENTS: Region = Region::new(1);
/// The references from a table to its array part and its overflow slots.
const PARTS: Region = Region::new(2);
const METATABLES: Region = Region::new(3);
const CELLS: Region = Region::new(4);
/// What never changes once it is initialized.
const FIXED: Region = Region::new(5);
pub const TRANSFER: Region = Region::new(6);
/// The entry words of functions.
const MACHINE: Region = Region::new(7);
const GARBAGE: Region = Region::new(8);
/// Hash parts.
const NODES: Region = Region::new(9);

pub const IMMUTABLE: Regions = Regions::only(FIXED);
/// The buffer means nothing between ops, and counting garbage twice does no harm.
pub const SCRATCH: Regions = Regions::only(TRANSFER).with(GARBAGE);
/// What a raw operation on a table may read or write.
pub const TABLES: Regions = Regions::only(SLOTS)
    .with(ELEMENTS)
    .with(PARTS)
    .with(NODES)
    .with(SHAPE_REGION);
/// What looking through metatables may read.
pub const TABLES_AND_METATABLES: Regions = TABLES.with(METATABLES);
pub const TRANSFER_BUFFER: Regions = Regions::only(TRANSFER);
pub const READS_TABLES: Effects = Effects::NONE.reading(TABLES);
pub const WRITES_SLOT: Effects = READS_TABLES.writing(Regions::only(SLOTS));
pub const READS_ENTRIES: Effects = Effects::NONE.reading(Regions::only(MACHINE));
/// Another thread may ask for a poll at any time, so no two readings may be taken for one.
pub const READS_REQUESTS: Effects = Effects::NONE.writing(Regions::only(GARBAGE)).pinned();

const fn at(offset: i32, ty: Type, region: Region) -> Field {
    Field::new(offset as u32 / 8, ty, region)
}

pub const METATABLE: Field = at(layout::TABLE_METATABLE, Type::Tagged, METATABLES);
pub const ARRAY: Field = at(layout::TABLE_ARRAY, Type::Tagged, PARTS);
pub const EXT: Field = at(layout::TABLE_EXT, Type::Tagged, PARTS);
pub const COUNT: Field = at(layout::ARRAY_COUNT, Type::I64, ELEMENTS);
pub const ELEMENT: Field = at(layout::ARRAY_ELEMENTS, Type::Tagged, ELEMENTS);
pub const VARARG: Field = at(layout::ARRAY_ELEMENTS, Type::Tagged, FIXED);
pub const NODES_USED: Field = at(layout::HASH_USED, Type::I64, NODES);
pub const FIRST_KEY: Field = at(layout::HASH_FIRST_KEY, Type::Tagged, NODES);
pub const FIRST_VALUE: Field = at(layout::HASH_FIRST_VALUE, Type::Tagged, NODES);
pub const CELL: Field = at(layout::CELL_VALUE, Type::Tagged, CELLS);
pub const BYTE: Field = at(layout::STRING_BYTES, Type::I8, FIXED);
pub const TRANSFER_BASE: Field = Field::new(VM_TRANSFER as u32, Type::Ptr, TRANSFER);
pub const ALLOWANCE: Field = Field::new(VM_ALLOWANCE as u32, Type::I64, GARBAGE);
/// The entry word that starts a prototype.
pub const ENTRY: Field = Field::new(FUNCTION_ENTRY as u32, Type::Ptr, MACHINE);
/// The string of one byte, from the machine's address plus eight times the byte.
pub const BYTE_STRING: Field = Field::new(
    (VM_HEAP + layout::HEAP_BYTE_STRINGS) as u32,
    Type::Tagged,
    FIXED,
);

pub const fn capture(index: usize) -> Field {
    at(
        layout::CLOSURE_CAPTURES + 8 * index as i32,
        Type::Tagged,
        FIXED,
    )
}

/// The slot at `offset` in a table or in its overflow object.
pub const fn slot(offset: i32) -> Field {
    at(offset, Type::Tagged, SLOTS)
}

pub const fn transfer(index: usize) -> Field {
    Field::new(8 * index as u32, Type::Tagged, TRANSFER)
}

/// The byte offset of the field with this key, or of its first element.
pub const fn offset(key: u32) -> i32 {
    8 * key as i32
}

/// The fields that compiled code reaches in objects of `shape`.
pub fn members(shape: Shape) -> Vec<Member> {
    match shape.kind() {
        // An inline slot that has no key yet exists all the same, and holds nil.
        Kind::Table => {
            let offsets = (layout::TABLE_SLOTS..layout::table_size(shape) as i32).step_by(8);
            let all = [METATABLE, ARRAY, EXT].into_iter().chain(offsets.map(slot));
            all.map(Member::Field).collect()
        }
        Kind::Closure => Vec::from_iter((0..shape.captures()).map(capture).map(Member::Field)),
        Kind::Cell => vec![Member::Field(CELL)],
        Kind::Array => vec![Member::Field(COUNT), Member::Elements(ELEMENT)],
        _ => Vec::new(),
    }
}
