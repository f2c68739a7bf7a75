//! Reading and changing a frame that waits in a call.
//!
//! Before a call that may collect and may invalidate, code puts all that the call's exit reads in
//! its home. After it, code tests a word of its frame, and exits unless that is zero. So a frame
//! can be rebuilt early. It is then *open*: the word points to the rebuilt slots, which replace the
//! exit's own, and the code never again uses what it believed about them.

use crate::code::metadata::{Home, Safepoint};
use crate::vocabulary::{bits_of, constant_of, join, type_of};
use crate::{Frame, TaggedBits, Width};
use scuttle_deopt::{Location, Machine, Raw, Repr, Source, Translation};
use smallvec::SmallVec;
use std::cell::Cell;
use std::rc::Rc;

/// The values of [`Home::REQUEST`] that are no pointer.
const GOES_ON: u64 = 0;
const EXITS: u64 = 1;
/// It was open, and its slots have been given to the interpreter.
const RELEASED: u64 = 2;

/// The slots of a frame that has been rebuilt before its exit. Clones share them.
///
/// They are numbered through all of the exit's frames, from the outermost. They are among the
/// frame's [roots](Frame::visit_roots), so a collector that skips unchanged stacks must be told.
#[derive(Clone, Debug)]
pub struct OpenFrame(Rc<Vec<Cell<Option<TaggedBits>>>>);

impl OpenFrame {
    /// What a slot holds; `None` if it is dead or there is no such slot.
    pub fn get(&self, slot: usize) -> Option<TaggedBits> {
        self.0.get(slot)?.get()
    }

    /// Changes what the frame's exit gives the interpreter in `slot`, which may have been dead.
    ///
    /// # Panics
    /// If there is no such slot.
    pub fn set(&self, slot: usize, value: TaggedBits) {
        self.0[slot].set(Some(value));
    }

    pub(super) fn visit(&self, width: Width, mut visit: impl FnMut(&mut [u64])) {
        for slot in self.0.iter() {
            if let Some(mut bits) = slot.get() {
                visit(&mut bits[..width.words()]);
                slot.set(Some(bits));
            }
        }
    }
}

impl Frame {
    /// Where its interpreter frames' slots are now, to be [read](Translation::read) with this frame
    /// as the machine. `None` unless its call [may invalidate](scuttle_ir::Call::may_invalidate).
    pub fn translation(&self) -> Option<Translation> {
        self.shared_translation().map(Rc::unwrap_or_clone)
    }

    /// The [translation](Self::translation), which frames that wait in one call share. It is decoded
    /// only for the first of them.
    #[inline]
    pub fn shared_translation(&self) -> Option<Rc<Translation>> {
        match self.site.translation.get() {
            Some(known) if !self.has_been_opened() => Some(known.clone()),
            _ => self.can_be_inspected().then(|| self.described()),
        }
    }

    /// Makes this one frame exit when its call returns. Says whether it could, which is when it has
    /// a [translation](Self::translation).
    pub fn request_exit(&self) -> bool {
        let can_exit = self.can_be_inspected();
        if can_exit && !self.must_exit() {
            self.set_request(EXITS);
        }
        can_exit
    }

    /// Whether it has been [asked to exit](Self::request_exit) or [opened](Self::open).
    #[inline]
    pub(crate) fn must_exit(&self) -> bool {
        self.request() != GOES_ON
    }

    /// Makes it exit with `slots`, which have been rebuilt from its
    /// [translation](Self::translation). An open frame keeps those that it has.
    ///
    /// # Panics
    /// If it has no translation.
    pub fn open(&self, slots: impl IntoIterator<Item = Option<TaggedBits>>) -> OpenFrame {
        assert!(self.can_be_inspected(), "its call does not invalidate");
        self.opened().unwrap_or_else(|| {
            let open = OpenFrame(Rc::new(slots.into_iter().map(Cell::new).collect()));
            self.set_request(Rc::into_raw(open.0.clone()) as u64);
            self.code().space().count_open_frames(1);
            open
        })
    }

