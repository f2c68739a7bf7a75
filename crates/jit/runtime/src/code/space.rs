//! Installed code, and the space that finds it by address.

use super::memory::CodeMemory;
use super::metadata::Metadata;
use super::sites::{CallSite, CallSites};
use crate::{Compiled, MemoryError, TaggedBits};
use scuttle_deopt::{Intervals, Table};
use scuttle_ir::HeapRef;
use std::cell::{Cell, RefCell};
use std::collections::BTreeMap;
use std::ops::Range;
use std::rc::{Rc, Weak};
use std::sync::atomic::{Ordering, compiler_fence};

/// The executable memory of one thread's compiled code. Clones share it.
///
/// Compiled functions that call each other must be in one space.
#[derive(Clone, Debug, Default)]
pub struct CodeSpace(Rc<Shared>);

/// What starts at each address: a function, or else an entry trampoline.
type Residents = BTreeMap<usize, Option<Weak<Installed>>>;

#[derive(Debug, Default)]
struct Shared {
    memory: RefCell<CodeMemory>,
    residents: RefCell<Residents>,
    sites: RefCell<CallSites>,
    installed: Cell<u64>,
    decoded_calls: Cell<u64>,
    open_frames: Cell<isize>,
}

/// Executable bytes, which are freed with this.
#[derive(Debug)]
pub(crate) struct Placed {
    space: CodeSpace,
    pub range: Range<usize>,
}

impl Drop for Placed {
    fn drop(&mut self) {
        let shared = &self.space.0;
        self.space
            .change_residents(|it| it.remove(&self.range.start));
        // Other code may get the addresses.
        shared.sites.borrow_mut().clear();
        shared.memory.borrow_mut().release(self.range.clone());
    }
}

#[derive(Debug)]
struct Installed {
    placed: Placed,
    size: usize,
    id: u64,
    metadata: Metadata,
}

/// A function that can be run. Clones share it, and dropping the last frees its memory, so keep
/// one for as long as it can be called or is on a stack.
#[derive(Clone, Debug)]
pub struct Code(Rc<Installed>);

/// A function, which this does not keep from being freed.
#[derive(Debug)]
pub(crate) struct WeakCode(Weak<Installed>);

impl WeakCode {
    #[inline]
    pub fn upgrade(&self) -> Option<Code> {
        self.0.upgrade().map(Code)
    }
}

impl CodeSpace {
    /// A space that has mapped nothing yet.
    pub fn new() -> Self {
        Self::default()
    }

    /// Makes `compiled` runnable. `resolve` gives the present bits of each heap constant.
    ///
    /// # Errors
    /// If the system gives no executable memory.
    pub fn install(
        &self,
        compiled: Compiled,
        mut resolve: impl FnMut(HeapRef) -> TaggedBits,
    ) -> Result<Code, MemoryError> {
        let Compiled { bytes, metadata } = compiled;
        let cells = metadata.cells.constants();
        for (cell, &object) in cells.iter().zip(&metadata.heap_constants) {
            cell.set(resolve(object));
        }
        let code = Code(Rc::new(Installed {
            placed: self.place(&bytes)?,
            size: bytes.len(),
            id: self.0.installed.replace(self.0.installed.get() + 1),
            metadata,
        }));
        self.change_residents(|it| it.insert(code.address(), Some(Rc::downgrade(&code.0))));
        Ok(code)
    }

    /// The function that has a byte at `address`.
    pub fn code_at(&self, address: usize) -> Option<Code> {
        let residents = self.0.residents.borrow();
        let (_, resident) = residents.range(..=address).next_back()?;
        let code = Code(resident.as_ref()?.upgrade()?);
        code.contains(address).then_some(code)
    }

    /// How much address space is mapped for code.
    pub fn mapped_bytes(&self) -> usize {
        self.0.memory.borrow().mapped_bytes()
    }

    pub(crate) fn place(&self, bytes: &[u8]) -> Result<Placed, MemoryError> {
        let placed = self.0.memory.borrow_mut().place(bytes);
        let range = placed.map_err(MemoryError)?;
        self.change_residents(|it| it.insert(range.start, None));
        let space = self.clone();
        Ok(Placed { space, range })
    }

    /// Adds `change` to the number of open frames, and gives the sum.
    pub(crate) fn count_open_frames(&self, change: isize) -> isize {
        self.0.open_frames.update(|count| count + change);
        self.0.open_frames.get()
    }

