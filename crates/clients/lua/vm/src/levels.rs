//! Finding the frames of a call stack and what they hold, whether interpreted or compiled.
//!
//! A level counts visible frames from the innermost, 0. A coroutine of `None` is the running one.
//! Reaching a level costs a short step for each frame above it, and nothing for those below.

use std::ops::ControlFlow;

use scuttle_lua_heap::Value;

use crate::thread::FrameKind;
use crate::{CompiledFrame, Coroutine, NativeStack, Prototype, Variable, Vm};

/// A visible frame. It can be used until Lua code runs.
#[derive(Clone)]
pub(crate) struct Level {
    /// For a Lua function, its prototype and the op that it is in.
    pub position: Option<(Prototype, usize)>,
    /// None unless the walk was for callers too.
    pub caller: Option<Caller>,
    pub coroutine: Option<Coroutine>,
    pub place: Place,
    /// Where the results go of the thread's frame that it is, or of its activation.
    pub origin: usize,
}

/// What has called a function.
#[derive(Clone, Copy)]
pub(crate) enum Caller {
    /// With its position.
    NextLevel(Option<(Prototype, usize)>),
    Collector,
    Hook,
}

#[derive(Clone)]
pub(crate) enum Place {
    /// Among the thread's frames.
    Interpreted(usize),
    /// With the interpreted frame whose loop it runs, if it does.
    Compiled(CompiledFrame, Option<usize>),
}

impl Vm {
    /// The frames from `level` on, with their callers.
    pub(crate) fn levels(&self, coroutine: Option<Coroutine>, level: usize) -> Vec<Level> {
        let mut levels = Vec::new();
        _ = self.walk(coroutine, level, true, |level| {
            levels.push(level);
            ControlFlow::Continue(())
        });
        levels
    }

    pub(crate) fn level(&self, coroutine: Option<Coroutine>, level: usize) -> Option<Level> {
        self.find_level(coroutine, level, false)
    }

    pub(crate) fn find_level(
        &self,
        coroutine: Option<Coroutine>,
        level: usize,
        with_caller: bool,
    ) -> Option<Level> {
        let mut found = None;
        _ = self.walk(coroutine, level, with_caller, |level| {
            found = Some(level);
            ControlFlow::Break(())
        });
        found
    }

    /// The [position](Level::position) of a level of the running coroutine. Each error asks for one.
    pub(crate) fn position_at(&self, mut level: usize) -> Option<(Prototype, usize)> {
        let (mut found, mut activation) = (None, 0);
        let mut visit = |position| {
            let Some(further) = level.checked_sub(1) else {
                found = position;
                return ControlFlow::Break(());
            };
            level = further;
            ControlFlow::Continue(())
        };
        _ = self
            .thread
            .frames
            .iter()
            .rev()
            .try_for_each(|frame| match frame.kind {
                FrameKind::Native | FrameKind::Pcall | FrameKind::Xpcall => visit(None),
                FrameKind::Lua => visit(Some(self.thread.position_of(frame))),
                FrameKind::Compiled => {
                    let compiler = self.compiler().expect("only a compiler makes markers");
                    activation += 1;
                    // SAFETY: the marker is an activation of the running coroutine.
                    unsafe { compiler.positions(activation - 1, &mut visit) }
                }
                FrameKind::Finalizer
                | FrameKind::Hook
                | FrameKind::Catch
                | FrameKind::InCompiledLoop => ControlFlow::Continue(()),
            });
        found
    }

    /// The compiler's record of a coroutine's stack; none for the running one.
    pub(crate) fn native_stack_of(&self, coroutine: Option<Coroutine>) -> Option<&NativeStack> {
        let other = coroutine.filter(|&it| it != self.running)?;
        Some(&self.thread_of(Some(other)).native_stack)
    }

