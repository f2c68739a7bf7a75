use crate::answers::{Answers, load};
use scuttle_traits::{Evaluation, ObjectOp, contracts::*};

/// One test for each rule: `check` accepts the valid IR, and gives the message after the edit.
macro_rules! rules {
    ($check:ident: $($name:ident: |$ir:ident| $edit:expr => $message:literal,)*) => {$(
        #[test]
        fn $name() {
            let mut valid = Answers::valid();
            assert_eq!($check(&valid), Ok(()));
            let $ir = &mut valid;
            $edit;
            assert_eq!($check(&valid).unwrap_err().to_string(), $message);
        }
    )*};
}

rules! {
    check_control_flow:
    the_entry_is_in_bounds: |ir| ir.entry = 4
        => "`ControlFlow::entry` gives b4, which is not below its bound of 4",
    successors_are_in_bounds: |ir| ir.blocks[1].edges[0].0 = 4
        => "`ControlFlow::successors` of b1 gives b4, which is not below its bound of 4",
    successors_keep_their_order: |ir| ir.flip.set(Some(true))
        => "`ControlFlow::successors` of b0 differs from one call to the next",
}

rules! {
    check_code_sinking:
    instructions_are_in_bounds: |ir| ir.blocks[1].insts[0] = 6
        => "`Layout::insts` of b1 gives i6, which is not below its bound of 6",
    an_instruction_has_one_place: |ir| ir.blocks[2].insts[1] = 3
        => "`Layout::insts` of b2 gives i3, which already has a place",
    a_block_has_a_terminator: |ir| ir.blocks[1].insts.clear()
        => "`Layout::insts` of b1 gives no terminator",
    parameters_are_in_bounds: |ir| ir.blocks[2].params[0] = 7
        => "`Layout::params` of b2 gives v7, which is not below its bound of 7",
    operands_are_in_bounds: |ir| ir.insts[5].operands[0] = 7
        => "`DataFlow::operands` of i5 gives v7, which is not below its bound of 7",
    a_phi_is_not_also_an_instruction: |ir| ir.insts[4].results[0] = 4
        => "`DataFlow::results` of i4 gives v4, which already has a place",
    an_edge_has_an_argument_for_each_parameter: |ir| ir.blocks[0].edges[1].1.push(0)
        => "`Layout::edge_args` of edge 1 of b0 has length 2, but `Layout::params` has 1",
    an_operand_is_defined_on_every_path: |ir| ir.insts[5].operands[0] = 3
        => "`DataFlow::operands` of i5 gives v3, whose definition does not dominate the use",
    an_instruction_does_not_read_its_own_result: |ir| ir.insts[4].operands[0] = 5
        => "`DataFlow::operands` of i4 gives v5, whose definition does not dominate the use",
    an_argument_is_defined_before_its_edge: |ir| ir.blocks[0].edges[1].1[0] = 3
        => "`Layout::edge_args` of edge 1 of b0 gives v3, whose definition does not dominate the use",
    an_exit_state_is_in_bounds: |ir| ir.insts[1].state = Some(2)
        => "`FrameStates::exit_state` of i1 gives s2, which is not below its bound of 2",
    a_parent_state_is_in_bounds: |ir| ir.states[0].0 = Some(2)
        => "`FrameStates::parent_state` of s0 gives s2, which is not below its bound of 2",
    states_form_no_cycle: |ir| ir.states[0].0 = Some(1)
        => "`FrameStates::parent_state` of s0 closes a cycle of states",
    an_outer_frames_values_are_defined_before_the_exit: |ir| ir.states[0].1[0] = 2
        => "`FrameStates::state_values` of s0 gives v2, whose definition does not dominate the use",
    described_values_are_defined_before_the_exit: |ir| ir.insts[1].described[0] = 5
        => "`FrameStates::described_values` of i1 gives v5, whose definition does not dominate the use",
    only_an_exit_describes_objects: |ir| ir.insts[1].state = None
        => "`FrameStates::described_values` of i1 gives values, but there is no `exit_state`",
    an_exit_says_that_it_may_exit: |ir| ir.insts[1].effects.may_exit = false
        => "`HasEffects::effects` of i1 lacks `may_exit`, but there is an `exit_state`",
    deferred_work_is_pure: |ir| ir.insts[2].is_deferred = true
        => "`Motion::is_deferred` of i2 holds, but it has effects or reads memory",
}

