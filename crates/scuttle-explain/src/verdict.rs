//! What became of each allocation, from the remarks of several passes.

use crate::Compilation;
use scuttle_ir::{Fate, Origin, SourceRemark};
use std::collections::BTreeMap;

/// The fates of allocations, best first.
pub(crate) const FATES: [Fate; 4] = [Fate::Removed, Fate::Moved, Fate::Tenured, Fate::Kept];

/// The last word on one inlined copy of an allocation.
pub(crate) struct Verdict<'a> {
    pub remark: &'a SourceRemark,
    /// A sentence about the object.
    pub reason: String,
    /// Why the call that forced it was not inlined, if a call did.
    pub opaque_call: Option<&'a str>,
}

fn key(origin: Origin) -> (usize, u32) {
    (origin.inline.index(), origin.position.0)
}

pub(crate) fn verdicts(compilation: &Compilation) -> Vec<Verdict<'_>> {
    let (mut allocations, mut calls) = (BTreeMap::new(), BTreeMap::new());
    for remark in &compilation.remarks {
        let subject = key(remark.subject);
        match (remark.pass, remark.fate) {
            ("inline", Fate::Kept) => _ = calls.insert(subject, &*remark.reason),
            ("alloc-sink", _) => {
                let reason = format!("it {}", remark.reason);
                allocations.entry(subject).or_insert((remark, reason));
            }
            // Only what still allocates is tenured, so this says more than why it was kept.
            (_, Fate::Tenured) => _ = allocations.insert(subject, (remark, remark.reason.clone())),
            _ => {}
        }
    }
    let verdicts = allocations.into_values().map(|(remark, reason)| Verdict {
        remark,
        reason,
        opaque_call: remark.cause.and_then(|it| calls.get(&key(it)).copied()),
    });
    verdicts.collect()
}
