//! What stack walks have found out about return addresses.
//!
//! Walks meet the same few calls again and again, so the tables of the code are searched and decoded
//! once for each.

use super::metadata::Safepoint;
use super::space::WeakCode;
use crate::Code;
use rustc_hash::FxHashMap;
use scuttle_deopt::{Origin, Translation};
use std::cell::{Cell, OnceCell};
use std::rc::Rc;

/// When this many are known, they are all forgotten. That bounds the memory of their translations.
const MOST_SITES: usize = 4096;

/// A call in a compiled function.
#[derive(Debug)]
pub(crate) struct CallSite {
    pub code: WeakCode,
    pub safepoint: Option<Safepoint>,
    /// The source of the call instruction.
    pub origin: Option<Origin>,
    /// The call's exit without its results, once that has been decoded.
    pub translation: OnceCell<Rc<Translation>>,
    /// How many source functions [`Runtime::frames`](crate::Runtime::frames) counts for a frame that
    /// waits here, once it has.
    pub functions: Cell<Option<usize>>,
}

impl CallSite {
    pub fn new(code: &Code, return_address: usize) -> Self {
        let offset = (return_address - code.address()) as u32;
        Self {
            code: code.downgrade(),
            safepoint: code.metadata().find_safepoint(offset),
            origin: code.intervals().origin_at(offset.wrapping_sub(1)),
            translation: OnceCell::new(),
            functions: Cell::new(None),
        }
    }
}

/// By return address. An address in an entry trampoline has no site.
#[derive(Debug, Default)]
pub(crate) struct CallSites(FxHashMap<usize, Option<Rc<CallSite>>>);

impl CallSites {
    #[inline]
    pub fn get(&self, return_address: usize) -> Option<&Option<Rc<CallSite>>> {
        self.0.get(&return_address)
    }

    pub fn insert(&mut self, return_address: usize, site: Option<Rc<CallSite>>) {
        if self.0.len() == MOST_SITES {
            self.clear();
        }
        self.0.insert(return_address, site);
    }

    pub fn clear(&mut self) {
        self.0.clear();
    }
}
