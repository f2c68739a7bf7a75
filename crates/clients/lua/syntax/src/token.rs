//! Tokens.

use crate::ast::Location;
use crate::{Name, Span};

macro_rules! symbols {
    ($($variant:ident $text:literal)*) => {
        /// A token that has one spelling.
        #[derive(Clone, Copy, Debug, PartialEq, Eq)]
        pub(crate) enum Symbol { $($variant),* }

        impl Symbol {
            pub(crate) fn text(self) -> &'static str {
                match self { $(Self::$variant => $text),* }
            }

            pub(crate) fn spelled(text: &[u8]) -> Option<Self> {
                $(if text == $text.as_bytes() { return Some(Self::$variant); })*
                None
            }
        }
    };
}

symbols! {
    And "and" Break "break" Do "do" Else "else" Elseif "elseif" End "end" False "false" For "for"
    Function "function" Goto "goto" If "if" In "in" Local "local" Nil "nil" Not "not" Or "or"
    Repeat "repeat" Return "return" Then "then" True "true" Until "until" While "while"
    Plus "+" Minus "-" Star "*" Slash "/" DoubleSlash "//" Percent "%" Caret "^" Hash "#"
    Ampersand "&" Tilde "~" Bar "|" ShiftLeft "<<" ShiftRight ">>"
    Equal "==" NotEqual "~=" LessEqual "<=" GreaterEqual ">=" Less "<" Greater ">" Assign "="
    OpenParen "(" CloseParen ")" OpenBrace "{" CloseBrace "}" OpenBracket "[" CloseBracket "]"
    DoubleColon "::" Semicolon ";" Colon ":" Comma "," Dot "." Concat ".." Ellipsis "..."
}

#[derive(Clone, Debug, PartialEq)]
pub(crate) enum TokenKind {
    Symbol(Symbol),
    Name(Name),
    String(Name),
    Int(i64),
    Float(f64),
    /// A byte that starts no token. The parser says what it expected instead.
    Stray(u8),
    End,
}

#[derive(Clone, Debug)]
pub(crate) struct Token {
    pub(crate) kind: TokenKind,
    /// The line on which it ends.
    pub(crate) line: u32,
    /// Its bytes in the source.
    pub(crate) span: std::ops::Range<usize>,
}

impl Token {
    pub(crate) fn location(&self) -> Location {
        // The limit on the size of a chunk makes them fit.
        let (start, end) = (self.span.start as u32, self.span.end as u32);
        Location {
            line: self.line,
            span: Span { start, end },
        }
    }
}
