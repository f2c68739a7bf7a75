//! Tokens, and errors that point at them.

use std::fmt;

/// A place in a text. Both counts start at 1; columns count characters.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Location {
    /// The line.
    pub line: usize,
    /// The column.
    pub column: usize,
}

impl fmt::Display for Location {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}:{}", self.line, self.column)
    }
}

/// Why a text is not IR.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{location}: {message}")]
#[non_exhaustive]
pub struct ParseError {
    /// Where the fault starts.
    pub location: Location,
    /// What is wrong.
    pub message: String,
}

pub(super) type Parsed<T> = Result<T, ParseError>;

impl Location {
    pub(super) fn error<T>(self, message: impl Into<String>) -> Parsed<T> {
        Err(ParseError {
            location: self,
            message: message.into(),
        })
    }
}

const BLANKS: [char; 2] = [' ', '\t'];
const LINE_ENDS: [char; 2] = ['\n', '\r'];

/// Reads one token ahead. A token is a word, a number, a quoted name, `->`, a line end or any
/// other single character; at the end of the text it is empty.
pub(super) struct Cursor<'t> {
    pub token: &'t str,
    pub location: Location,
    rest: &'t str,
}

pub(super) fn is_word(text: &str) -> bool {
    text.starts_with(|c: char| c.is_ascii_alphabetic() || c == '_') && text.chars().all(in_word)
}

fn in_word(c: char) -> bool {
    c.is_ascii_alphanumeric() || c == '_' || c == '.'
}

pub(super) fn is_number(token: &str) -> bool {
    token
        .strip_prefix('-')
        .unwrap_or(token)
        .starts_with(|c: char| c.is_ascii_digit())
}

fn token_length(text: &str) -> usize {
    let Some(first) = text.chars().next() else {
        return 0;
    };
    let (mut previous, mut escaped) = (first, false);
    let mut tail = text.char_indices().skip(1);
    let end = if text.starts_with("->") {
        return 2;
    } else if first == '"' {
        let closes = tail.find(|&(_, c)| {
            let closes = LINE_ENDS.contains(&c) || (c == '"' && !escaped);
            escaped = c == '\\' && !escaped;
            closes
        });
        closes.map(|(at, c)| at + usize::from(c == '"'))
    } else if in_word(first) || is_number(text) {
        let decimal = is_number(text) && !text.trim_start_matches('-').starts_with("0x");
        let stop = tail.find(|&(_, c)| {
            let exponent_sign = decimal && previous == 'e' && matches!(c, '-' | '+');
            previous = c;
            !in_word(c) && !exponent_sign
        });
        stop.map(|(at, _)| at)
    } else {
        return first.len_utf8();
    };
    end.unwrap_or(text.len())
}

impl<'t> Cursor<'t> {
    pub fn new(text: &'t str) -> Self {
        let rest = text.strip_prefix('\u{feff}').unwrap_or(text);
        let mut cursor = Self {
            token: "",
            location: Location { line: 1, column: 1 },
            rest,
        };
        cursor.advance();
        cursor
    }

    /// Moves on, and returns the token that it was at.
    pub fn advance(&mut self) -> &'t str {
        let passed = self.token;
        if passed == "\n" {
            self.location = Location {
                line: self.location.line + 1,
                column: 1,
            };
        } else {
            self.location.column += passed.chars().count();
        }
        let mut text = self.rest.trim_start_matches(BLANKS);
        self.location.column += self.rest.len() - text.len();
        if text.starts_with(';') {
            text = &text[text.find(LINE_ENDS).unwrap_or(text.len())..];
        }
        (self.token, self.rest) = match text.strip_prefix('\r') {
            Some(rest) => ("\n", rest.strip_prefix('\n').unwrap_or(rest)),
            None => text.split_at(token_length(text)),
        };
        passed
    }

    /// The text that follows the token on its line.
    pub fn rest_of_line(&self) -> &'t str {
        let end = self.rest.find(['\n', '\r', ';']).unwrap_or(self.rest.len());
        self.rest[..end].trim()
    }

    /// Whether a round bracket follows the token.
    pub fn precedes_bracket(&self) -> bool {
        self.rest.trim_start_matches(BLANKS).starts_with('(')
    }

    pub fn eat(&mut self, token: &str) -> bool {
        let found = self.token == token;
        if found {
            self.advance();
        }
        found
    }

    pub fn skip_blank_lines(&mut self) {
        while self.eat("\n") {}
    }

    pub fn unexpected<T>(&self, wanted: &str) -> Parsed<T> {
        let found = match self.token {
            "" => "the end of the file".to_owned(),
            "\n" => "the end of the line".to_owned(),
            token => format!("`{}`", token.escape_debug()),
        };
        self.location
            .error(format!("expected {wanted}, found {found}"))
    }

    pub fn expect(&mut self, token: &str) -> Parsed<()> {
        if self.eat(token) {
            Ok(())
        } else {
            self.unexpected(&format!("`{token}`"))
        }
    }

    pub fn end_of_line(&mut self) -> Parsed<()> {
        if !matches!(self.token, "" | "\n") {
            return self.unexpected("the end of the line");
        }
        self.skip_blank_lines();
        Ok(())
    }

    /// Takes the token if `read` makes something of it.
    pub fn take<T>(&mut self, wanted: &str, read: impl FnOnce(&'t str) -> Option<T>) -> Parsed<T> {
        let Some(taken) = read(self.token) else {
            return self.unexpected(wanted);
        };
        self.advance();
        Ok(taken)
    }

    pub fn word(&mut self, wanted: &str) -> Parsed<&'t str> {
        self.take(wanted, |token| is_word(token).then_some(token))
    }

    pub fn integer<T: TryFrom<i128>>(&mut self) -> Parsed<T> {
        let wanted = format!("an integer that fits {}", std::any::type_name::<T>());
        self.take(&wanted, |token| T::try_from(integer(token)?).ok())
    }

    /// The integer after `keyword`, or zero if the keyword is not there.
    pub fn option<T: TryFrom<i128> + Default>(&mut self, keyword: &str) -> Parsed<T> {
        if self.eat(keyword) {
            self.integer()
        } else {
            Ok(T::default())
        }
    }
}

/// A decimal or hexadecimal integer of up to 64 bits, with its sign.
pub(super) fn integer(token: &str) -> Option<i128> {
    let (sign, digits) = token
        .strip_prefix('-')
        .map_or((1, token), |digits| (-1, digits));
    let magnitude = match digits.strip_prefix("0x") {
        Some(hex) => u64::from_str_radix(hex, 16),
        None => digits.parse(),
    };
    Some(sign * i128::from(magnitude.ok()?))
}
