//! What the emitter refuses.

use scuttle_ir::{
    Block, Edge, Field, Function, FunctionId, Op, PassContext, Region, Regions, Type, emit::Emitter,
};

/// Shows `build` an emitter whose entry block has branched to the first two of three blocks.
fn branched(build: impl FnOnce(&mut Emitter<'_, ()>, [Block; 3])) {
    let function = Function::new("f", FunctionId(0), &[Type::Bool, Type::Tagged], &[]);
    let mut context = PassContext::default();
    let mut e = Emitter::new(function, (), &mut context);
    let blocks = [(); 3].map(|()| e.function_mut().add_block());
    let flag = e.function().params()[0];
    e.branch(flag, Edge::new(blocks[0], []), Edge::new(blocks[1], []));
    build(&mut e, blocks);
    e.finish();
}

#[test]
#[should_panic = "b1 was not bound for an edge from b1"]
fn a_closed_block_gets_no_later_edge() {
    branched(|e, [first, ..]| {
        e.bind(first);
        e.jump(first, &[]);
    });
}

#[test]
#[should_panic = "b1 was not bound for an edge from b2"]
fn a_natural_loop_is_not_entered_from_the_side() {
    branched(|e, [header, side, _]| {
        e.bind_loop(header, Regions::ALL);
        e.effect(Op::Return, &[]);
        e.bind(side);
        e.jump(header, &[]);
    });
}

#[test]
#[should_panic = "before b1 has ended"]
fn a_block_ends_before_the_next_is_bound() {
    branched(|e, [first, second, _]| {
        e.bind(first);
        e.bind(second);
    });
}

#[test]
#[cfg(debug_assertions)]
#[should_panic = "the loop at b1 was promised not to write region 3"]
fn a_loop_writes_only_what_was_promised() {
    branched(|e, [header, done, body]| {
        let object = e.function().params()[1];
        e.bind_loop(header, Regions::only(Region::new(2)));
        e.jump(body, &[]);
        e.bind(body);
        let field = Field::new(0, Type::Tagged, Region::new(3));
        e.effect(Op::store(field), &[object, object]);
        e.jump(header, &[]);
        e.bind(done);
        e.effect(Op::Return, &[]);
    });
}
