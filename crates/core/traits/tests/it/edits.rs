use crate::answers::{Answers, CONSTANT};
use scuttle_traits::{contracts::*, *};

/// One test for each method: `check` accepts the edits, and gives the message if the method errs.
macro_rules! rules {
    ($check:ident: $($name:ident: $method:literal, |$ir:ident| $edit:expr => $message:literal,)*) => {$(
        #[test]
        fn $name() {
            let run = |mistake| {
                let mut answers = Answers { mistake, ..Answers::valid() };
                answers.blocks[2].edges.push((2, vec![4]));
                $check(&mut answers, |$ir| { $edit; })
            };
            assert_eq!(run(""), Ok(()));
            assert_eq!(run($method).unwrap_err().to_string(), $message);
        }
    )*};
}

fn b(index: usize) -> BlockId {
    index.into()
}

fn i(index: usize) -> InstId {
    index.into()
}

fn v(index: usize) -> ValueId {
    index.into()
}

rules! {
    check_pretenuring_edits:
    a_tenured_allocation_is_old: "tenure", |ir| ir.tenure(i(0))
        => "`Tenure::tenure` of i0 leaves i0 as Allocate { shape: (), length: None, space: Young }, not Allocate { shape: (), length: None, space: Old }",
    a_barrier_changes_no_classification: "restore_barrier", |ir| ir.restore_barrier(i(2))
        => "`Tenure::restore_barrier` of i2 leaves i2 as Other, not Load { object: v1, field: 0, index: None }",
}

rules! {
    check_code_sinking_edits:
    a_copy_has_the_operands: "duplicate", |ir| ir.duplicate(i(2))
        => "`MoveCode::duplicate` of i2 leaves the copy's operands as [], not [v1]",
    an_operand_is_set: "set_operand", |ir| ir.set_operand(i(5), 0, v(4))
        => "`MoveCode::set_operand` of i5 leaves the operands as [v5], not [v4]",
    an_argument_is_set: "set_edge_arg", |ir| ir.set_edge_arg(b(1), 0, 0, v(1))
        => "`MoveCode::set_edge_arg` of edge 0 of b1 leaves the arguments as [v3], not [v1]",
    instructions_are_set: "set_insts", |ir| {
        ir.set_insts(b(1), &[i(3)]);
        MoveCode::split_edge(ir, b(1), 0, &[i(2)]);
    } => "`MoveCode::set_insts` of b1 leaves the instructions as [i2, i3], not [i3]",
    a_block_on_an_edge_passes_the_arguments_on: "split_edge", |ir| MoveCode::split_edge(ir, b(0), 1, &[])
        => "`MoveCode::split_edge` of edge 1 of b0 leaves the new block's arguments as [], not [v2]",
    deferred_work_says_so: "defer", |ir| ir.defer(&[i(2)])
        => "`MoveCode::defer` of i2 leaves it in its block, but `Motion::is_deferred` does not hold",
}

rules! {
    check_allocation_sinking_edits:
    an_integer_has_its_value: "make_integer", |ir| ir.make_integer(v(5), 7)
        => "`SinkAllocations::make_integer` makes 8, not 7",
    a_default_has_its_value: "make_default", |ir| ir.make_default(0)
        => "`SinkAllocations::make_default` makes 1, not 0",
    an_array_has_its_length: "make_allocation", |ir| ir.make_allocation(i(0), (), Some(2))
        => "`SinkAllocations::make_allocation` of i0 leaves the length as [Some(3)], not [Some(2)]",
    a_store_has_its_field: "make_store", |ir| ir.make_store(i(0), 0, None, v(0))
        => "`SinkAllocations::make_store` of i0 leaves i6 as Store { object: v1, field: 1, index: None, value: v0 }, not Store { object: v1, field: 0, index: None, value: v0 }",
    a_parameter_is_appended: "append_param", |ir| ir.append_param(b(0), None)
        => "`SinkAllocations::append_param` of b0 leaves the parameters as [v0], not [v0, v7]",
    a_parameter_is_dropped: "retain_params", |ir| ir.retain_params(b(0), |_| false)
        => "`SinkAllocations::retain_params` of b0 leaves the parameters as [v0], not []",
    edges_to_one_target_have_their_own_arguments: "set_edge_args", |ir| {
        ir.set_edge_args(b(2), 0, &[v(0)]);
        ir.set_edge_args(b(2), 1, &[v(5)]);
    } => "`SinkAllocations::set_edge_args` of edge 0 of b2 leaves the arguments as [v5], not [v0]",
    an_empty_block_on_an_edge_passes_the_arguments_on: "split_edge", |ir| SinkAllocations::split_edge(ir, b(0), 1)
        => "`SinkAllocations::split_edge` of edge 1 of b0 leaves the new block's arguments as [], not [v2]",
    the_chosen_edge_is_kept: "keep_only_edge", |ir| ir.keep_only_edge(b(0), 1)
        => "`SinkAllocations::keep_only_edge` of edge 1 of b0 leaves the successors as [b1], not [b2]",
    an_operand_is_replaced: "replace_operand", |ir| ir.replace_operand(i(5), v(5), v(4))
        => "`SinkAllocations::replace_operand` of i5 leaves the operands as [v5], not [v4]",
    new_code_goes_in_front: "splice", |ir| {
        let (made, _) = ir.make_allocation(i(0), (), None);
        ir.splice(b(1), &[(i(2), made)], &[]);
    } => "`SinkAllocations::splice` of b1 leaves the instructions as [i2, i6, i3], not [i6, i2, i3]",
    values_are_replaced_in_frame_states: "replace_values", |ir| ir.replace_values(&[(v(0), v(CONSTANT))])
        => "`SinkAllocations::replace_values` leaves s0 using v0, not v6",
    each_object_has_its_own_id: "make_object_id", |ir| [ir.make_object_id(), ir.make_object_id()]
        => "`SinkAllocations::make_object_id` gives ObjectId(0) twice",
    a_shared_state_is_not_changed: "copy_state", |ir| ir.copy_state(1.into(), None, |_| Some(Content::Removed(ObjectId(0))))
        => "`SinkAllocations::copy_state` of s1 leaves the original's values as [], not [v1]",
    an_exit_describes_its_objects: "rewrite_exit", |ir| {
        let fields = [(0, None, Content::Value(v(CONSTANT)))];
        let object = Description::new(ObjectId(0), i(0), (), None, &fields);
        ir.rewrite_exit(i(1), 0.into(), |_| None, [object].into_iter());
    } => "`SinkAllocations::rewrite_exit` of i1 leaves the described values as [v0], not [v0, v6]",
}

#[test]
fn no_edit_follows_a_wrong_one() {
    let mut answers = Answers {
        mistake: "set_operand",
        ..Answers::valid()
    };
    let outcome = check_code_sinking_edits(&mut answers, |ir| {
        ir.set_operand(i(5), 0, v(4));
        ir.set_edge_arg(b(1), 0, 0, v(1));
    });
    assert_eq!(outcome.unwrap_err().method(), "MoveCode::set_operand");
    assert_eq!(answers.blocks[1].edges[0].1, [3]);
}

#[test]
fn the_result_of_the_edits_is_checked() {
    let outcome =
        check_code_sinking_edits(&mut Answers::valid(), |ir| ir.set_operand(i(5), 0, v(3)));
    assert_eq!(outcome.unwrap_err().method(), "DataFlow::operands");
}
