//! Bytes to tokens.

use rustc_hash::{FxBuildHasher, FxHashSet};

use crate::meter::{BLOCK_OVERHEAD, hashed_size};
use crate::token::{Symbol, Token, TokenKind};
use crate::{Name, Result, SyntaxError, numeral};

pub(crate) struct Lexer<'a> {
    source: &'a [u8],
    position: usize,
    line: u32,
    /// Where the token being read starts.
    start: usize,
    /// The contents so far of the string being read.
    text: Vec<u8>,
    names: FxHashSet<Name>,
}

fn is_name_byte(byte: u8) -> bool {
    byte.is_ascii_alphanumeric() || byte == b'_'
}

impl<'a> Lexer<'a> {
    pub(crate) fn new(source: &'a [u8]) -> Self {
        Self {
            source,
            position: 0,
            line: 1,
            start: 0,
            text: Vec::new(),
            names: FxHashSet::with_capacity_and_hasher(crate::FIRST_CAPACITY, FxBuildHasher),
        }
    }

    pub(crate) fn next_token(&mut self) -> Result<Token> {
        self.skip_space_and_comments()?;
        self.start = self.position;
        let kind = match self.peek() {
            None => TokenKind::End,
            Some(b'0'..=b'9') => self.numeral()?,
            Some(b'.') if self.peek_at(1).is_some_and(|b| b.is_ascii_digit()) => self.numeral()?,
            Some(byte) if is_name_byte(byte) => self.word(),
            Some(quote @ (b'"' | b'\'')) => self.quoted_string(quote)?,
            Some(b'[') if matches!(self.peek_at(1), Some(b'[' | b'=')) => self.long_string()?,
            Some(byte) => self.punctuation(byte),
        };
        Ok(Token {
            kind,
            line: self.line,
            span: self.start..self.position,
        })
    }

    pub(crate) fn intern(&mut self, text: &[u8]) -> Name {
        if let Some(name) = self.names.get(text) {
            return name.clone();
        }
        let name = Name::from(text);
        self.names.insert(name.clone());
        name
    }

    /// The memory of the interned names, without their text.
    pub(crate) fn name_bytes(&self) -> usize {
        let counts = 2 * size_of::<usize>();
        self.names.len() * (hashed_size::<Name>() + counts + BLOCK_OVERHEAD)
    }

    /// An error that quotes `token`.
    pub(crate) fn error_near(&self, message: &str, token: &Token) -> Box<SyntaxError> {
        let spelling = &self.source[token.span.clone()];
        match &token.kind {
            TokenKind::End => self.error_at_end(message),
            TokenKind::Stray(byte) if !byte.is_ascii_graphic() => {
                self.error_quoting(message, format!("<\\{byte}>").as_bytes())
            }
            TokenKind::String(text) if spelling[0] != b'[' => {
                self.error_quoting(message, &[&spelling[..1], text, &spelling[..1]].concat())
            }
            _ => self.error_quoting(message, spelling),
        }
    }

    fn error_at_end(&self, message: &str) -> Box<SyntaxError> {
        SyntaxError::new(self.line, format!("{message} near <eof>"))
    }

    fn error_quoting(&self, message: &str, text: &[u8]) -> Box<SyntaxError> {
        SyntaxError::new(
            self.line,
            [message.as_bytes(), b" near '", text, b"'"].concat(),
        )
    }

    fn peek(&self) -> Option<u8> {
        self.peek_at(0)
    }

    fn peek_at(&self, offset: usize) -> Option<u8> {
        self.source.get(self.position + offset).copied()
    }

    fn skip_while(&mut self, wanted: impl Fn(u8) -> bool) {
        while self.peek().is_some_and(&wanted) {
            self.position += 1;
        }
    }