rules! {
    check_allocation_sinking:
    a_classified_object_is_an_operand: |ir| ir.insts[2].class = load(0, 0, None)
        => "`Objects::classify` of i2 names v0, which is not an operand",
    a_variable_index_is_an_operand: |ir| ir.insts[2].class = load(1, 0, Some(2))
        => "`Objects::classify` of i2 names v2, which is not an operand",
    an_index_is_in_bounds: |ir| ir.insts[2].class = load(1, 0, Some(7))
        => "`Objects::classify` of i2 gives v7, which is not below its bound of 7",
    an_allocation_has_a_result: |ir| ir.insts[0].results.clear()
        => "`Objects::classify` of i0 defines a value, but there is no result",
    fields_overlap_both_ways: |ir| ir.overlap = Some((0, 1))
        => "`Objects::fields_overlap` depends on the order of its arguments",
    a_terminator_is_not_classified: |ir| ir.insts[1].class = load(6, 0, None)
        => "`Objects::classify` of i1 lets a terminator be removed",
    a_barrier_has_no_result_in_use: |ir| ir.insts[2].class = Some(ObjectOp::Barrier { object: 1.into() })
        => "`Objects::classify` of i2 does not account for v3, which is used",
    a_terminator_is_not_folded_away: |ir| ir.insts[5].evaluation = Some(Evaluation::Nothing)
        => "`RemovableObjects::evaluate` of i5 lets a terminator be removed",
    what_is_folded_away_has_no_result_in_use: |ir| ir.insts[2].evaluation = Some(Evaluation::Nothing)
        => "`RemovableObjects::evaluate` of i2 does not account for v3, which is used",
    a_folded_branch_has_the_edge: |ir| ir.insts[5].evaluation = Some(Evaluation::Edge(1))
        => "`RemovableObjects::evaluate` of i5 chooses edge 1, which it does not have",
    integers_agree_with_indices: |ir| ir.skew = 1
        => "`RemovableObjects::integer` of v6 differs from `Objects::constant_index`",
    representations_are_the_same_both_ways: |ir| ir.alike = Some((1, 3))
        => "`RemovableObjects::same_representation` depends on the order of its arguments",
    barred_places_are_in_bounds: |ir| ir.special[0] = 6
        => "`RemovableObjects::allocation_barred` gives i6, which is not below its bound of 6",
}

rules! {
    check_pretenuring:
    a_graph_keeps_its_order: |ir| ir.flip.set(Some(true))
        => "`ValueGraph::instructions` differs from one call to the next",
    a_graph_lists_an_instruction_once: |ir| ir.blocks[3].insts.push(0)
        => "`ValueGraph::instructions` gives i0, which already has a place",
    a_graphs_operands_are_in_bounds: |ir| ir.insts[5].operands[0] = 7
        => "`DataFlow::operands` of i5 gives v7, which is not below its bound of 7",
    a_graph_defines_a_value_once: |ir| ir.insts[4].results[0] = 3
        => "`DataFlow::results` of i4 gives v3, which already has a place",
    a_graphs_classes_are_checked: |ir| ir.insts[2].operands.clear()
        => "`Objects::classify` of i2 names v1, which is not an operand",
    merge_inputs_are_in_bounds: |ir| ir.merges[1].1 = 7
        => "`ValueGraph::merge_inputs` gives v7, which is not below its bound of 7",
    fixed_allocations_are_in_bounds: |ir| ir.special[0] = 6
        => "`ValueGraph::fixed_allocations` gives i6, which is not below its bound of 6",
    fixed_allocations_allocate: |ir| ir.special[0] = 2
        => "`ValueGraph::fixed_allocations` gives i2, which is not an allocation",
}
