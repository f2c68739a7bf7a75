//! Telling the optimizer which fields the objects that compiled code makes have.

use crate::fields;
use scuttle::ir::{Function, Member, Op, Shapes};
use scuttle_lua_heap::{Kind, Shape, layout};

/// Declares each shape that `function` allocates or sets.
pub fn declare(function: &mut Function) {
    let mut shapes = Shapes::default();
    for &inst in function.blocks().flat_map(|block| &function[block].insts) {
        let shape = match function[inst].op {
            Op::Alloc(allocation) => allocation.shape,
            Op::SetShape(shape) => shape,
            _ => continue,
        };
        if !shapes.contains(shape) {
            shapes.declare(shape, members(Shape::from_bits(shape.0)));
        }
    }
    function.shapes = shapes;
}

fn members(shape: Shape) -> Vec<Member> {
    match shape.kind() {
        // An inline slot that has no key yet exists all the same, and holds nil.
        Kind::Table => {
            let offsets = (layout::TABLE_SLOTS..layout::table_size(shape) as i32).step_by(8);
            let fixed = [fields::METATABLE, fields::ARRAY, fields::EXT];
            let all = fixed.into_iter().chain(offsets.map(fields::slot));
            all.map(Member::Field).collect()
        }
        Kind::Closure => (0..shape.captures())
            .map(|index| Member::Field(fields::capture(index)))
            .collect(),
        Kind::Cell => vec![Member::Field(fields::CELL)],
        Kind::Array => vec![
            Member::Field(fields::COUNT),
            Member::Elements(fields::ELEMENT),
        ],
        kind => unreachable!("the translator allocates no {kind:?}"),
    }
}
