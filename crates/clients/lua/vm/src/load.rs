//! Source text to a function.

use std::cell::{Cell, RefCell};
use std::hash::BuildHasher;
use std::rc::Rc;

use rustc_hash::FxBuildHasher;
use scuttle_lua_heap::{Loan, Site, Value};
use scuttle_lua_syntax::Function;

use crate::activity::Activity;
use crate::prototype::ChunkStrings;
use crate::{Prototype, Vm};

/// The most bytes of a chunk's name that a message shows.
const SHORT_NAME: usize = 59;
/// The most bytes of a chunk's own text among those.
const SHORT_TEXT: usize = SHORT_NAME - r#"[string "..."]"#.len();

/// The name of a chunk.
#[derive(Debug)]
pub struct Source {
    name: Box<[u8]>,
    short: Box<[u8]>,
}

impl Source {
    fn new(name: &[u8]) -> Source {
        let short = match name {
            [b'=', text @ ..] => text[..text.len().min(SHORT_NAME)].to_vec(),
            [b'@', path @ ..] if path.len() <= SHORT_NAME => path.to_vec(),
            [b'@', path @ ..] => [b"...", &path[path.len() - (SHORT_NAME - 3)..]].concat(),
            text => {
                let line = text
                    .iter()
                    .take(SHORT_TEXT)
                    .take_while(|&&byte| byte != b'\n')
                    .count();
                let ellipsis: &[u8] = if line == text.len() && line < SHORT_TEXT {
                    b""
                } else {
                    b"..."
                };
                [b"[string \"", &text[..line], ellipsis, b"\"]"].concat()
            }
        };
        Source {
            name: name.into(),
            short: short.into(),
        }
    }

    /// The name as it was given: `@` and a path, `=` and any text, or the chunk's own text.
    pub fn name(&self) -> &[u8] {
        &self.name
    }

    /// The name as messages show it.
    pub fn short(&self) -> &[u8] {
        &self.short
    }
}

/// A chunk's bytecode, which follows from its text alone and never changes, and its name.
#[derive(Clone)]
struct Chunk {
    main: Rc<Function>,
    source: Rc<Source>,
}

/// The small chunks that were loaded lately, by the hash of their text. One that is loaded again needs
/// only new prototypes.
#[derive(Default)]
pub(crate) struct RecentChunks(Vec<Option<Chunk>>);

impl RecentChunks {
    const ENTRIES: usize = 64;
    /// For the text, and for the name. The heap's limit does not count what is kept here.
    const MAX_BYTES: usize = 512;

    /// The entry that would hold this chunk, unless it is too large.
    fn entry(&mut self, text: &[u8], name: &[u8]) -> Option<&mut Option<Chunk>> {
        if text.len().max(name.len()) > RecentChunks::MAX_BYTES {
            return None;
        }
        self.0.resize(RecentChunks::ENTRIES, None);
        let hash = FxBuildHasher.hash_one(text) as usize;
        Some(&mut self.0[hash % RecentChunks::ENTRIES])
    }
}

impl Vm {
    /// Compiles a chunk to a function whose `_ENV` is `env`, or fails with a message. It never
    /// collects. For the contents of a file, see [`skip_file_prefix`](crate::skip_file_prefix).
    pub fn load(&mut self, text: &[u8], name: &[u8], env: Value) -> Result<Value, Value> {
        // A chunk is often its own name.
        let fits = self.heap.check_size(name.len());
        fits.map_err(|_| self.out_of_memory_message)?;
        let build = |vm: &mut Vm| {
            let Chunk { main, source } = vm.chunk_of(text, name)?;
            Prototype::new(vm, &main, &source, &mut ChunkStrings::default())
                .map_err(|_| vm.out_of_memory_message)
        };
        // SAFETY: parsing and making prototypes run no Lua code.
        let prototype = unsafe { self.on_large_stack(|vm| vm.during(Activity::Compiler, build)) }?;
        if env == self.globals().value() {
            // A shape of their own puts the globals in slots, which inline caches can use.
            self.heap.watch(self.globals());
        }
        // SAFETY: a chunk has one capture, which is set below.
        let closure = unsafe { prototype.new_closure(&mut self.heap, Site::NONE) };
        let is_cell = prototype.function().captures[0].is_cell;
        let capture = if is_cell {
            self.heap.new_cell(env, Site::NONE).value()
        } else {
            env
        };
        // SAFETY: it is a cell if the bytecode says so.
        unsafe { self.heap.set_capture(closure, 0, capture) };
        self.drain_events();
        Ok(closure.value())
    }

    fn chunk_of(&mut self, text: &[u8], name: &[u8]) -> Result<Chunk, Value> {
        if let Some(Some(chunk)) = self.recent_chunks.entry(text, name)
            && *chunk.main.text == *text
            && chunk.source.name() == name
        {
            return Ok(chunk.clone());
        }
        let source = Rc::new(Source::new(name));
        let main = self.compile_chunk(text, &source)?;
        let chunk = Chunk { main, source };
        if let Some(entry) = self.recent_chunks.entry(text, name) {
            *entry = Some(chunk.clone());
        }
        Ok(chunk)
    }

    /// Compiles within the heap's limit on working memory.
    fn compile_chunk(&mut self, text: &[u8], source: &Source) -> Result<Rc<Function>, Value> {
        let (lender, is_refused) = (
            RefCell::new((&mut self.heap, Loan::default())),
            Cell::new(false),
        );
        let compiled = scuttle_lua_syntax::compile_metered(text, &|bytes| {
            let (heap, loan) = &mut *lender.borrow_mut();
            is_refused.set(heap.resize_loan(loan, bytes + source.name.len()).is_err());
            !is_refused.get()
        });
        drop(lender);
        compiled.map_err(|error| {
            let line = format!(":{}: ", error.line);
            let message = [source.short(), line.as_bytes(), &error.message].concat();
            match self.heap.try_string(&message) {
                Ok(message) if !is_refused.get() => message.value(),
                _ => self.out_of_memory_message,
            }
        })
    }
}