    /// Skips a line break in any of its four spellings, if one is next.
    fn skip_line_break(&mut self) -> bool {
        self.position += match self.source[self.position..] {
            [b'\r', b'\n', ..] | [b'\n', b'\r', ..] => 2,
            [b'\r' | b'\n', ..] => 1,
            _ => return false,
        };
        self.line += 1;
        true
    }

    fn skip_space(&mut self) {
        loop {
            self.skip_while(|byte| matches!(byte, b' ' | b'\t' | 0x0b | 0x0c));
            if !self.skip_line_break() {
                return;
            }
        }
    }

    fn skip_space_and_comments(&mut self) -> Result<()> {
        self.skip_space();
        while self.source[self.position..].starts_with(b"--") {
            self.position += 2;
            match self.bracket_level(b'[') {
                Some(level) => self.long_text(level, "comment")?,
                None => self.skip_while(|byte| !matches!(byte, b'\r' | b'\n')),
            }
            self.skip_space();
        }
        Ok(())
    }

    fn word(&mut self) -> TokenKind {
        self.skip_while(is_name_byte);
        let text = &self.source[self.start..self.position];
        Symbol::spelled(text).map_or_else(|| TokenKind::Name(self.intern(text)), TokenKind::Symbol)
    }

    fn punctuation(&mut self, first: u8) -> TokenKind {
        let rest = &self.source[self.position..];
        let most = match rest.get(1) {
            Some(byte) if byte.is_ascii_punctuation() => 3,
            _ => 1,
        };
        let longest = (1..=most)
            .rev()
            .find_map(|length| Symbol::spelled(rest.get(..length)?));
        self.position += longest.map_or(1, |symbol| symbol.text().len());
        longest.map_or(TokenKind::Stray(first), TokenKind::Symbol)
    }

    fn numeral(&mut self) -> Result<TokenKind> {
        let is_hex = matches!(self.source[self.position..], [b'0', b'x' | b'X', ..]);
        let exponent_mark = if is_hex { b'p' } else { b'e' };
        self.position += if is_hex { 2 } else { 0 };
        while let Some(byte) = self
            .peek()
            .filter(|&byte| is_name_byte(byte) || byte == b'.')
        {
            self.position += 1;
            if byte.to_ascii_lowercase() == exponent_mark {
                self.position += usize::from(matches!(self.peek(), Some(b'+' | b'-')));
            } else if byte != b'.' && !byte.is_ascii_hexdigit() {
                // A letter that touches the numeral makes it malformed.
                break;
            }
        }
        let text = &self.source[self.start..self.position];
        numeral::read(text).ok_or_else(|| self.error_quoting("malformed number", text))
    }

    /// The number of `=` in the long bracket that is next, if one is.
    fn bracket_level(&self, bracket: u8) -> Option<usize> {
        let rest = self.source[self.position..].strip_prefix(&[bracket])?;
        let level = rest.iter().take_while(|&&byte| byte == b'=').count();
        (rest.get(level) == Some(&bracket)).then_some(level)
    }

    fn long_string(&mut self) -> Result<TokenKind> {
        let Some(level) = self.bracket_level(b'[') else {
            self.position += 1;
            self.skip_while(|byte| byte == b'=');
            let text = &self.source[self.start..self.position];
            return Err(self.error_quoting("invalid long string delimiter", text));
        };
        self.long_text(level, "string")?;
        Ok(self.finish_string())
    }

    fn long_text(&mut self, level: usize, what: &str) -> Result<()> {
        let first_line = self.line;
        self.position += level + 2;
        self.skip_line_break();
        self.text.clear();
        while self.bracket_level(b']') != Some(level) {
            if self.skip_line_break() {
                self.text.push(b'\n');
            } else if let Some(byte) = self.peek() {
                self.text.push(byte);
                self.position += 1;
            } else {
                let message = format!("unfinished long {what} (starting at line {first_line})");
                return Err(self.error_at_end(&message));
            }
        }
        self.position += level + 2;
        Ok(())
    }

