//! Sampling a thread that is stopped at any instruction.

use crate::model::Model;
use crate::vm::Context;
use scuttle_cranelift::{SampledFrame, Sampler, Width};
use std::collections::BTreeMap;

/// Time passes in a function that makes no call, and on AArch64 needs no frame record.
extern "C" fn spin(_: &Context, mut count: u64) {
    while count > 0 {
        count = std::hint::black_box(count) - 1;
    }
}

/// Time passes below a function that has a frame.
extern "C" fn spin_deeper(context: &Context, count: u64) {
    let spin = std::hint::black_box(spin as extern "C" fn(_, _));
    spin(context, count);
    spin(context, 0);
}

/// The milliseconds of each stack, when `outer` calls `inner`, which runs `body` in a loop.
fn profile(body: &str, trips: i64) -> BTreeMap<String, u64> {
    let text = format!(
        "function outer {{
         b(trips: i64):
           context = context
           inner = load_raw[ptr 168] context
           call inner, trips
           return
         }}
         function inner {{
         b(trips: i64):
           context = context
           jump top(trips)
         top(left: i64):
           {body}
           less = sub left, 1
           more = lt 0, less
           branch more, top(less), done
         done:
           return
         }}
         function leaf {{
         b:
           return
         }}"
    );
    let context = Context::new(&text, Model(Width::OneWord), false, &Default::default());
    // Each function is installed after the code that its exits resume in.
    let name = |frame: &SampledFrame| match *frame {
        SampledFrame::Compiled { code, .. } => ["outer", "inner", "leaf"][code as usize / 2],
        SampledFrame::Client(_) => "client",
        _ => "other",
    };
    let mut stacks = BTreeMap::new();
    while stacks.values().sum::<u64>() < 200 {
        // SAFETY: the context outlives the sampler, and only samplers use the signal.
        let sampler = unsafe { Sampler::start(&context.space, &context.state, None) }.unwrap();
        context.run(&[trips]);
        for sample in sampler.finish() {
            let names: Vec<_> = sample.stack.iter().map(name).collect();
            *stacks.entry(names.join(" ")).or_default() += sample.count;
        }
    }
    stacks
}

/// Nearly all of the time is in the `expected` stacks. The rest is on the way to them.
#[track_caller]
fn assert_mostly(stacks: &BTreeMap<String, u64>, expected: &[&str]) {
    let found: u64 = expected.iter().filter_map(|&it| stacks.get(it)).sum();
    assert!(found * 10 > stacks.values().sum::<u64>() * 9, "{stacks:?}");
}

#[test]
fn a_short_callee_is_seen_below_its_callers() {
    let stacks = profile("leaf = load_raw[ptr 176] context\ncall leaf", 5_000_000);
    assert_mostly(&stacks, &["outer inner", "outer inner leaf"]);
}

#[test]
fn a_native_callee_is_seen_below_its_callers_however_it_is_called() {
    for callee in [spin as *const (), spin_deeper as *const ()] {
        for effects in ["", "writes(1)"] {
            let call = format!("call[native {effects}] ptr({callee:p}), context, 1000000");
            let rare = format!(
                "is_never = lt left, 0
                 branch is_never, on weight 1000, rare\nrare:\n{call}\njump on\non:"
            );
            for body in [call, rare] {
                assert_mostly(&profile(&body, 20), &["outer inner client"]);
            }
        }
    }
}