    /// Its slots, if it has been [opened](Self::open).
    #[inline]
    pub fn opened(&self) -> Option<OpenFrame> {
        let slots = Some(self.request()).filter(|&word| word > RELEASED)? as *const _;
        // SAFETY: `open` left a count with the frame, which only `release` takes back.
        unsafe {
            Rc::increment_strong_count(slots);
            Some(OpenFrame(Rc::from_raw(slots)))
        }
    }

    /// Gives a frame that has been copied from an open one its own share of the slots.
    pub(super) fn share_slots(&self) {
        if let Some(open) = self.opened() {
            self.set_request(Rc::into_raw(open.0) as u64);
            self.code().space().count_open_frames(1);
        }
    }

    /// Frees the slots of an open frame, which are dead from here on.
    pub(super) fn release(&self) {
        if let Some(open) = self.opened() {
            self.set_request(RELEASED);
            self.code().space().count_open_frames(-1);
            // SAFETY: it is the frame's count, and the frame no longer has the pointer.
            unsafe { Rc::decrement_strong_count(Rc::as_ptr(&open.0)) };
        }
    }

    /// The translation of the exit that it is taking, or would take if its call returned now.
    pub(super) fn described(&self) -> Rc<Translation> {
        let mut translation = match self.safepoint() {
            Safepoint::Exit => Rc::new(self.decode(self.exit().0)),
            Safepoint::Call { exit, .. } => Rc::clone(self.site.translation.get_or_init(|| {
                self.code().space().decoded_calls().update(|it| it + 1);
                let mut translation = self.decode(exit.expect("the frame can be inspected"));
                translation.forget_results();
                Rc::new(translation)
            })),
        };
        if self.has_been_opened() {
            let (open, first) = (self.opened(), self.first_open_slot());
            let source = |slot| match open.as_ref().and_then(|it| it.get(slot)) {
                Some(_) => Source::Pooled(first + slot as u32),
                None => Source::Dead,
            };
            Rc::make_mut(&mut translation).redirect_slots(source);
        }
        translation
    }

    #[inline]
    pub(super) fn has_been_opened(&self) -> bool {
        self.request() >= RELEASED
    }

    #[inline]
    fn can_be_inspected(&self) -> bool {
        matches!(self.safepoint(), Safepoint::Call { exit: Some(_), .. })
    }

    /// In a translation, the slots of an open frame follow the code's constants.
    fn first_open_slot(&self) -> u32 {
        self.code().metadata().cells.constants().len() as u32
    }

    #[inline]
    fn request(&self) -> u64 {
        match self.code().metadata().takes_requests {
            true => self.read(Home::REQUEST, 1)[0],
            false => GOES_ON,
        }
    }

    fn set_request(&self, word: u64) {
        assert!(self.code().metadata().takes_requests);
        // SAFETY: the word is in this frame, which is still on its stack.
        unsafe { self.home(Home::REQUEST).write(word) };
    }
}

impl Machine for Frame {
    #[inline]
    fn read(&self, location: Location, repr: Repr) -> Option<u128> {
        let words = self.code().metadata().width.words_of(type_of(repr));
        Some(join(self.read(Home(location.0), words)))
    }

    fn pooled(&self, index: u32) -> Option<u128> {
        let bits = match index.checked_sub(self.first_open_slot()) {
            Some(slot) => self.opened()?.get(slot as usize)?,
            None => self.code().metadata().cells.constants()[index as usize].get(),
        };
        Some(join(bits))
    }

    fn compute(&self, operation: u32, args: &[Raw], _result: Repr) -> Option<u128> {
        let operations = &self.code().metadata().operations;
        let mut constants = SmallVec::<[_; 3]>::new();
        for &arg in args {
            constants.push(constant_of(arg)?);
        }
        bits_of(operations.get(operation as usize)?.evaluate(&constants)?)
    }
}
