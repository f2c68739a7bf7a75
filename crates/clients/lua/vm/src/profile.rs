//! The interpreter's frames, for a profiler that interrupts it, and the names of their functions.
//!
//! Running a function costs nothing more for this. A profiler reads the frames as they are, possibly
//! half changed, so it trusts no pointer in them. It notes a [`FunctionKey`] for each, which outlives
//! the function.

use std::mem::{ManuallyDrop, offset_of};
use std::ops::ControlFlow;
use std::ptr::NonNull;
use std::sync::atomic::{Ordering, compiler_fence};

use rustc_hash::FxHashMap;
use scuttle_lua_heap::layout::FUNCTION_RECORD;
use scuttle_lua_heap::{Metamethod, Table};

use crate::native::{NATIVE_FUNCTION, Native};
use crate::prototype::PROTOTYPE_KEY;
use crate::thread::{Frame, FrameKind, Thread};
use crate::{NativeFn, Prototype, Vm};

const WORD: usize = size_of::<usize>();

/// Stands for a function in a profile: the number of a Lua function's name, or the address of a native
/// function's code.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct FunctionKey(pub usize);

/// A frame that a [`StackProbe`] has found.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ProbedFrame {
    /// That of an interpreted or native function.
    Function(FunctionKey),
    /// An entry into compiled code.
    Activation,
}

/// Reads the frames of a machine's running coroutine.
pub struct StackProbe(NonNull<Thread>);

/// The names of the functions that a machine has had since it began to keep them.
pub(crate) struct Names {
    describe: fn(Prototype) -> String,
    by_key: FxHashMap<FunctionKey, String>,
    /// A chunk that is loaded again and again takes no more room.
    keys: FxHashMap<String, FunctionKey>,
}

impl StackProbe {
    /// Visits the frames, innermost first. It is fit for a signal handler, and follows pointers only
    /// through `read`, which gives the word at an aligned address if there is one.
    ///
    /// # Safety
    /// The machine is alive, and does not run meanwhile.
    pub unsafe fn walk(
        &self,
        mut read: impl FnMut(usize) -> Option<usize>,
        mut visit: impl FnMut(ProbedFrame) -> ControlFlow<()>,
    ) {
        let thread = self.0.as_ptr();
        // SAFETY: the machine is alive.
        if unsafe { (*thread).is_switching.load(Ordering::Relaxed) } {
            return;
        }
        // SAFETY: the machine is alive. The copies only give their addresses and a length.
        let (slots, frames) = unsafe {
            (
                ManuallyDrop::new((&raw const (*thread).slots).read_volatile()),
                ManuallyDrop::new((&raw const (*thread).frames).read_volatile()),
            )
        };
        for index in (0..frames.len()).rev() {
            let frame = frames.as_ptr().wrapping_add(index).addr();
            let mut field = |offset: usize| {
                let word = read(frame + offset - offset % WORD)?;
                Some((word.to_ne_bytes(), offset % WORD))
            };
            let (Some((kind, kind_at)), Some((base, base_at))) = (
                field(offset_of!(Frame, kind)),
                field(offset_of!(Frame, base)),
            ) else {
                return;
            };
            let base = u32::from_ne_bytes(std::array::from_fn(|byte| base[base_at + byte]));
            let slot = slots.as_ptr().wrapping_add(base as usize).wrapping_sub(1);
            if let Some(found) = probe(kind[kind_at], slot.addr(), &mut read)
                && visit(found).is_break()
            {
                return;
            }
        }
    }
}

impl Thread {
    /// Tells a probe whether the running thread is being exchanged for another.
    #[inline(always)]
    pub(crate) fn set_switching(&self, is_switching: bool) {
        compiler_fence(Ordering::SeqCst);
        self.is_switching.store(is_switching, Ordering::Relaxed);
        compiler_fence(Ordering::SeqCst);
    }
}

