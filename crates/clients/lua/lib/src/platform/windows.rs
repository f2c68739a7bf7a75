//! Microsoft's C library. Names and commands are UTF-8 in Lua, and go to its wide functions.

use std::borrow::Cow;
use std::ffi::{CStr, OsStr, OsString, c_char, c_int, c_uint};
use std::fmt;
use std::io::{Error, ErrorKind, Result};
use std::ptr::NonNull;

use libc::FILE;

use super::{Standard, Zone, check, check_length, invalid_text};

pub(crate) const SEPARATOR: &str = "\\";
pub(crate) const LUA_PATH: &str = r".\?.lua;.\?\init.lua";
/// C modules are searched for only to say why they cannot be used.
pub(crate) const C_PATH: &str = r".\?.dll";

// SAFETY: these are the signatures in Microsoft's headers.
unsafe extern "C" {
    safe fn __acrt_iob_func(index: c_uint) -> NonNull<FILE>;
    safe fn _errno() -> NonNull<c_int>;
    fn _wfopen(path: *const u16, mode: *const u16) -> *mut FILE;
    fn _wpopen(command: *const u16, mode: *const u16) -> *mut FILE;
    fn _wsystem(command: *const u16) -> c_int;
    fn _wremove(path: *const u16) -> c_int;
    fn _wrename(from: *const u16, to: *const u16) -> c_int;
    fn _gmtime64_s(date: *mut libc::tm, time: *const i64) -> c_int;
    fn _localtime64_s(date: *mut libc::tm, time: *const i64) -> c_int;
    pub(crate) fn clearerr(stream: *mut FILE);
    #[link_name = "getc"]
    pub(crate) fn getc_unlocked(stream: *mut FILE) -> c_int;
    #[link_name = "_fseeki64"]
    pub(crate) fn seek(stream: *mut FILE, offset: i64, whence: c_int) -> c_int;
    #[link_name = "_ftelli64"]
    pub(crate) fn tell(stream: *mut FILE) -> i64;
    #[link_name = "_pclose"]
    pub(crate) fn pclose(stream: *mut FILE) -> c_int;
    #[link_name = "_mktime64"]
    pub(crate) fn mktime(date: *mut libc::tm) -> i64;
    pub(crate) fn strftime(
        text: *mut c_char,
        size: usize,
        format: *const c_char,
        date: *const libc::tm,
    ) -> usize;
}

pub(crate) fn os_str(text: &[u8]) -> Result<Cow<'_, OsStr>> {
    check_length(text, libc::ENAMETOOLONG)?;
    Ok(OsString::from(String::from_utf8_lossy(text).into_owned()).into())
}

/// Text that is not UTF-8 is refused, since replacing bytes could name another file.
fn wide(text: &[u8]) -> Result<Vec<u16>> {
    check_length(text, libc::ENAMETOOLONG)?;
    let text = str::from_utf8(text).map_err(|_| error_of(libc::EILSEQ))?;
    if text.contains('\0') {
        return Err(invalid_text());
    }
    Ok(text.encode_utf16().chain([0]).collect())
}

/// A value of `errno`. The errors of `std` have the system's numbers instead.
#[derive(Debug)]
struct Errno(c_int);

impl fmt::Display for Errno {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        // SAFETY: for any number, it returns a C string that belongs to this thread.
        let text = unsafe { CStr::from_ptr(libc::strerror(self.0)) };
        f.write_str(&text.to_string_lossy())
    }
}

impl std::error::Error for Errno {}

pub(crate) fn last_error() -> Error {
    let cause = Error::last_os_error().kind();
    // SAFETY: the pointer is to this thread's `errno`.
    match unsafe { _errno().read() } {
        // The library has no number for writing to a pipe that is being closed.
        libc::EINVAL if cause == ErrorKind::BrokenPipe => error_of(libc::EPIPE),
        number => error_of(number),
    }
}

pub(super) fn error_of(number: c_int) -> Error {
    match number {
        libc::EPIPE => Error::new(ErrorKind::BrokenPipe, Errno(number)),
        _ => Error::other(Errno(number)),
    }
}