    /// The fences keep the change within the borrow, which is what a signal handler looks at.
    fn change_residents<T>(&self, change: impl FnOnce(&mut Residents) -> T) {
        let mut residents = self.0.residents.borrow_mut();
        compiler_fence(Ordering::SeqCst);
        change(&mut residents);
        compiler_fence(Ordering::SeqCst);
    }

    /// [`code_at`](Self::code_at) for a signal handler, which finds nothing during a change.
    pub(crate) fn code_at_in_handler(&self, address: usize) -> Option<Code> {
        let _settled = self.0.residents.try_borrow().ok()?;
        self.code_at(address)
    }

    /// The call that returns to `address`, unless that is in an entry trampoline.
    ///
    /// # Panics
    /// If it is in nothing that is installed.
    #[inline]
    pub(crate) fn site_at(&self, address: usize) -> Option<Rc<CallSite>> {
        let known = self.0.sites.borrow().get(address).cloned();
        known.unwrap_or_else(|| self.find_site(address))
    }

    #[cold]
    fn find_site(&self, address: usize) -> Option<Rc<CallSite>> {
        let code = self.code_at(address);
        assert!(
            code.is_some() || self.is_entry(address),
            "code was freed while it was on the stack"
        );
        let site = code.map(|code| Rc::new(CallSite::new(&code, address)));
        self.0.sites.borrow_mut().insert(address, site.clone());
        site
    }

    /// The [count](CallSite::functions) of the call that returns to `address`, if it is known.
    #[inline]
    pub(crate) fn functions_at(&self, address: usize) -> Option<usize> {
        let sites = self.0.sites.borrow();
        sites.get(address)?.as_ref()?.functions.get()
    }

    /// How often the exit of a call has been decoded for a frame that waited in it.
    pub(crate) fn decoded_calls(&self) -> &Cell<u64> {
        &self.0.decoded_calls
    }

    /// Whether `address`, which is in this space, is in an entry trampoline.
    fn is_entry(&self, address: usize) -> bool {
        let residents = self.0.residents.borrow();
        matches!(residents.range(..=address).next_back(), Some((_, None)))
    }
}

impl Code {
    /// A number that no other function of its space has had.
    #[inline]
    pub fn id(&self) -> u64 {
        self.0.id
    }

    /// Where to call it: from an [`Entry`](crate::Entry), or with the IR's compiled convention.
    pub fn address(&self) -> usize {
        self.0.placed.range.start
    }

    /// Keeps any other code of this process from ever having its addresses, for a tool such as
    /// `perf` that has one name for each address. Its bytes then stay mapped after it is freed.
    pub fn reserve_addresses(&self) {
        let Placed { space, range } = &self.0.placed;
        space.0.memory.borrow_mut().reserve(range.start);
    }

    /// The machine code, followed by its literals.
    pub fn bytes(&self) -> &[u8] {
        // SAFETY: the bytes are readable, and unchanged for as long as `self` keeps them.
        unsafe { std::slice::from_raw_parts(self.address() as *const u8, self.0.size) }
    }

    /// The translation of each exit.
    pub fn table(&self) -> &Table {
        &self.0.metadata.table
    }

    /// The source of each byte.
    #[inline]
    pub fn intervals(&self) -> &Intervals {
        &self.0.metadata.intervals
    }

    /// Makes each of its frames exit when a call that may invalidate returns. Not calling it
    /// again is up to the caller.
    pub fn invalidate(&self) {
        self.0.metadata.cells.flag().set([1, 0]);
    }

    /// Whether [`invalidate`](Self::invalidate) has been called.
    pub fn is_invalidated(&self) -> bool {
        self.0.metadata.cells.flag().get()[0] != 0
    }

    /// Shows a collector the words of each heap constant, to be kept alive and updated.
    pub fn visit_constants(&self, mut visit: impl FnMut(&mut [u64])) {
        let metadata = &self.0.metadata;
        for cell in &metadata.cells.constants()[..metadata.heap_constants.len()] {
            let mut bits = cell.get();
            visit(&mut bits[..metadata.width.words()]);
            cell.set(bits);
        }
    }

    #[inline]
    pub(crate) fn space(&self) -> &CodeSpace {
        &self.0.placed.space
    }

    pub(crate) fn downgrade(&self) -> WeakCode {
        WeakCode(Rc::downgrade(&self.0))
    }

    fn contains(&self, address: usize) -> bool {
        self.0.placed.range.contains(&address)
    }

    #[inline]
    pub(crate) fn metadata(&self) -> &Metadata {
        &self.0.metadata
    }
}