/// What a frame of this `kind` stands for, whose function is at the address `slot`.
fn probe(
    kind: u8,
    slot: usize,
    read: &mut impl FnMut(usize) -> Option<usize>,
) -> Option<ProbedFrame> {
    use FrameKind::{Compiled, InCompiledLoop, Lua, Native, Pcall, Xpcall};
    let is = |kinds: &[FrameKind]| kinds.iter().any(|&it| it as u8 == kind);
    let key_offset = if is(&[Compiled]) {
        return Some(ProbedFrame::Activation);
    } else if is(&[Lua, InCompiledLoop]) {
        PROTOTYPE_KEY
    } else if is(&[Native, Pcall, Xpcall]) {
        NATIVE_FUNCTION
    } else {
        return None;
    };
    let function = read(slot)?;
    let record = read(function.checked_add(FUNCTION_RECORD as usize)?)?;
    let key = read(record.checked_add(key_offset)?)?;
    Some(ProbedFrame::Function(FunctionKey(key)))
}

impl Names {
    pub(crate) fn key_of(&mut self, prototype: Prototype) -> FunctionKey {
        let next = FunctionKey(self.keys.len() + 1);
        let entry = self.keys.entry((self.describe)(prototype));
        *entry.or_insert_with_key(|name| {
            self.by_key.insert(next, name.clone());
            next
        })
    }

    fn add_native(&mut self, function: NativeFn, name: impl FnOnce() -> String) {
        let key = FunctionKey(function as usize);
        self.by_key.entry(key).or_insert_with(name);
    }
}

impl Vm {
    /// Starts to keep the names of functions: the native ones of the modules that are loaded by now,
    /// and what `describe` says of each Lua function that is loaded later.
    pub fn start_profiling(&mut self, describe: fn(Prototype) -> String) -> StackProbe {
        let mut names = Names {
            describe,
            by_key: FxHashMap::default(),
            keys: FxHashMap::default(),
        };
        for (name, module) in self.named_entries(self.loaded()) {
            let prefix = match name.as_bytes() {
                b"_G" => String::new(),
                name => format!("{}.", name.escape_ascii()),
            };
            if let Some(module) = module.as_table() {
                self.name_members(module, &prefix, &mut names);
                self.name_methods(module, &mut names);
            }
        }
        self.names = Some(Box::new(names));
        StackProbe(NonNull::from(&mut self.thread))
    }

    /// The name of a function that a [`StackProbe`] has found, if it has one.
    pub fn profiled_name(&self, key: FunctionKey) -> Option<&str> {
        self.names.as_ref()?.by_key.get(&key).map(String::as_str)
    }

    fn name_members(&self, table: Table, prefix: &str, names: &mut Names) {
        for (key, member) in self.named_entries(table) {
            if let Some(native) = Native::of(member) {
                names.add_native(native.function, || {
                    format!("{prefix}{}", key.escape_ascii())
                });
            }
        }
    }

    /// Names the methods of the userdata in `module`, such as files.
    fn name_methods(&self, module: Table, names: &mut Names) {
        for (_, member) in self.named_entries(module) {
            if member.as_table().is_none()
                && member.own_metatable().is_some()
                && let Some(methods) = self.metamethod(member, Metamethod::Index).as_table()
            {
                self.name_members(methods, &format!("{}:", self.type_name(member)), names);
            }
        }
    }

    /// Names a native function after the running one, which makes it.
    #[cold]
    pub(crate) fn name_new_native(&mut self, function: NativeFn) {
        let maker = self.thread.function_of(self.thread.frame());
        if let (Some(names), Some(maker)) = (&mut self.names, Native::of(maker))
            && !names.by_key.contains_key(&FunctionKey(function as usize))
            && let Some(maker) = names.by_key.get(&FunctionKey(maker.function as usize))
        {
            let name = format!("the result of {maker}");
            names.add_native(function, || name);
        }
    }
}
