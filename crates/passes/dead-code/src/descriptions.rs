//! Descriptions of removed objects that an exit's frames do not reach.

use scuttle_ir::{Block, Exit, FrameState, Function, PassContext, Slot, VirtualId};
use std::rc::Rc;

/// Drops the unreached descriptions of every exit, and tells whether there were any.
pub(crate) fn drop_unreached(
    function: &mut Function,
    order: &[Block],
    context: &mut PassContext,
) -> bool {
    if function.virtual_count() == 0 {
        return false;
    }
    let mut search = Search {
        roots: vec![None; function.state_count()],
        positions: vec![0; function.virtual_count()],
        reached: Vec::new(),
        work: Vec::new(),
    };
    let mut changed = false;
    for &block in order {
        for index in 0..function[block].insts.len() {
            let inst = function[block].insts[index];
            let Some(exit) = function[inst]
                .exit
                .as_ref()
                .filter(|exit| !exit.objects.is_empty())
            else {
                continue;
            };
            search.mark(function, exit);
            if search.reached.contains(&false)
                && context.fire("dead-code.description")
                && let Some(exit) = &mut function[inst].exit
            {
                let mut reached = search.reached.iter();
                exit.objects.retain(|_| reached.next() == Some(&true));
                changed = true;
            }
        }
    }
    changed
}

fn object_in(slot: Slot) -> Option<VirtualId> {
    match slot {
        Slot::Virtual(id) => Some(id),
        _ => None,
    }
}

struct Search {
    /// For each state that has been read, the objects that it and its parents name.
    roots: Vec<Option<Rc<[VirtualId]>>>,
    /// Where the current exit describes each object.
    positions: Vec<u32>,
    /// For each description of the current exit, whether it is reached.
    reached: Vec<bool>,
    work: Vec<VirtualId>,
}

impl Search {
    fn mark(&mut self, function: &Function, exit: &Exit) {
        for (object, position) in exit.objects.iter().zip(0..) {
            self.positions[object.id.index()] = position;
        }
        self.reached.clear();
        self.reached.resize(exit.objects.len(), false);
        let roots = self.roots_of(function, exit.state);
        self.work.extend_from_slice(&roots);
        while let Some(id) = self.work.pop() {
            let position = self.positions[id.index()] as usize;
            if !std::mem::replace(&mut self.reached[position], true) {
                self.work.extend(
                    exit.objects[position]
                        .fields
                        .iter()
                        .filter_map(|&(_, slot)| object_in(slot)),
                );
            }
        }
    }

    fn roots_of(&mut self, function: &Function, innermost: FrameState) -> Rc<[VirtualId]> {
        let unread: Vec<_> = function
            .frames(innermost)
            .take_while(|state| self.roots[state.index()].is_none())
            .collect();
        let known = unread
            .last()
            .map_or(Some(innermost), |&outermost| function[outermost].parent);
        let mut roots = known
            .and_then(|state| self.roots[state.index()].clone())
            .unwrap_or_default();
        for state in unread.into_iter().rev() {
            let mut named: Vec<_> = function[state]
                .slots
                .iter()
                .filter_map(|&slot| object_in(slot))
                .collect();
            if !named.is_empty() {
                named.extend_from_slice(&roots);
                named.sort_unstable();
                named.dedup();
                roots = named.into();
            }
            self.roots[state.index()] = Some(roots.clone());
        }
        roots
    }
}