    fn finish_string(&mut self) -> TokenKind {
        let text = std::mem::take(&mut self.text);
        let name = self.intern(&text);
        self.text = text;
        TokenKind::String(name)
    }

    fn quoted_string(&mut self, quote: u8) -> Result<TokenKind> {
        self.position += 1;
        self.text.clear();
        loop {
            match self.peek() {
                None => return Err(self.error_at_end("unfinished string")),
                Some(b'\r' | b'\n') => return Err(self.string_error("unfinished string", &[])),
                Some(b'\\') => {
                    let backslash = self.position;
                    self.position += 1;
                    if let Err(message) = self.escape() {
                        let end = self.source.len().min(self.position + 1);
                        return Err(self.string_error(message, &self.source[backslash..end]));
                    }
                }
                Some(byte) => {
                    self.position += 1;
                    if byte == quote {
                        return Ok(self.finish_string());
                    }
                    self.text.push(byte);
                }
            }
        }
    }

    fn string_error(&self, message: &str, escape: &[u8]) -> Box<SyntaxError> {
        let quote = &self.source[self.start..=self.start];
        self.error_quoting(message, &[quote, &self.text, escape].concat())
    }

    /// Reads what follows a backslash. On an error, the position is at the byte to blame.
    fn escape(&mut self) -> std::result::Result<(), &'static str> {
        let Some(first) = self.peek() else {
            return Ok(());
        };
        if self.skip_line_break() {
            self.text.push(b'\n');
            return Ok(());
        }
        let byte = match first {
            b'a' => 7,
            b'b' => 8,
            b'f' => 12,
            b'n' => b'\n',
            b'r' => b'\r',
            b't' => b'\t',
            b'v' => 11,
            b'\\' | b'"' | b'\'' => first,
            b'x' => (self.next_hex_digit()? << 4 | self.next_hex_digit()?) as u8,
            b'0'..=b'9' => return self.decimal_escape(),
            b'u' => return self.unicode_escape(),
            b'z' => {
                self.position += 1;
                self.skip_space();
                return Ok(());
            }
            _ => return Err("invalid escape sequence"),
        };
        self.position += 1;
        self.text.push(byte);
        Ok(())
    }

    fn digit(&self, radix: u32) -> Option<u32> {
        char::from(self.peek()?).to_digit(radix)
    }

    fn next_hex_digit(&mut self) -> std::result::Result<u32, &'static str> {
        self.position += 1;
        self.digit(16).ok_or("hexadecimal digit expected")
    }

    fn decimal_escape(&mut self) -> std::result::Result<(), &'static str> {
        let mut value = 0;
        for _ in 0..3 {
            let Some(digit) = self.digit(10) else { break };
            value = value * 10 + digit;
            self.position += 1;
        }
        self.text
            .push(u8::try_from(value).map_err(|_| "decimal escape too large")?);
        Ok(())
    }

    fn unicode_escape(&mut self) -> std::result::Result<(), &'static str> {
        self.position += 1;
        if self.peek() != Some(b'{') {
            return Err("missing '{'");
        }
        let mut code = self.next_hex_digit()?;
        while let Ok(digit) = self.next_hex_digit() {
            if code >> 27 != 0 {
                return Err("UTF-8 value too large");
            }
            code = code << 4 | digit;
        }
        if self.peek() != Some(b'}') {
            return Err("missing '}'");
        }
        self.position += 1;
        push_utf8(&mut self.text, code);
        Ok(())
    }
}

/// Encodes any 31-bit code, in up to six bytes.
fn push_utf8(text: &mut Vec<u8>, code: u32) {
    if code < 0x80 {
        return text.push(code as u8);
    }
    let trailing = (code.ilog2() - 1) / 5;
    text.push(!(0x7f >> trailing) | (code >> (6 * trailing)) as u8);
    text.extend(
        (0..trailing)
            .rev()
            .map(|place| 0x80 | (code >> (6 * place)) as u8 & 0x3f),
    );
}
