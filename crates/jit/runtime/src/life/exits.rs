//! Taking an exit: rebuilding its frames, and judging the code by it.

use crate::{Code, Installed, Runtime, TakenExit};
use scuttle_deopt::{DecodeError, ExitId, Heap, RebuildError, Rebuilder, Rebuilt, Translation};

/// What an exit says about the code.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum ExitKind {
    /// Nothing: it is the end of a loop, an interrupt or an error that is on its way out.
    Expected,
    /// A speculation has failed, so new feedback would give better code.
    Failed,
}

/// Rebuilds the frames of exits, for a client whose tagged values are `V`. Keep one to reuse its
/// memory.
#[derive(Debug)]
pub struct Deoptimizer<V> {
    translation: Translation,
    /// The exit that `translation` is of. The end of a hot loop is taken again and again. Holding
    /// the code keeps its address from being reused.
    decoded: Option<(Code, ExitId)>,
    rebuilder: Rebuilder<V>,
}

impl<V> Default for Deoptimizer<V> {
    fn default() -> Self {
        Self {
            translation: Translation::default(),
            decoded: None,
            rebuilder: Rebuilder::default(),
        }
    }
}

impl<V: Copy> Deoptimizer<V> {
    /// Rebuilds the frames of `exit` in `heap`, and counts it in the statistics of `runtime`.
    ///
    /// # Errors
    /// If an allocation fails. It can be tried again once there is room.
    ///
    /// # Panics
    /// If the code's own table is damaged.
    pub fn rebuild<P, H: Heap<Value = V>>(
        &mut self,
        runtime: &Runtime<P>,
        exit: &TakenExit,
        heap: &mut H,
    ) -> Result<Rebuilt<'_, V>, H::Error> {
        let (code, id) = (exit.code(), exit.id());
        let rebuilt = match self.decode(exit) {
            Ok(()) => self.rebuilder.rebuild(&self.translation, exit, heap),
            Err(error) => Err(error.into()),
        };
        let rebuilt = rebuilt.map_err(|error| match error {
            RebuildError::Heap(error) => error,
            RebuildError::Decode(error) => panic!("exit {} of code {}: {error}", id.0, code.id()),
        })?;
        exit.release();
        tracing::debug!(
            code = code.id(),
            exit = id.0,
            reason = self.translation.reason(),
            frames = rebuilt.frames().len(),
            objects = rebuilt.object_count(),
            "deopt"
        );
        let mut statistics = runtime.0.statistics.borrow_mut();
        statistics.deopts += 1;
        statistics.rematerialized_objects += rebuilt.object_count() as u64;
        Ok(rebuilt)
    }

    fn decode(&mut self, exit: &TakenExit) -> Result<(), DecodeError> {
        let (code, id) = (exit.code(), exit.id());
        let last = self.decoded.take();
        if exit.is_opened() {
            self.translation = exit.translation();
            return Ok(());
        }
        if last.is_none_or(|(old, old_id)| (old.address(), old_id) != (code.address(), id)) {
            code.table().decode_into(id, &mut self.translation)?;
        }
        self.decoded = Some((code.clone(), id));
        Ok(())
    }
}

impl<P> Runtime<P> {
    /// Counts `exit` against its code, unless it was forced or [requested](TakenExit::is_requested).
    ///
    /// Returns the code if this has retired it, which the client must then stop calling.
    #[must_use = "the client must stop calling the code"]
    pub fn count_exit(&self, exit: &TakenExit, kind: ExitKind) -> Option<Installed<P>> {
        if exit.is_forced() || exit.is_requested() {
            return None;
        }
        let installed = self.installed(exit.code())?;
        let record = &installed.0;
        *record
            .exit_counts
            .borrow_mut()
            .entry(exit.id())
            .or_default() += 1;
        if kind == ExitKind::Expected {
            return None;
        }
        let left = record.failures_left.get()?.saturating_sub(1);
        record.failures_left.set(Some(left));
        (left == 0 && self.retire(&installed)).then_some(installed)
    }
}
