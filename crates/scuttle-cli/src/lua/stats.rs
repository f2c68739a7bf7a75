//! What `--stats` writes.

use scuttle::Pass;
use scuttle_lua_jit::Jit;
use std::collections::BTreeMap;
use std::time::Duration;

use scuttle_lua_vm::Vm;
use serde::Serialize;

#[derive(Serialize)]
pub struct Stats {
    allocated_bytes: u64,
    pretenured_bytes: u64,
    copied_bytes: u64,
    integer_boxes: u64,
    minor_collections: u64,
    full_collections: u64,
    gc_ms: f64,
    coroutine_stacks: u64,
    compilations: u64,
    failed_compilations: u64,
    faulty_compilations: u64,
    failure_reasons: BTreeMap<&'static str, u64>,
    discarded_compilations: u64,
    invalidations: u64,
    exits: u64,
    deopt_table_bytes: u64,
    code_bytes: u64,
    deopts: u64,
    rematerialized_objects: u64,
    decoded_calls: u64,
    midtier_ms: f64,
    backend_ms: f64,
    foreground_compile_ms: f64,
    longest_compile_pause_ms: f64,
    pass_ms: BTreeMap<&'static str, f64>,
    fuel_used: u64,
    rewrites: BTreeMap<&'static str, u64>,
}

impl Stats {
    pub fn of(vm: &Vm, jit: Option<&Jit>) -> Stats {
        let jit = jit.map(Jit::statistics).unwrap_or_default();
        let milliseconds = |time: Duration| time.as_secs_f64() * 1e3;
        let pass_time = |pass| {
            jit.work
                .pass_times
                .get(pass)
                .map_or(0.0, |&it| milliseconds(it))
        };
        let heap = vm.heap.stats();
        Stats {
            allocated_bytes: heap.allocated_bytes,
            pretenured_bytes: heap.pretenured_bytes,
            copied_bytes: heap.copied_bytes,
            integer_boxes: heap.integer_boxes,
            minor_collections: heap.minor_collections,
            full_collections: heap.full_collections,
            gc_ms: milliseconds(heap.gc_time),
            coroutine_stacks: vm.mapped_stacks(),
            compilations: jit.counts.compilations,
            failed_compilations: jit.counts.failed_compilations(),
            faulty_compilations: jit.bug_count,
            discarded_compilations: jit.discarded,
            invalidations: jit.counts.invalidations,
            exits: jit.counts.exits,
            deopt_table_bytes: jit.counts.deopt_table_bytes,
            code_bytes: jit.counts.code_bytes,
            deopts: jit.counts.deopts,
            rematerialized_objects: jit.counts.rematerialized_objects,
            decoded_calls: jit.counts.decoded_calls,
            midtier_ms: milliseconds(jit.work.midtier_time),
            backend_ms: milliseconds(jit.work.backend_time),
            foreground_compile_ms: milliseconds(jit.foreground_time),
            longest_compile_pause_ms: milliseconds(jit.longest_pause),
            pass_ms: Pass::ALL
                .iter()
                .map(|pass| (pass.name(), pass_time(pass)))
                .collect(),
            fuel_used: jit.work.fuel_used,
            rewrites: jit.work.rewrites,
            failure_reasons: jit.counts.failures,
        }
    }
}
