//! Spreads oldness from the old allocations.

use crate::cycles::{Cycles, Group};
use crate::graph::{Graph, Source};
use crate::{edit::Plan, options::Options, reason::Reason};
use alloc::{vec, vec::Vec};
use index_vec::{IndexVec, index_vec};
use scuttle_traits::{Fate, Fuel, InstId, Remark, ValueId};

pub(crate) fn run(graph: &Graph, options: &Options, fuel: &mut Fuel) -> Plan {
    let mut spread = Spread {
        graph,
        fuel,
        facts: index_vec![Facts::default(); graph.sources.len()],
        unproven: IndexVec::new(),
        pending: Vec::new(),
        tenured: Vec::new(),
        plan: Plan::default(),
    };
    let cycles = Cycles::new(graph);
    spread.count_unproven(&cycles);
    graph.roots.iter().for_each(|&root| spread.mark_old(root));
    while let Some(value) = spread.pending.pop() {
        spread.follow_stores(value);
        if options.loaded_arrays {
            spread.follow_loads(value);
        }
        spread.follow_merges(value, &cycles);
    }
    spread.finish()
}

#[derive(Clone, Copy, Default)]
struct Facts {
    /// The value is old, or belongs to an old object.
    is_old: bool,
    /// It is known to be stored in an old object, or a remark says why not.
    is_decided: bool,
    /// It is an allocation that is stored in a merge of this group. If it is an input of the group
    /// too, as is the node that is appended to a list's tail, it is old once the others are.
    appended_to: Option<Group>,
}

struct Spread<'a> {
    graph: &'a Graph,
    fuel: &'a mut Fuel,
    facts: IndexVec<ValueId, Facts>,
    /// For each group of merges, how many of the inputs that it waits for are not known to be old.
    unproven: IndexVec<Group, u32>,
    /// The old values whose consequences have not been drawn.
    pending: Vec<ValueId>,
    tenured: Vec<ValueId>,
    plan: Plan,
}

impl Spread<'_> {
    fn count_unproven(&mut self, cycles: &Cycles) {
        let graph = self.graph;
        for group in cycles.groups() {
            let members = cycles.members(group);
            for store in members.iter().flat_map(|&merge| graph.stores.of(merge)) {
                if let Source::Young(_) = graph.sources[store.value] {
                    self.facts[store.value].appended_to.get_or_insert(group);
                }
            }
            let inputs = members.iter().flat_map(|&merge| graph.inputs.of(merge));
            let awaited = inputs.filter(|&&input| self.waits_for(group, input, cycles));
            self.unproven.push(awaited.count() as u32);
        }
    }

    fn waits_for(&self, group: Group, input: ValueId, cycles: &Cycles) -> bool {
        cycles.group(input) != Some(group) && self.facts[input].appended_to != Some(group)
    }

    fn mark_old(&mut self, value: ValueId) {
        if !core::mem::replace(&mut self.facts[value].is_old, true) {
            self.pending.push(value);
        }
    }

    fn follow_stores(&mut self, object: ValueId) {
        let reason = match self.graph.sources[object] {
            Source::Merge => Reason::StoredInOldMerge,
            Source::Load => Reason::StoredInOldArray,
            _ => Reason::StoredInOld,
        };
        let mut held = Vec::new();
        for store in self.graph.stores.of(object) {
            if store.is_element || reason != Reason::StoredInOldArray {
                self.hold(store.value, reason, store.inst, &mut held);
            }
            while let Some(input) = held.pop() {
                self.hold(input, Reason::MergedIntoStore, store.inst, &mut held);
            }
        }
    }

    /// Notes that `store` puts `value` in an old object, and lists the inputs that follow it there.
    fn hold(&mut self, value: ValueId, reason: Reason, store: InstId, held: &mut Vec<ValueId>) {
        if core::mem::replace(&mut self.facts[value].is_decided, true) {
            return;
        }
        match self.graph.sources[value] {
            Source::Young(inst) if self.fuel.take() => {
                self.remark(inst, Fate::Tenured, reason, store);
                self.plan.tenured.push(inst);
                self.tenured.push(value);
                self.mark_old(value);
            }
            Source::Young(inst) => self.remark(inst, Fate::Kept, Reason::OutOfFuel, store),
            Source::Fixed(inst) => self.remark(inst, Fate::Kept, Reason::Fixed, store),
            Source::Merge => {
                held.extend(self.graph.inputs.of(value));
                self.mark_old(value);
            }
            Source::Unknown | Source::Old | Source::Load => {}
        }
    }

    /// One load leads to the object's own parts. A second would lead to whatever it refers to.
    fn follow_loads(&mut self, object: ValueId) {
        if self.graph.sources[object] != Source::Load {
            let loads = self.graph.loads.of(object);
            loads.iter().for_each(|&part| self.mark_old(part));
        }
    }

    fn follow_merges(&mut self, input: ValueId, cycles: &Cycles) {
        let merges = self.graph.merges.of(input).iter();
        for group in merges.filter_map(|&merge| cycles.group(merge)) {
            if !self.waits_for(group, input, cycles) {
                continue;
            }
            self.unproven[group] -= 1;
            if self.unproven[group] == 0 {
                let members = cycles.members(group);
                members.iter().for_each(|&merge| self.mark_old(merge));
            }
        }
    }

    fn remark(&mut self, allocation: InstId, fate: Fate, reason: Reason, store: InstId) {
        let remark = Remark::new(allocation, fate, reason).with_cause(store);
        self.plan.remarks.push(remark);
    }

    fn finish(mut self) -> Plan {
        let graph = self.graph;
        let old = graph.roots.iter().chain(&self.tenured).copied().collect();
        for sometimes_old in graph.with_merges(old) {
            for store in graph.stores.of(sometimes_old) {
                let Source::Young(inst) = graph.sources[store.value] else {
                    continue;
                };
                if !core::mem::replace(&mut self.facts[store.value].is_decided, true) {
                    self.remark(inst, Fate::Kept, Reason::StoredInMixedMerge, store.inst);
                }
            }
        }
        let changed = graph.with_merges(self.tenured).into_iter();
        let stores = changed.flat_map(|object| graph.stores.of(object));
        self.plan.stores = stores.map(|store| store.inst).collect();
        self.plan.remarks.sort_by_key(|remark| remark.subject);
        self.plan
    }
}