pub(crate) fn error_number(error: &Error) -> Option<c_int> {
    Some(error.get_ref()?.downcast_ref::<Errno>()?.0)
}

pub(crate) fn standard(which: Standard) -> NonNull<FILE> {
    __acrt_iob_func(which as c_uint)
}

pub(crate) fn open(path: &[u8], mode: &[u8]) -> Result<NonNull<FILE>> {
    let (path, mut mode) = (wide(path)?, wide(mode)?);
    // Lua allows a repeated `b`, for which the library would end the process.
    mode.dedup();
    // SAFETY: both arguments end with a zero.
    NonNull::new(unsafe { _wfopen(path.as_ptr(), mode.as_ptr()) }).ok_or_else(last_error)
}

/// `tmpfile` would try the root of the drive, where users may not write.
pub(crate) fn open_temporary() -> Result<NonNull<FILE>> {
    let name = temporary_name().ok_or_else(|| error_of(libc::EACCES))?;
    // `D` deletes the file when it is closed.
    open(&name, b"w+bD")
}

pub(crate) fn open_pipe(command: &[u8], mode: &[u8]) -> Result<NonNull<FILE>> {
    check_length(command, libc::E2BIG)?;
    let (command, mode) = (wide(command)?, wide(mode)?);
    // SAFETY: both arguments end with a zero.
    NonNull::new(unsafe { _wpopen(command.as_ptr(), mode.as_ptr()) }).ok_or_else(last_error)
}

/// The nearest size that `setvbuf` takes. For any other it ends the process.
pub(crate) fn buffer_size(wanted: usize) -> usize {
    wanted.clamp(2, c_int::MAX as usize)
}

pub(crate) fn remove(path: &[u8]) -> Result<()> {
    let path = wide(path)?;
    // SAFETY: the argument ends with a zero.
    check(unsafe { _wremove(path.as_ptr()) } == 0)
}

pub(crate) fn rename(from: &[u8], to: &[u8]) -> Result<()> {
    let (from, to) = (wide(from)?, wide(to)?);
    // SAFETY: both arguments end with a zero.
    check(unsafe { _wrename(from.as_ptr(), to.as_ptr()) } == 0)
}

/// The name of a new, empty file.
pub(crate) fn temporary_name() -> Option<Vec<u8>> {
    let file = tempfile::NamedTempFile::with_prefix("lua_").ok()?;
    let path = file.into_temp_path().keep().ok()?;
    Some(path.into_os_string().into_encoded_bytes())
}

/// Runs a command in the shell, and returns its exit status.
pub(crate) fn execute(command: &[u8]) -> Result<c_int> {
    check_length(command, libc::E2BIG)?;
    let command = wide(command)?;
    // SAFETY: the argument ends with a zero, and the pointer is to this thread's `errno`.
    unsafe {
        // A command can end with the status -1 too.
        _errno().write(0);
        let status = _wsystem(command.as_ptr());
        check(status != -1 || _errno().read() == 0).map(|()| status)
    }
}

/// How a process with this status ended, and its exit status.
pub(crate) fn ending(status: c_int) -> (&'static str, c_int) {
    ("exit", status)
}

/// Fills in `date`, and returns whether it can hold `time`.
pub(crate) fn break_down(time: i64, zone: Zone, date: &mut libc::tm) -> bool {
    let convert = match zone {
        Zone::Universal => _gmtime64_s,
        Zone::Local => _localtime64_s,
    };
    // SAFETY: the pointers are to a date and a time.
    unsafe { convert(date, &time) == 0 }
}

/// How many of the bytes after a `%` make a conversion that every version of `strftime` has.
pub(crate) fn date_conversion(format: &[u8]) -> Option<usize> {
    match format {
        [b'#', letter, ..] if b"cxdHIjmMSUwWyY".contains(letter) => Some(2),
        [letter, ..] if b"aAbBcdHIjmMpSUwWxXyYzZ%".contains(letter) => Some(1),
        _ => None,
    }
}
