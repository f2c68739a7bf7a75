//! How many values Cranelift can take in one place. Past its own counts it panics, or wraps.

use crate::{Error, Width};
use scuttle_ir::Type;

/// A callee on x86-64 pops its arguments with a 16-bit count of bytes, and each may take 16.
const MOST_IN_SIGNATURE: usize = 4000;

/// Refuses a function, or a call, with too many `params` or `results`.
pub(crate) fn check_signature(
    width: Width,
    params: impl Iterator<Item = Type>,
    results: impl Iterator<Item = Type>,
) -> Result<(), Error> {
    let params = params.map(|ty| width.registers(ty)).sum();
    let results = results.map(|ty| width.registers(ty)).sum();
    check("parameters", params, MOST_IN_SIGNATURE)?;
    check("results", results, MOST_IN_SIGNATURE)
}

fn check(what: &'static str, count: usize, limit: usize) -> Result<(), Error> {
    if count > limit {
        return Err(Error::TooMany { what, count, limit });
    }
    Ok(())
}
