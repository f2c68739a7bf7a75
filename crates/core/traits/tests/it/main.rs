//! Each contract is broken in turn, in an IR that is a table of answers.

mod answers;
mod contracts;
mod editing;
mod edits;
