//! The words of the command line, where `lua5.4` reads more in them than the option parser keeps.

use std::ffi::{OsStr, OsString};

use clap::{Args, Command};

use super::Options;

/// Splits `-e=x` into `-e` and `=x`, and `-l=x` likewise, since the parser would drop the `=`.
pub fn keep_equals_signs(words: impl IntoIterator<Item = OsString>) -> Vec<OsString> {
    let mut words = words.into_iter();
    let mut kept: Vec<OsString> = words.by_ref().take(2).collect();
    if kept.get(1).is_some_and(|command| command == "lua") {
        while let Some(word) = words.next() {
            match word.as_encoded_bytes() {
                [b'-', b'e' | b'l', b'=', ..] => {
                    let halves = <[_; 2]>::from(word.as_encoded_bytes().split_at(2));
                    // SAFETY: the word is split after an ASCII character.
                    kept.extend(
                        halves.map(|it| unsafe { OsStr::from_encoded_bytes_unchecked(it) }.into()),
                    );
                }
                [b'-', rest @ ..] if !rest.is_empty() && rest != b"-" => {
                    let value = takes_next_word(&word).then(|| words.next());
                    kept.push(word);
                    kept.extend(value.flatten());
                }
                _ => {
                    kept.push(word);
                    break;
                }
            }
        }
    }
    kept.extend(words);
    kept
}

/// Whether `--` comes just before the last `count` words of this process's command line.
pub fn follow_separator(count: usize) -> bool {
    std::env::args_os()
        .nth_back(count)
        .is_some_and(|word| word == "--")
}

/// A command line without a script, as `lua5.4` would have it: without `lua` and the long options.
pub fn standard(words: Vec<OsString>) -> Vec<OsString> {
    let mut words = words.into_iter();
    let mut standard: Vec<OsString> = words.next().into_iter().collect();
    let mut words = words.skip(1);
    while let Some(word) = words.next() {
        let value = takes_next_word(&word).then(|| words.next());
        if word == "--" || !word.as_encoded_bytes().starts_with(b"--") {
            standard.push(word);
            standard.extend(value.flatten());
        }
    }
    standard
}

fn takes_next_word(word: &OsStr) -> bool {
    let Some(name) = word.to_str().and_then(|it| it.strip_prefix("--")) else {
        return word == "-e" || word == "-l";
    };
    let command = Options::augment_args(Command::new("lua"));
    let mut options = command.get_arguments();
    options.any(|option| option.get_long() == Some(name) && option.get_action().takes_values())
}
