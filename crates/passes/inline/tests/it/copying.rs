//! The code that inlining leaves.

use crate::client::{Client, EXIT, constant, shape};
use expect_test::expect;
use scuttle_inline::{Feedback, Miss, expand};

#[test]
fn an_object_that_is_live_only_in_an_outer_frame_is_described_at_inner_exits() {
    let text = "
        function root -> i64 {
        b(f: tagged, x: i64):
          frame s = @0:1 after_call [$outer]
          r: i64 = invoke f, x exit s { $outer = [5] {[i64 0] = x} } at 1
          return r
        }
        function callee -> i64 {
        b(f: tagged, y: i64):
          frame s = @1:2 retry [f, $inner]
          r = checked[add] y, 1 exit s { $inner = [6] {[tagged 0] = $inner} } at 2
          return r
        }";
    Client::new(text, &[Feedback::new([constant(1, 1)], EXIT)]).check(expect![[r#"
        function root @0 -> i64 {
          inlined in1 = @1 at 1
        b0(v0: tagged, v1: i64):
          jump b1 at 1
        b1:
          v2 = same v0, #1 at 1
          frame s0 = @0:1 after_call [$o0]
          frame s1 = @0:1 invoke [v0, v1] in s0
          guard[reason 9] v2 exit s1 {
            $o0 = [5] {[i64 0] = v1}
          } at 1
          frame s2 = @1:2 retry [#1, $o1] in s0
          v3 = checked[add] v1, 1 exit s2 {
            $o1 = [6] {[tagged 0] = $o1}
            $o0 = [5] {[i64 0] = v1}
          } at in1:2
          return v3
        }
        ; the callee is inlined behind a test
    "#]]);
}

#[test]
fn targets_are_tested_in_the_order_of_their_weights() {
    let text = "
        function root -> i64 {
        b(f: tagged):
          frame s = @0:1 after_call []
          r: i64 = invoke f exit s at 1
          return r
        }
        function light -> i64 {
        b(f: tagged):
          return 1
        }
        function heavy -> i64 {
        b(f: tagged):
          return 2
        }";
    let known = [constant(1, 10), shape(2, 30)];
    Client::new(text, &[Feedback::new(known, EXIT)]).check(expect![[r#"
        function root @0 -> i64 {
          inlined in1 = @2 at 1
          inlined in2 = @1 at 1
        b0(v0: tagged):
          jump b1 at 1
        b1:
          v1 = is_object v0 at 1
          frame s0 = @0:1 after_call []
          frame s1 = @0:1 invoke [v0] in s0
          guard[reason 9] v1 exit s1 at 1
          v2 = shape_of[stable] v0 at 1
          v3 = eq v2, i32(2) at 1
          branch v3, b2 weight 30, b3 weight 10 at 1
        b2:
          jump b4(2) at 1
        b3:
          v4 = same v0, #1 at 1
          guard[reason 9] v4 exit s1 at 1
          jump b4(1) at 1
        b4(v5: i64):
          return v5
        }
        ; several callees are inlined behind tests
    "#]]);
    // A target without a body needs the call, even where the list is complete.
    let with_native = [known[0], known[1], constant(7, 20)];
    Client::new(text, &[Feedback::new(with_native, EXIT)]).check(expect![[r#"
        function root @0 -> i64 {
          inlined in1 = @2 at 1
          inlined in2 = @1 at 1
        b0(v0: tagged):
          jump b1 at 1
        b1:
          v1 = is_object v0 at 1
          branch v1, b2 weight 60, b6 weight 0 at 1
        b2:
          v2 = shape_of[stable] v0 at 1
          v3 = eq v2, i32(2) at 1
          branch v3, b3 weight 30, b4 weight 30 at 1
        b3:
          jump b7(2) at 1
        b4:
          v4 = same v0, #1 at 1
          branch v4, b5 weight 10, b6 weight 20 at 1
        b5:
          jump b7(1) at 1
        b6:
          frame s0 = @0:1 after_call []
          v5: i64 = invoke v0 exit s0 at 1
          jump b7(v5) at 1
        b7(v6: i64):
          return v6
        }
        ; several callees are inlined behind tests
    "#]]);
}

#[test]
fn a_tail_call_in_a_body_drops_its_frame() {
    let text = "
        function root -> i64 {
        b(f: tagged, seen: tagged):
          frame s = @0:1 after_call [f]
          r: i64 = invoke[observed 1] #1, f, seen exit s at 1
          return r
        }
        function forward -> i64 {
        b(me: tagged, f: tagged):
          tail_invoke f at 2
        }
        function last -> i64 {
        b(me: tagged):
          frame s = @2:3 retry [me]
          poll exit s at 3
          call[collects observed 1] ptr(0x10), me at 4
          call[pure] ptr(0x20) at 5
          tail_invoke[site 1] #9 at 6
        }";
    Client::new(text, &[Feedback::new([shape(2, 1)], EXIT)]).check(expect![[r#"
        function root @0 -> i64 {
          inlined in1 = @1 at 1
          inlined in2 = @2 at in1:2 tail
        b0(v0: tagged, v1: tagged):
          jump b1 at 1
        b1:
          jump b2 at 1
        b2:
          v2 = is_object v0 at 1
          frame s0 = @0:1 after_call [v0]
          frame s1 = @1:2 invoke [v0] in s0
          guard[reason 9] v2 exit s1 at 1
          v3 = shape_of[stable] v0 at 1
          v4 = eq v3, i32(2) at 1
          guard[reason 9] v4 exit s1 at 1
          frame s2 = @2:3 retry [v0] in s0
          poll exit s2 at in2:3
          call[collects observed 2] ptr(0x10), v1, v0 at in2:4
          call[pure] ptr(0x20) at in2:5
          v5: i64 = invoke[site 1 observed 1] #9, v1 exit s0 at 1
          return v5
        }
        ; the callee is proven, and is inlined
        ; the callee is inlined behind a test
        ; the callee has no body to inline
    "#]]);
}

#[test]
fn a_tail_call_of_the_root_chains_to_nothing() {
    let text = "
        function root -> i64 {
        b(f: tagged):
          tail_invoke f at 1
        }
        function callee -> i64 {
        b(me: tagged):
          frame s = @1:2 retry []
          poll exit s at 2
          tail_call ptr(0x10) at 3
        }";
    Client::new(text, &[Feedback::new([constant(1, 5)], Miss::Call(2))]).check(expect![[r#"
        function root @0 -> i64 {
          inlined in1 = @1 at 1 tail
        b0(v0: tagged):
          jump b1 at 1
        b1:
          v1 = same v0, #1 at 1
          branch v1, b2 weight 5, b3 weight 2 at 1
        b2:
          frame s0 = @1:2 retry []
          poll exit s0 at in1:2
          tail_call ptr(0x10) at in1:3
        b3:
          tail_invoke v0 at 1
        }
        ; the callee is inlined behind a test
    "#]]);
}

#[test]
fn a_returned_closure_is_a_proven_callee_and_a_body_may_never_return() {
    let text = "
        function root -> i64 {
        b():
          frame s = @0:1 after_call []
          f: tagged = invoke #1 exit s at 1
          r: i64 = invoke f exit s at 2
          return r
        }
        function make -> tagged {
        b(me: tagged):
          closure = alloc[2]
          return closure
        }
        function fail -> i64 {
        b(me: tagged):
          frame s = @2:0 retry [me]
          deopt exit s
        }";
    Client::new(text, &[Feedback::new([constant(8, 1)], EXIT)]).check(expect![[r#"
        function root @0 -> i64 {
          inlined in1 = @1 at 1
          inlined in2 = @2 at 2
        b0:
          jump b1 at 1
        b1:
          v0 = alloc[2] at in1:0
          jump b2 at 2
        b2:
          frame s0 = @0:1 after_call []
          frame s1 = @2:0 retry [v0] in s0
          deopt exit s1 at in2:0
        }
        ; the callee is proven, and is inlined
        ; the callee is proven, and is inlined
    "#]]);
}

#[test]
fn expansion_goes_on_in_the_block_that_the_client_ends_in() {
    let text = "
        function root -> i64 {
        b(f: tagged):
          frame s = @0:1 after_call []
          g: tagged = invoke f exit s at 1
          done: bool = invoke g exit s at 2
          branch done, last, other weight 5
        last:
          tail_invoke g at 3
        other:
          return 0
        }";
    let mut client = Client::new(text, &[]);
    let mut function = client.functions[0].clone();
    assert_eq!(expand(&mut function, &mut client), Ok(true));
    assert_eq!(scuttle_ir::verify(&function), Ok(()));
    expect![[r#"
        function root @0 -> i64 {
        b0(v0: tagged):
          jump b1 at 1
        b1:
          frame s0 = @0:1 after_call []
          v1: tagged = call[invalidates] ptr(0x10), v0 exit s0 at 1
          jump b2 at 2
        b2:
          v2: bool = call[invalidates] ptr(0x10), v1 exit s0 at 2
          branch v2, b3, b5 weight 5
        b3:
          jump b4 at 3
        b4:
          tail_call ptr(0x10), v1 at 3
        b5:
          return 0
        }
    "#]]
    .assert_eq(&function.to_string());
    assert_eq!(expand(&mut function, &mut client), Ok(false));
}
