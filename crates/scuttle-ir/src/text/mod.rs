//! The text form, `.sir`.

mod cursor;
mod literal;
mod parse;
mod print;
mod spelling;

pub use cursor::{Location, ParseError};
pub use parse::{FORMAT_VERSION, SourceMap, parse, parse_located};
pub use print::print;
