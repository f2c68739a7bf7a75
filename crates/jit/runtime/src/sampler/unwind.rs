//! Finding the frames of a thread that has been stopped at any instruction.
//!
//! Nothing on the stack is trusted. The kernel reads it, so a wild pointer only ends the walk, and
//! a frame counts only if its return address is in installed code.

use super::{ClientFrame, ClientStack, SampledFrame, SampledMemory};
use crate::code::metadata::Safepoint;
use crate::platform::CALL_PUSHES_RETURN_ADDRESS;
use crate::{Code, CodeSpace, NativeStack};
use std::{io, ops::ControlFlow};

const MOST_FRAMES: usize = 256;
/// Half of them may be activations.
const MOST_CLIENT_FRAMES: usize = 2 * MOST_FRAMES + 2;
const WORD: usize = size_of::<usize>();
/// How much stack a helper that cannot collect is taken to use at most.
const HELPER_WORDS: usize = 32;
/// Code that is built with branch protection signs return addresses in the bits above these.
const ADDRESS_BITS: usize = usize::MAX >> 16;

#[derive(Clone, Copy)]
pub(super) struct Registers {
    pub program_counter: usize,
    pub stack_pointer: usize,
    pub frame_pointer: usize,
    /// The register in which a call leaves its return address, if the processor has one.
    pub link: Option<usize>,
}

pub(super) struct Unwinder {
    space: CodeSpace,
    memory: SampledMemory,
    frames: Vec<SampledFrame>,
    client: Option<Box<dyn ClientStack>>,
    /// The client's frames that have not been added yet, innermost last.
    client_frames: Vec<ClientFrame>,
}

/// A frame of compiled code.
struct Found {
    code: Code,
    /// Of a byte of the instruction that it is in.
    offset: u32,
    frame_pointer: usize,
}

impl Found {
    fn is_exiting(&self) -> bool {
        let safepoint = self.code.metadata().find_safepoint(self.offset + 1);
        matches!(safepoint, Some(Safepoint::Exit))
    }
}

/// How the activations that the client has noted compare with those on the native stack.
enum Activations {
    Same,
    /// The client has yet to enter the innermost, or has left it.
    OneMoreNoted,
    /// The client has taken the frames of the innermost back, as at an exit of code for a loop.
    OneMoreEntered,
    /// The client is between two stacks.
    Unrelated,
}

impl Unwinder {
    pub fn new(space: CodeSpace, client: Option<Box<dyn ClientStack>>) -> io::Result<Self> {
        Ok(Self {
            space,
            memory: SampledMemory::new()?,
            frames: Vec::with_capacity(MOST_FRAMES + 1),
            client,
            client_frames: Vec::with_capacity(MOST_CLIENT_FRAMES),
        })
    }

    /// The frames, innermost first.
    pub fn unwind(
        &mut self,
        at: Registers,
        mut stack: NativeStack,
        activity: u8,
    ) -> &[SampledFrame] {
        self.frames.clear();
        self.memory.clear();
        self.read_client_frames();
        let mut running = self.found(at.program_counter, at.frame_pointer);
        let mut may_be_in_helper = true;
        match self.compare_activations(stack) {
            Activations::Same => {}
            Activations::OneMoreNoted => {
                let frames = &mut self.client_frames;
                let innermost = frames.iter().rposition(|&it| it == ClientFrame::Activation);
                frames.remove(innermost.expect("one is noted"));
            }
            Activations::OneMoreEntered => {
                stack = self.outer(stack).unwrap_or_default();
                (running, may_be_in_helper) = (None, false);
            }
            Activations::Unrelated => {
                self.push(SampledFrame::Client(activity));
                self.add_client_frames();
                self.client_frames.clear();
                return &self.frames;
            }
        }
        if let Some(running) = running {
            self.add_running(running, at);
            // The client's frames above running code are those of a call that has just ended.
            self.skip_client_frames();
        } else {
            self.push(SampledFrame::Client(activity));
            // A helper that cannot collect has no frame of the client's.
            let waiting = match self.client_frames.last() {
                None | Some(ClientFrame::Activation) if may_be_in_helper => {
                    self.newest_waiting(at, stack)
                }
                _ => self.waiting_at(stack.walk_start),
            };
            if waiting.as_ref().is_some_and(Found::is_exiting) {
                // They are being rebuilt from the compiled frame, which still stands for them.
                self.skip_client_frames();
            } else {
                self.add_client_frames();
            }
            self.add_callers(waiting);
        }
        while self.frames.len() <= MOST_FRAMES
            && let Some(outer) = self.outer(stack).filter(|it| it.outer != 0)
        {
            stack = outer;
            match self.client {
                Some(_) => self.add_client_frames(),
                None => self.push(SampledFrame::Between),
            }
            let waiting = self.waiting_at(stack.walk_start);
            self.add_callers(waiting);
        }
        while !self.client_frames.is_empty() {
            self.add_client_frames();
        }
        if self.frames.is_empty() {
            self.push(SampledFrame::Client(activity));
        }
        &self.frames
    }

    fn read_client_frames(&mut self) {
        let Some(client) = &self.client else {
            return;
        };
        let frames = &mut self.client_frames;
        client.walk(&mut self.memory, &mut |frame| {
            if frames.len() == MOST_CLIENT_FRAMES {
                return ControlFlow::Break(());
            }
            frames.push(frame);
            ControlFlow::Continue(())
        });
        frames.reverse();
    }

