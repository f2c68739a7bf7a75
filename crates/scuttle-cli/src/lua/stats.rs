//! What `--stats` writes.

use std::fs::File;
use std::io::Write;
use std::path::{Path, PathBuf};

use anyhow::Context;
use scuttle_lua_heap::Heap;
use serde::Serialize;

#[derive(Default, Serialize)]
pub struct Stats {
    allocated_bytes: u64,
    pretenured_bytes: u64,
    copied_bytes: u64,
    minor_collections: u64,
    full_collections: u64,
    gc_ms: f64,
    compilations: u64,
    failed_compilations: u64,
    exits: u64,
    deopt_table_bytes: u64,
    code_bytes: u64,
    deopts: u64,
    rematerialized_objects: u64,
    midtier_ms: f64,
    backend_ms: f64,
}

impl Stats {
    pub fn of(heap: &Heap) -> Stats {
        let heap = heap.stats();
        Stats {
            allocated_bytes: heap.allocated_bytes,
            pretenured_bytes: heap.pretenured_bytes,
            copied_bytes: heap.copied_bytes,
            minor_collections: heap.minor_collections,
            full_collections: heap.full_collections,
            gc_ms: heap.gc_time.as_secs_f64() * 1e3,
            ..Stats::default()
        }
    }
}

/// The file is created before the program runs, so that a bad path costs no run.
pub struct StatsFile {
    file: File,
    path: PathBuf,
}

impl StatsFile {
    pub fn create(path: &Path) -> anyhow::Result<StatsFile> {
        let file = File::create(path).with_context(|| complaint(path))?;
        Ok(StatsFile {
            file,
            path: path.to_owned(),
        })
    }

    pub fn write(mut self, stats: &Stats) -> anyhow::Result<()> {
        let text = serde_json::to_string_pretty(stats)? + "\n";
        self.file
            .write_all(text.as_bytes())
            .with_context(|| complaint(&self.path))
    }
}

fn complaint(path: &Path) -> String {
    format!("cannot write statistics to {}", path.display())
}
