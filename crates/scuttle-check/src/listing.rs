//! Optimized IR as text, for `scuttle opt` and the file tests.

use crate::Recipe;
use scuttle::Options;
use scuttle_ir::{Function, InlineId, Origin, SourceRemark};
use std::fmt::Write;

impl Recipe {
    /// Each of `functions`, optimized. If `options` keep remarks, they follow it as comments.
    ///
    /// # Errors
    /// If a function is invalid or too large.
    pub fn listing(
        &self,
        functions: &[Function],
        options: Options,
    ) -> Result<String, scuttle::Error> {
        let mut optimizer = self.optimizer(options);
        let mut parts = Vec::new();
        for index in 0..functions.len() {
            let mut part = self.apply(&mut optimizer, functions, index)?.to_string();
            for remark in optimizer.take_remarks() {
                write_remark(&mut part, &remark).expect("a string can be written to");
            }
            parts.push(part);
        }
        Ok(parts.join("\n"))
    }
}

fn write_remark(text: &mut String, remark: &SourceRemark) -> std::fmt::Result {
    let (subject, fate) = (spell(remark.subject), remark.fate);
    write!(
        text,
        "; {} at {subject}: {fate}: {}",
        remark.pass, remark.reason
    )?;
    match remark.cause {
        Some(cause) => writeln!(text, " (at {})", spell(cause)),
        None => writeln!(text),
    }
}

fn spell(origin: Origin) -> String {
    match origin.inline {
        InlineId::ROOT => origin.position.0.to_string(),
        inline => format!("{inline}:{}", origin.position.0),
    }
}