    fn compare_activations(&mut self, mut stack: NativeStack) -> Activations {
        if self.client.is_none() {
            return Activations::Same;
        }
        let frames = self.client_frames.iter();
        let noted = frames.filter(|&&it| it == ClientFrame::Activation).count();
        let mut entered = 0;
        while entered < noted + 2
            && let Some(outer) = self.outer(stack)
        {
            (stack, entered) = (outer, entered + 1);
        }
        let has_more_frames = self.client_frames.len() == MOST_CLIENT_FRAMES;
        match entered as isize - noted as isize {
            -1 => Activations::OneMoreNoted,
            0 => Activations::Same,
            1.. if has_more_frames => Activations::Same,
            1 => Activations::OneMoreEntered,
            _ => Activations::Unrelated,
        }
    }

    /// Drops the client's frames up to the next activation.
    fn skip_client_frames(&mut self) {
        while let Some(ClientFrame::Function(_)) = self.client_frames.pop() {}
    }

    /// Adds the client's frames up to the next activation.
    fn add_client_frames(&mut self) {
        while let Some(ClientFrame::Function(key)) = self.client_frames.pop() {
            self.push(SampledFrame::Function(key));
        }
    }

    fn push(&mut self, frame: SampledFrame) {
        match self.frames.len() {
            0..MOST_FRAMES => self.frames.push(frame),
            MOST_FRAMES => self.frames.push(SampledFrame::Omitted),
            _ => {}
        }
    }

    fn add(&mut self, found: &Found) {
        let origin = found.code.intervals().origin_at(found.offset);
        if !found.code.metadata().is_callback {
            let (code, inline) = (found.code.id(), origin.map_or(0, |it| it.inline));
            self.push(SampledFrame::Compiled { code, inline });
        }
    }

    /// Adds `next`, and the older frames of its activation.
    fn add_callers(&mut self, mut next: Option<Found>) {
        while let Some(found) = next.filter(|_| self.frames.len() <= MOST_FRAMES) {
            self.add(&found);
            next = self.caller(found.frame_pointer);
        }
    }

    fn add_running(&mut self, running: Found, at: Registers) {
        self.add(&running);
        // At its very start and end a function has its caller's frame pointer. The return address
        // is then in the link register, or one of the two words at the top.
        let caller = if at.link.is_some() {
            // After a call of its own, the link register leads back to the function itself.
            let linked = self.linked_caller(at);
            linked.filter(|it| it.code.id() != running.code.id())
        } else {
            let near_top = [1, 2].map(|words| self.waiting_at(at.stack_pointer + words * WORD));
            let mut near_top = near_top.into_iter().flatten();
            near_top.find(|it| it.frame_pointer == at.frame_pointer)
        };
        let caller = caller.or_else(|| self.caller(at.frame_pointer));
        self.add_callers(caller);
    }

    /// The frame that the link register returns to, whether or not its callee has made a frame.
    fn linked_caller(&mut self, at: Registers) -> Option<Found> {
        let link = at.link? & ADDRESS_BITS;
        let linked = self.found(link.checked_sub(1)?, at.frame_pointer)?;
        let recorded = self.caller(at.frame_pointer);
        let is_same = |it: &Found| it.code.id() == linked.code.id() && it.offset == linked.offset;
        recorded.filter(is_same).or(Some(linked))
    }

    /// The compiled frame that the client's running code was called from.
    fn newest_waiting(&mut self, at: Registers, stack: NativeStack) -> Option<Found> {
        if let Some(linked) = self.linked_caller(at) {
            return Some(linked);
        }
        // Only a call that may collect notes its frame, so the note may be of a caller's
        // call, or of a frame that has gone. Any other call is to a small helper.
        let has_gone = (stack.walk_start..stack.outer).contains(&at.stack_pointer);
        let noted = self.waiting_at(stack.walk_start).filter(|_| !has_gone);
        let end = if noted.is_some() {
            stack.walk_start
        } else {
            stack.outer
        };
        let tops = (1..=HELPER_WORDS).map(|words| at.stack_pointer + words * WORD);
        let mut unnoted = tops
            .take_while(|&top| top < end)
            .filter_map(|top| self.waiting_at(top));
        let is_helper_call =
            |it: &Found| it.code.metadata().find_safepoint(it.offset + 1).is_none();
        let unnoted = unnoted.find(|it| it.frame_pointer < end && is_helper_call(it));
        unnoted.or(noted).filter(|_| stack.outer != 0)
    }

    /// The frame that has made a call, if its return address is just below `top`.
    fn waiting_at(&mut self, top: usize) -> Option<Found> {
        if !CALL_PUSHES_RETURN_ADDRESS {
            return self.caller(top.checked_sub(2 * WORD)?);
        }
        let return_address = self.word(top.checked_sub(WORD)?)?;
        let mut found = self.found(return_address.checked_sub(1)?, top)?;
        found.frame_pointer += found.code.metadata().frame_bytes as usize;
        Some(found)
    }

    /// The frame that the frame record at `record` leads to.
    fn caller(&mut self, record: usize) -> Option<Found> {
        let older = self.word(record).filter(|&it| it > record)?;
        let return_address = self.word(record + WORD)? & ADDRESS_BITS;
        self.found(return_address.checked_sub(1)?, older)
    }

    fn outer(&mut self, stack: NativeStack) -> Option<NativeStack> {
        let first = self.word(stack.outer)?;
        Some(NativeStack::from_words([
            first,
            self.word(stack.outer + WORD)?,
        ]))
    }

    fn found(&self, address: usize, frame_pointer: usize) -> Option<Found> {
        let code = self.space.code_at_in_handler(address)?;
        let offset = (address - code.address()) as u32;
        Some(Found {
            code,
            offset,
            frame_pointer,
        })
    }

    fn word(&mut self, address: usize) -> Option<usize> {
        self.memory.word(address)
    }
}
