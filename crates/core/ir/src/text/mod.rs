//! The text form, `.sir`.

mod cursor;
mod literal;
mod parse;
mod print;
mod source_map;
mod spelling;

pub use cursor::{Location, ParseError};
pub use parse::{FORMAT_VERSION, parse, parse_located};
pub use print::print;
pub use source_map::SourceMap;
