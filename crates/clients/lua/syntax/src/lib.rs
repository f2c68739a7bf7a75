//! Lua 5.4 source text to register bytecode.
//!
//! [`compile`] parses a chunk into a tree whose names are resolved, and then generates a
//! [`Function`] of [`Op`]s from it. There are two steps because a variable's storage depends on
//! code that follows its declaration: one that is both captured and assigned lives in a heap cell,
//! and any other is copied into the closures that use it.
//!
//! The crate knows nothing of run-time values or of the heap.

#![forbid(unsafe_code)]

mod ast;
mod closing;
mod codegen;
mod dataflow;
mod fold;
mod function;
mod lexer;
mod meter;
mod numeral;
mod op;
mod parser;
mod scope;
mod token;
mod variables;

use std::fmt;
use std::rc::Rc;

pub use function::{
    Capture, CaptureSource, Constant, Function, NameKind, OperandName, Span, TableTemplate,
};
pub use op::{
    ArithOp, Comparison, Condition, Const, List, Op, Reg, ShortConst, Target, UnaryOp, Want,
};
pub use variables::{Local, LocalKind, Upvalue};

/// The bytes of an identifier or of a string literal.
pub type Name = Rc<[u8]>;

/// What a chunk may hold. Past any of these, [`compile`] fails with a message that names it.
pub mod limits {
    /// Levels of nested statements and expressions.
    pub const NESTING: usize = 200;
    /// Local variables in scope at once in one function, a loop's hidden ones included.
    pub const LOCALS: usize = 200;
    /// Registers of one function.
    pub const REGISTERS: usize = 255;
    /// Captured variables of one function.
    pub const CAPTURES: usize = 255;
    /// Operations of one function.
    pub const OPS: usize = (1 << 24) - 1;
    /// Bytes of one chunk.
    pub const SOURCE_BYTES: usize = 1 << 30;
    /// Bytes of a key that field operations take; a longer one is a computed key.
    pub const FIELD_KEY_BYTES: usize = 40;
    /// Keys in a [`TableTemplate`](crate::TableTemplate); a constructor adds any others one by one.
    pub const TEMPLATE_KEYS: usize = 31;
}

/// What a chunk's lists and tables have room for at first, so that those of a small one never grow.
const FIRST_CAPACITY: usize = 12;

/// Why a chunk was refused.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct SyntaxError {
    /// The line, counted from 1.
    pub line: u32,
    /// The message, without the position. It quotes the source, so it need not be UTF-8.
    pub message: Vec<u8>,
}

impl SyntaxError {
    fn new(line: u32, message: impl Into<Vec<u8>>) -> Box<Self> {
        let message = message.into();
        Box::new(Self { line, message })
    }
}

impl fmt::Display for SyntaxError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(
            f,
            "{}: {}",
            self.line,
            String::from_utf8_lossy(&self.message)
        )
    }
}

impl std::error::Error for SyntaxError {}

/// The error is boxed to keep the frames of the recursive descent small.
type Result<T> = std::result::Result<T, Box<SyntaxError>>;

/// Compiles a chunk to its main function, whose only capture is `_ENV`.
pub fn compile(source: &[u8]) -> std::result::Result<Rc<Function>, SyntaxError> {
    compile_metered(source, &|_| true)
}

/// [`compile`], but as its memory grows it asks `may_use` about the total in bytes, which includes
/// the result. It fails at the first refusal.
pub fn compile_metered(
    source: &[u8],
    may_use: &dyn Fn(usize) -> bool,
) -> std::result::Result<Rc<Function>, SyntaxError> {
    if source.len() > limits::SOURCE_BYTES {
        let limit = limits::SOURCE_BYTES;
        return Err(*SyntaxError::new(
            1,
            format!("chunk is too long (limit is {limit} bytes)"),
        ));
    }
    let meter = meter::Meter::new(may_use);
    // For the text of names and strings, and for the lexer's buffer and later the copy of the source.
    meter.add(2 * source.len());
    meter.check(1).map_err(|error| *error)?;
    let chunk = parser::parse(source, &meter).map_err(|error| *error)?;
    codegen::generate(&chunk, &source.into(), &meter).map_err(|error| *error)
}

/// Drops what a file may have before its code: a byte-order mark, and a first line that starts with
/// `#`. That line's end stays, so that line numbers do not change.
pub fn skip_file_prefix(contents: &[u8]) -> &[u8] {
    let text = contents.strip_prefix(b"\xEF\xBB\xBF").unwrap_or(contents);
    if text.first() != Some(&b'#') {
        return text;
    }
    let end = text.iter().position(|&byte| byte == b'\n');
    &text[end.unwrap_or(text.len())..]
}

/// The message for passing a limit in the function that starts at `function_line`.
fn limit_message(what: &str, limit: usize, function_line: u32) -> String {
    match function_line {
        0 => format!("too many {what} (limit is {limit}) in main function"),
        line => format!("too many {what} (limit is {limit}) in function at line {line}"),
    }
}
