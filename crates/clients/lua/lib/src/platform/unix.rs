//! POSIX, where names and commands are bytes.

use std::borrow::Cow;
use std::ffi::{CStr, CString, OsStr, c_int};
use std::io::{Error, Result};
use std::os::unix::ffi::OsStrExt;
use std::ptr::NonNull;

use libc::FILE;
pub(crate) use libc::{clearerr, fseeko as seek, ftello as tell, mktime, pclose, strftime};

pub(crate) use super::standard_streams::standard;
use super::{Zone, check, check_length, invalid_text};

pub(crate) const SEPARATOR: &str = "/";
/// Where Lua and the common distributions install modules.
pub(crate) const LUA_PATH: &str = "/usr/local/share/lua/5.4/?.lua;/usr/local/share/lua/5.4/?/init.lua;\
    /usr/local/lib/lua/5.4/?.lua;/usr/local/lib/lua/5.4/?/init.lua;\
    /usr/share/lua/5.4/?.lua;/usr/share/lua/5.4/?/init.lua;./?.lua;./?/init.lua";
/// C modules are searched for only to say why they cannot be used.
pub(crate) const C_PATH: &str = "/usr/local/lib/lua/5.4/?.so;/usr/lib/x86_64-linux-gnu/lua/5.4/?.so;\
    /usr/lib/lua/5.4/?.so;/usr/local/lib/lua/5.4/loadall.so;./?.so";

// SAFETY: the signature is POSIX's.
unsafe extern "C" {
    pub(crate) fn getc_unlocked(stream: *mut FILE) -> c_int;
}

pub(crate) fn os_str(text: &[u8]) -> Result<Cow<'_, OsStr>> {
    check_length(text, libc::ENAMETOOLONG)?;
    Ok(OsStr::from_bytes(text).into())
}

fn c_string(text: &[u8]) -> Result<CString> {
    check_length(text, libc::ENAMETOOLONG)?;
    CString::new(text).map_err(|_| invalid_text())
}

pub(crate) fn last_error() -> Error {
    Error::last_os_error()
}

pub(super) fn error_of(number: c_int) -> Error {
    Error::from_raw_os_error(number)
}

pub(crate) fn error_number(error: &Error) -> Option<c_int> {
    error.raw_os_error()
}

pub(crate) fn open(path: &[u8], mode: &[u8]) -> Result<NonNull<FILE>> {
    let (path, mode) = (c_string(path)?, c_string(mode)?);
    // SAFETY: both arguments are C strings.
    NonNull::new(unsafe { libc::fopen(path.as_ptr(), mode.as_ptr()) }).ok_or_else(last_error)
}

pub(crate) fn open_temporary() -> Result<NonNull<FILE>> {
    // SAFETY: the function has no requirements.
    NonNull::new(unsafe { libc::tmpfile() }).ok_or_else(last_error)
}

pub(crate) fn open_pipe(command: &[u8], mode: &[u8]) -> Result<NonNull<FILE>> {
    check_length(command, libc::E2BIG)?;
    let (command, mode) = (c_string(command)?, c_string(mode)?);
    // SAFETY: both arguments are C strings.
    NonNull::new(unsafe { libc::popen(command.as_ptr(), mode.as_ptr()) }).ok_or_else(last_error)
}

/// The nearest size that `setvbuf` takes.
pub(crate) fn buffer_size(wanted: usize) -> usize {
    wanted
}

pub(crate) fn remove(path: &[u8]) -> Result<()> {
    let path = c_string(path)?;
    // SAFETY: the argument is a C string.
    check(unsafe { libc::remove(path.as_ptr()) } == 0)
}

pub(crate) fn rename(from: &[u8], to: &[u8]) -> Result<()> {
    let (from, to) = (c_string(from)?, c_string(to)?);
    // SAFETY: both arguments are C strings.
    check(unsafe { libc::rename(from.as_ptr(), to.as_ptr()) } == 0)
}

/// The name of a new, empty file.
pub(crate) fn temporary_name() -> Option<Vec<u8>> {
    let mut name = *b"/tmp/lua_XXXXXX\0";
    // SAFETY: the template is a writable C string, and the descriptor is ours to close.
    let made = unsafe {
        let descriptor = libc::mkstemp(name.as_mut_ptr().cast());
        descriptor != -1 && libc::close(descriptor) == 0
    };
    let name = CStr::from_bytes_with_nul(&name).ok().filter(|_| made)?;
    Some(name.to_bytes().to_vec())
}

/// Runs a command in the shell, and returns its wait status.
pub(crate) fn execute(command: &[u8]) -> Result<c_int> {
    check_length(command, libc::E2BIG)?;
    let command = c_string(command)?;
    // SAFETY: the argument is a C string.
    let status = unsafe { libc::system(command.as_ptr()) };
    check(status != -1).map(|()| status)
}

/// How a process with this wait status ended, and its signal or exit status.
pub(crate) fn ending(status: c_int) -> (&'static str, c_int) {
    match libc::WIFSIGNALED(status) {
        true => ("signal", libc::WTERMSIG(status)),
        false => ("exit", libc::WEXITSTATUS(status)),
    }
}

/// Fills in `date`, and returns whether it can hold `time`.
pub(crate) fn break_down(time: i64, zone: Zone, date: &mut libc::tm) -> bool {
    let convert = match zone {
        Zone::Universal => libc::gmtime_r,
        Zone::Local => libc::localtime_r,
    };
    // SAFETY: the pointers are to a time and a date.
    !unsafe { convert(&time, date) }.is_null()
}

/// How many of the bytes after a `%` make a conversion that `strftime` has.
pub(crate) fn date_conversion(format: &[u8]) -> Option<usize> {
    match format {
        [b'E', letter, ..] if b"cCxXyY".contains(letter) => Some(2),
        [b'O', letter, ..] if b"deHImMSuUVwWy".contains(letter) => Some(2),
        [letter, ..] if b"aAbBcCdDeFgGhHIjmMnprRStTuUVwWxXyYzZ%".contains(letter) => Some(1),
        _ => None,
    }
}
