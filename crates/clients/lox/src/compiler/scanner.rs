//! Splits text into tokens.

use crate::{CompileError, Place};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    OpenParen,
    CloseParen,
    OpenBrace,
    CloseBrace,
    Comma,
    Dot,
    Semicolon,
    Plus,
    Minus,
    Star,
    Slash,
    Not,
    Assign,
    Equal,
    NotEqual,
    Less,
    LessEqual,
    Greater,
    GreaterEqual,
    Identifier,
    Number,
    String,
    And,
    Class,
    Else,
    False,
    For,
    Fun,
    If,
    Nil,
    Or,
    Print,
    Return,
    Super,
    This,
    True,
    Var,
    While,
    End,
}

#[derive(Clone, Copy, Debug)]
pub struct Token<'s> {
    pub kind: Kind,
    pub text: &'s str,
    /// The line on which it ends.
    pub line: u32,
}

impl Token<'_> {
    pub fn error(&self, message: impl Into<String>) -> CompileError {
        CompileError {
            line: self.line,
            place: match self.kind {
                Kind::End => Place::End,
                _ => Place::Token(self.text.into()),
            },
            message: message.into(),
        }
    }
}

/// The tokens of `source`, of which the last is [`Kind::End`]. Other text is reported and skipped.
pub fn scan<'s>(source: &'s str, errors: &mut Vec<CompileError>) -> Vec<Token<'s>> {
    let mut rest = source.strip_prefix('\u{feff}').unwrap_or(source);
    let mut tokens = Vec::new();
    let mut line = 1;
    while !rest.is_empty() {
        let (lexeme, length) = first_lexeme(rest);
        let text = &rest[..length];
        rest = &rest[length..];
        line += text.bytes().filter(|&byte| byte == b'\n').count() as u32;
        match lexeme {
            Lexeme::Token(kind) => tokens.push(Token { kind, text, line }),
            Lexeme::Blank => {}
            Lexeme::Invalid(message) => errors.push(CompileError {
                line,
                place: Place::Text,
                message: message.into(),
            }),
        }
    }
    tokens.push(Token {
        kind: Kind::End,
        text: "",
        line,
    });
    tokens
}

enum Lexeme {
    Token(Kind),
    /// White space or a comment.
    Blank,
    Invalid(&'static str),
}

/// What `text` starts with, and its length in bytes.
fn first_lexeme(text: &str) -> (Lexeme, usize) {
    let bytes = text.as_bytes();
    let (kind, length) = match bytes {
        [b' ' | b'\t' | b'\r' | b'\n', ..] => return (Lexeme::Blank, 1),
        [b'/', b'/', ..] => return (Lexeme::Blank, span(bytes, |&byte| byte != b'\n')),
        [b'"', ..] => match text[1..].find('"') {
            Some(length) => (Kind::String, length + 2),
            None => return (Lexeme::Invalid("Unterminated string."), text.len()),
        },
        [b'0'..=b'9', ..] => (Kind::Number, number_length(bytes)),
        [b'a'..=b'z' | b'A'..=b'Z' | b'_', ..] => {
            let length = span(bytes, |&byte| byte.is_ascii_alphanumeric() || byte == b'_');
            (word_kind(&text[..length]), length)
        }
        [b'=', b'=', ..] => (Kind::Equal, 2),
        [b'!', b'=', ..] => (Kind::NotEqual, 2),
        [b'<', b'=', ..] => (Kind::LessEqual, 2),
        [b'>', b'=', ..] => (Kind::GreaterEqual, 2),
        [b'=', ..] => (Kind::Assign, 1),
        [b'!', ..] => (Kind::Not, 1),
        [b'<', ..] => (Kind::Less, 1),
        [b'>', ..] => (Kind::Greater, 1),
        [b'(', ..] => (Kind::OpenParen, 1),
        [b')', ..] => (Kind::CloseParen, 1),
        [b'{', ..] => (Kind::OpenBrace, 1),
        [b'}', ..] => (Kind::CloseBrace, 1),
        [b',', ..] => (Kind::Comma, 1),
        [b'.', ..] => (Kind::Dot, 1),
        [b';', ..] => (Kind::Semicolon, 1),
        [b'+', ..] => (Kind::Plus, 1),
        [b'-', ..] => (Kind::Minus, 1),
        [b'*', ..] => (Kind::Star, 1),
        [b'/', ..] => (Kind::Slash, 1),
        _ => {
            let length = text.ceil_char_boundary(1);
            return (Lexeme::Invalid("Unexpected character."), length);
        }
    };
    (Lexeme::Token(kind), length)
}

/// How many of the first bytes are `accepted`.
fn span(bytes: &[u8], accepted: impl Fn(&u8) -> bool) -> usize {
    bytes.iter().take_while(|byte| accepted(byte)).count()
}

fn number_length(bytes: &[u8]) -> usize {
    let whole = span(bytes, u8::is_ascii_digit);
    match bytes[whole..] {
        [b'.', b'0'..=b'9', ..] => whole + 1 + span(&bytes[whole + 1..], u8::is_ascii_digit),
        _ => whole,
    }
}

fn word_kind(word: &str) -> Kind {
    match word {
        "and" => Kind::And,
        "class" => Kind::Class,
        "else" => Kind::Else,
        "false" => Kind::False,
        "for" => Kind::For,
        "fun" => Kind::Fun,
        "if" => Kind::If,
        "nil" => Kind::Nil,
        "or" => Kind::Or,
        "print" => Kind::Print,
        "return" => Kind::Return,
        "super" => Kind::Super,
        "this" => Kind::This,
        "true" => Kind::True,
        "var" => Kind::Var,
        "while" => Kind::While,
        _ => Kind::Identifier,
    }
}