    /// Visits the levels from the one that has `skipped` others above it.
    fn walk(
        &self,
        coroutine: Option<Coroutine>,
        mut skipped: usize,
        with_callers: bool,
        mut visit: impl FnMut(Level) -> ControlFlow<()>,
    ) -> ControlFlow<()> {
        let thread = self.inspected(coroutine);
        let mut activation = 0;
        // A level waits for the next, since the hidden frames in between say what called it.
        let mut waiting: Option<Level> = None;
        for (index, frame) in thread.frames.iter().enumerate().rev() {
            let level = |position, place| Level {
                position,
                caller: None,
                coroutine,
                place,
                origin: frame.origin(),
            };
            let mut found = |level: Level| {
                if !with_callers {
                    return visit(level);
                }
                let next = Caller::NextLevel(level.position);
                let Some(mut inner) = waiting.replace(level) else {
                    return ControlFlow::Continue(());
                };
                inner.caller.get_or_insert(next);
                visit(inner)
            };
            match frame.kind {
                FrameKind::Lua | FrameKind::Native | FrameKind::Pcall | FrameKind::Xpcall
                    if skipped != 0 =>
                {
                    skipped -= 1;
                }
                FrameKind::Native | FrameKind::Pcall | FrameKind::Xpcall => {
                    found(level(None, Place::Interpreted(index)))?;
                }
                FrameKind::Lua => {
                    let position = Some(thread.position_of(frame));
                    found(level(position, Place::Interpreted(index)))?;
                }
                FrameKind::Compiled => {
                    let compiler = self.compiler().expect("only a compiler makes markers");
                    let mut visit_frame = |it: CompiledFrame| {
                        let below = it.is_loop.then(|| index - 1);
                        found(level(it.position, Place::Compiled(it, below)))
                    };
                    let stack = self.inspected_stack(coroutine);
                    // SAFETY: the marker is an activation on that stack, and levels are not kept while
                    // Lua code runs.
                    unsafe {
                        compiler.frames(stack.as_ref(), activation, &mut skipped, &mut visit_frame)
                    }?;
                    activation += 1;
                }
                FrameKind::Finalizer | FrameKind::Hook => {
                    if let Some(called) = &mut waiting {
                        called.caller = Some(match frame.kind {
                            FrameKind::Hook => Caller::Hook,
                            _ => Caller::Collector,
                        });
                    }
                }
                FrameKind::Catch | FrameKind::InCompiledLoop => {}
            }
        }
        waiting.into_iter().try_for_each(visit)
    }

    pub(crate) fn is_tail_call(&self, level: &Level) -> bool {
        let thread = self.inspected(level.coroutine);
        match &level.place {
            &Place::Interpreted(index) | &Place::Compiled(_, Some(index)) => {
                thread.frames[index].is_tail_call
            }
            Place::Compiled(frame, None) => {
                frame.position.is_some() && frame.native.is_tail_call(frame.depth)
            }
        }
    }

    /// The level's function, unless only compiled code knows of it.
    pub(crate) fn existing_function(&self, level: &Level) -> Option<Value> {
        let thread = self.inspected(level.coroutine);
        match &level.place {
            &Place::Interpreted(index) | &Place::Compiled(_, Some(index)) => {
                Some(thread.function_of(&thread.frames[index]))
            }
            Place::Compiled(frame, None) => match frame.position {
                Some(_) => frame.native.existing_function(frame.depth),
                None => Some(self.pcall),
            },
        }
    }

    /// What a level holds in `variable`, if it has that. Only a Lua function has more than itself.
    pub(crate) fn variable(&mut self, level: &Level, variable: Variable) -> Option<Value> {
        if let Place::Compiled(frame, _) = &level.place {
            if frame.position.is_none() {
                return Some(self.pcall);
            }
            let value = frame.native.get(&mut self.heap, frame.depth, variable);
            self.thread_to_change(level.coroutine);
            if value.is_some() {
                return value;
            }
        }
        self.kept_slot(level, variable).copied()
    }

    /// Changes a variable that a Lua function has.
    pub(crate) fn set_variable(&mut self, level: &Level, variable: Variable, value: Value) {
        if let Place::Compiled(frame, _) = &level.place {
            frame
                .native
                .set(&mut self.heap, frame.depth, variable, value);
            if let Variable::Register(reg) = variable {
                self.set_handed_over(level, reg, value);
            }
        }
        self.note_change_of_last_frames(level.coroutine);
        if let Some(slot) = self.kept_slot(level, variable) {
            *slot = value;
        }
    }

    /// Where the level's thread keeps `variable`, if it does.
    fn kept_slot(&mut self, level: &Level, variable: Variable) -> Option<&mut Value> {
        let thread = self.inspected_to_change(level.coroutine);
        let frame = match level.place {
            Place::Interpreted(index) | Place::Compiled(_, Some(index)) => thread.frames[index],
            Place::Compiled(_, None) => return None,
        };
        thread.slots.get_mut(match variable {
            Variable::Function => frame.base() - 1,
            Variable::Register(reg) => frame.base() + reg.index(),
            Variable::Extra(index) => frame.vararg_positions().nth(index)?,
        })
    }
}
