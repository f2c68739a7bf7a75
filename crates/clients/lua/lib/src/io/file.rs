//! Files as Lua values.

use scuttle_lua_heap::{Host, Trace, Tracer, Value};

use super::Stream;

/// The collector closes a file by dropping it. Registering `__gc` instead would make collections
/// observable in every program, and so cost compiled code an assumption.
pub(super) struct File(pub Option<Stream>);

impl Trace for File {
    fn trace(&mut self, _: &mut Tracer<'_>) {}

    fn owned_bytes(&self) -> usize {
        if self.0.is_some() {
            libc::BUFSIZ as usize
        } else {
            0
        }
    }
}

pub(super) fn is_file(value: Value) -> bool {
    Host::<File>::from_value(value).is_some()
}

/// The handle of a file that is open. The library runs no Lua code while it has one, except to raise
/// an error, after which it does not use the handle again.
#[derive(Clone, Copy)]
pub(super) struct OpenFile(Host<File>);

impl OpenFile {
    pub fn of(value: Value) -> Option<OpenFile> {
        let file = OpenFile(Host::from_value(value)?);
        file.stream().is_some().then_some(file)
    }

    fn stream(&self) -> Option<&Stream> {
        // SAFETY: the file is alive by the rooting rule, and only `take` changes it.
        unsafe { (*self.0.as_ptr()).0.as_ref() }
    }

    /// Takes the stream, and leaves the file closed.
    ///
    /// # Safety
    /// No reference to the stream is used afterwards.
    pub unsafe fn take(self) -> Stream {
        // SAFETY: the caller's promise.
        unsafe { (*self.0.as_ptr()).0.take() }.expect("the file is open")
    }
}

impl std::ops::Deref for OpenFile {
    type Target = Stream;

    fn deref(&self) -> &Stream {
        self.stream().expect("the file is open")
    }
}
