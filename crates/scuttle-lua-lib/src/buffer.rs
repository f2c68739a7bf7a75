//! A growing string whose size a program controls.

use scuttle_lua_heap::{OutOfMemory, Str};
use scuttle_lua_vm::{LuaResult, Vm};

/// Bytes that count against the heap's limit as they grow.
#[derive(Default)]
pub(crate) struct Buffer(Vec<u8>);

impl Buffer {
    const FIRST_CAPACITY: usize = 256;

    pub fn as_bytes(&self) -> &[u8] {
        &self.0
    }

    #[inline(always)]
    pub fn push(&mut self, vm: &mut Vm, bytes: &[u8]) -> LuaResult<()> {
        match *bytes {
            [] => {}
            [byte] => self.reserve(vm, 1)?.push(byte),
            _ => self.reserve(vm, bytes.len())?.extend_from_slice(bytes),
        }
        Ok(())
    }

    /// The bytes, with room for `extra` more.
    #[inline(always)]
    pub fn reserve(&mut self, vm: &mut Vm, extra: usize) -> LuaResult<&mut Vec<u8>> {
        if extra > self.0.capacity() - self.0.len() {
            let grown = self.grow(vm, extra);
            vm.allocated(grown)?;
        }
        Ok(&mut self.0)
    }

    #[inline(never)]
    fn grow(&mut self, vm: &mut Vm, extra: usize) -> Result<(), OutOfMemory> {
        let needed = self
            .0
            .len()
            .checked_add(extra)
            .filter(|&len| len <= Str::MAX_LEN)
            .ok_or(OutOfMemory)?;
        vm.heap.check_size(needed)?;
        let capacity = needed
            .max(self.0.len() + self.0.len() / 2)
            .max(Buffer::FIRST_CAPACITY);
        self.0
            .try_reserve_exact(capacity - self.0.len())
            .map_err(|_| OutOfMemory)
    }
}

impl AsRef<[u8]> for Buffer {
    fn as_ref(&self) -> &[u8] {
        &self.0
    }
}
