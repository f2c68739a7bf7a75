//! A native function that misuses the stack gets a panic, and cannot change its caller's frame.

use std::panic::{AssertUnwindSafe, catch_unwind};

use scuttle_lua_heap::Value;
use scuttle_lua_vm::{Config, NativeFn, Want};

use crate::prelude::{machine, run};

/// The panic that `function` causes when it gets a function that fails, from a caller with a cell.
fn panic_of(function: NativeFn) -> &'static str {
    let mut vm = machine(Config::default());
    let caller = run(
        &mut vm,
        "return function(f) local n = 0 f(function() n = n + {} end) return n end",
    );
    let function = vm.new_native(function);
    let call = AssertUnwindSafe(|| vm.call_value(caller, &[function]).is_ok());
    let panic = catch_unwind(call).expect_err("the misuse is noticed");
    panic.downcast_ref::<&str>().expect("it has a message")
}

#[test]
fn the_slots_of_a_caller_cannot_be_changed() {
    let misuses: [NativeFn; 6] = [
        |vm, args| {
            vm.set_slot(args.position(0) - 2, Value::TRUE);
            Ok(0)
        },
        |vm, args| {
            vm.set_top(args.position(0) - 1);
            Ok(0)
        },
        |vm, _| {
            vm.pop();
            vm.pop();
            Ok(0)
        },
        |vm, args| vm.call(args.position(0) - 1, Want::All),
        |vm, args| vm.concat(args.position(0) - 1).map(|_| 0),
        |vm, args| {
            let coroutine = vm.new_coroutine(vm.arg(args, 0));
            Ok(vm.resume(coroutine, usize::MAX).unwrap_or(0))
        },
    ];
    for misuse in misuses {
        assert_eq!(panic_of(misuse), "the position is below the running frame");
    }
}

#[test]
fn results_must_have_been_pushed() {
    let misuses: [NativeFn; 2] = [|_, _| Ok(2), |_, _| Ok(usize::MAX)];
    for misuse in misuses {
        assert_eq!(
            panic_of(misuse),
            "a native function has returned more values than it has"
        );
    }
}

#[test]
fn an_error_that_is_dropped_is_noticed() {
    let message = panic_of(|vm, args| {
        assert!(vm.call_value(vm.arg(args, 0), &[]).is_err());
        Ok(0)
    });
    assert_eq!(message, "a native function has dropped an error");
}
