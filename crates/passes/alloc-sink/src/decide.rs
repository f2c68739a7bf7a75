//! Sweeping until the loops are stable and every removal is worth making.
//!
//! A removed object is materialized at most once each time that its allocation would have run, so
//! no path allocates more than before. What can be lost is code size: an object that escapes on
//! nearly every path gains nothing from a copy of its allocation on each, and so it is kept.

use crate::{
    analysis::Analysis,
    exits::Exits,
    model::{Cause, Ir, Obj, Set, related},
    obstacle::{Obstacles, note_rare_escapes, obstacles},
    reason::Reason,
    sweep::Sweeper,
};
use alloc::{vec, vec::Vec};
use index_vec::{IndexVec, index_vec};
use scuttle_dominance::Frequencies;
use scuttle_traits::{Fuel, InstId, OverBudget};

const MAX_SWEEPS: usize = 32;
/// Keeping an object can make those in it worthless in turn. This bounds the chain.
const MAX_WEIGHINGS: usize = 6;
/// The share of its allocations that an object must save, and the share for each further copy of
/// its allocation, and the most that is asked.
const MIN_SAVING: f64 = 0.01;
const SAVING_PER_COPY: f64 = 0.05;
const MAX_SAVING: f64 = 0.5;
/// The objects that large exits may describe in all, for each instruction of the function.
const DESCRIPTIONS_PER_INST: usize = 4;

/// The costs of a *family*: objects that merges have joined, which are removed or kept together.
#[derive(Clone, Copy, Default)]
struct Account {
    allocations: usize,
    allocated: f64,
    materializations: usize,
    materialized: f64,
}

impl Account {
    fn gains(&self) -> bool {
        let copies = self.materializations.saturating_sub(self.allocations);
        let asked = (MIN_SAVING + SAVING_PER_COPY * copies as f64).min(MAX_SAVING);
        self.materialized <= self.allocated * (1.0 - asked)
    }
}

pub(crate) struct Decision<'d, 'a, I: Ir> {
    analysis: &'d mut Analysis<'a, I>,
    barred: Set<InstId>,
    frequencies: Option<Frequencies>,
    has_marked_built: bool,
    pub obstacles: Obstacles,
}

impl<'d, 'a, I: Ir> Decision<'d, 'a, I> {
    pub fn new(analysis: &'d mut Analysis<'a, I>, allocations: &[InstId]) -> Self {
        let barred: Set<InstId> = analysis.ir.allocation_barred().collect();
        for &inst in allocations {
            let object = analysis.add_object(inst, false);
            analysis.by_allocation.insert(inst, object);
            let cause = barred
                .contains(&inst)
                .then_some(Cause::plain(Reason::Barred));
            analysis.objects[object].kept = cause;
        }
        Self {
            analysis,
            barred,
            frequencies: None,
            has_marked_built: false,
            obstacles: Obstacles::default(),
        }
    }

    /// Whether the analysis ends with edits worth making.
    pub fn run(&mut self, fuel: &mut Fuel, size: usize) -> Result<bool, OverBudget> {
        let (mut weighings, mut has_fuel, mut describes) = (0, false, false);
        let mut sweeper = Sweeper::new(self.analysis.ir);
        for _ in 0..MAX_SWEEPS {
            let states = self.analysis.ir.state_bound();
            let allowance = DESCRIPTIONS_PER_INST * size;
            let exits = describes.then(|| Exits::new(states, allowance));
            sweeper.sweep(self.analysis, exits)?;
            let is_stable = !self.analysis.findings.is_unstable;
            self.analysis.lessons.retries += u32::from(!is_stable);
            if is_stable && self.builds_unbuildable() {
                describes = false;
                continue;
            }
            if weighings == 0 {
                self.note_obstacles();
            }
            if is_stable {
                self.veto_barred();
                if weighings < MAX_WEIGHINGS && !describes {
                    weighings += 1;
                    self.veto_worthless();
                }
                if !has_fuel && self.analysis.findings.vetoed.is_empty() {
                    has_fuel = true;
                    self.veto_unfuelled(fuel);
                }
            }
            let is_settled = !self.keep_vetoed() && is_stable;
            if (self.analysis.objects.iter()).all(|it| it.is_merged || it.kept.is_some()) {
                return Ok(false);
            }
            if is_settled && (describes || states == 0) {
                return Ok(true);
            }
            describes = is_settled;
        }
        Err(OverBudget)
    }

    /// Whether the sweep would write a field to an object that may lack it. The next one will not.
    fn builds_unbuildable(&mut self) -> bool {
        if self.analysis.findings.unbuildable.is_empty() {
            return false;
        }
        let families = self.families();
        if !mark_built(self.analysis, &families) {
            return false;
        }
        // Allocating those objects builds the ones that they hold, which could take a sweep each.
        if core::mem::replace(&mut self.has_marked_built, true) {
            for object in &mut self.analysis.objects {
                object.is_built = true;
            }
        }
        true
    }

    fn note_obstacles(&mut self) {
        let analysis = &*self.analysis;
        if !analysis.findings.is_unstable {
            self.obstacles.merges.extend(obstacles(analysis, |_| true));
        } else if !analysis.findings.escaped.is_empty() {
            let frequencies = self
                .frequencies
                .get_or_insert_with(|| frequencies(analysis));
            note_rare_escapes(analysis, frequencies, &mut self.obstacles);
        }
    }

    fn veto_barred(&mut self) {
        let analysis = &mut *self.analysis;
        for made in analysis
            .edits
            .made
            .iter()
            .filter(|_| !self.barred.is_empty())
        {
            let inst = analysis.inst_at(made.position);
            if let Some(inst) = inst.filter(|inst| self.barred.contains(inst)) {
                let cause = Cause::at(Reason::Barred, inst);
                analysis.findings.vetoed.push((made.object, cause));
            }
        }
    }

    fn veto_unfuelled(&mut self, fuel: &mut Fuel) {
        let findings = &mut self.analysis.findings;
        let refused = findings.allocated.iter().filter(|_| !fuel.take());
        let cause = Cause::plain(Reason::OutOfFuel);
        findings
            .vetoed
            .extend(refused.map(|&(object, _)| (object, cause)));
    }

    /// For each object, one that stands for its family.
    fn families(&self) -> IndexVec<Obj, Obj> {
        let mut leaders: IndexVec<Obj, Obj> = self.analysis.objects.indices().collect();
        let find = |leaders: &mut IndexVec<Obj, Obj>, mut object: Obj| {
            while leaders[object] != object {
                leaders[object] = leaders[leaders[object]];
                object = leaders[object];
            }
            object
        };
        for &(merged, source) in &self.analysis.findings.sources {
            let (a, b) = (find(&mut leaders, merged), find(&mut leaders, source));
            leaders[a.max(b)] = a.min(b);
        }
        for object in self.analysis.objects.indices() {
            leaders[object] = leaders[leaders[object]];
        }
        leaders
    }

    fn accounts(&mut self, families: &IndexVec<Obj, Obj>) -> IndexVec<Obj, Account> {
        let analysis = &*self.analysis;
        let tree = analysis.tree;
        let frequencies = self
            .frequencies
            .get_or_insert_with(|| frequencies(analysis));
        let mut accounts = index_vec![Account::default(); families.len()];
        for &(object, block) in &analysis.findings.allocated {
            let account = &mut accounts[families[object]];
            account.allocations += 1;
            account.allocated += frequencies.block(block);
        }
        for made in &analysis.edits.made {
            let account = &mut accounts[families[made.object]];
            account.materializations += 1;
            account.materialized += made.position.frequency(tree, frequencies);
        }
        accounts
    }

    /// Vetoes each family that neither gains nor holds one that does.
    fn veto_worthless(&mut self) {
        if self.analysis.edits.made.is_empty() {
            return;
        }
        let families = self.families();
        let accounts = self.accounts(&families);
        let analysis = &mut *self.analysis;
        let mut holders: Vec<(Obj, Obj)> = (analysis.held.iter())
            .map(|&(holder, child)| (families[child], families[holder]))
            .collect();
        holders.sort_unstable();
        let gaining = (accounts.iter_enumerated())
            .filter_map(|(family, it)| (it.allocations > 0 && it.gains()).then_some(family));
        let promoted = analysis.findings.promoted.iter().map(|&it| families[it]);
        let mut work: Vec<Obj> = gaining.chain(promoted).collect();
        let mut is_worthy = index_vec![false; families.len()];
        while let Some(family) = work.pop() {
            if !core::mem::replace(&mut is_worthy[family], true) {
                work.extend(related(&holders, family));
            }
        }
        let worthless = analysis
            .edits
            .made
            .iter()
            .filter(|made| !is_worthy[families[made.object]]);
        (analysis.findings.vetoed).extend(worthless.map(|made| (made.object, made.cause)));
    }

    /// Keeps the allocations of every vetoed family, and returns whether there was one.
    fn keep_vetoed(&mut self) -> bool {
        if self.analysis.findings.vetoed.is_empty() {
            return false;
        }
        let families = self.families();
        let analysis = &mut *self.analysis;
        let mut causes = index_vec![None; families.len()];
        let mut own = causes.clone();
        for &(object, cause) in &analysis.findings.vetoed {
            causes[families[object]].get_or_insert(cause);
            own[object].get_or_insert(cause);
        }
        for &(object, _) in &analysis.findings.allocated {
            analysis.objects[object].kept = own[object].or(causes[families[object]]);
        }
        true
    }
}

/// A block that only deoptimizes counts as never run: no allocation is worth saving on it.
fn frequencies(analysis: &Analysis<'_, impl Ir>) -> Frequencies {
    Frequencies::new(analysis.tree, analysis.loops, |edge| {
        let target = analysis.tree.successors(edge.from)[edge.index as usize];
        let last = analysis
            .terminator(target)
            .filter(|_| analysis.tree.successors(target).is_empty());
        match last.and_then(|last| analysis.ir.exit_state(last)) {
            Some(_) => 0,
            None => analysis.ir.edge_weight(edge.from, edge.index as usize),
        }
    })
}

/// Drops the parameters that nothing reads, since some of them have lost their arguments.
pub(crate) fn drop_unused_params(analysis: &mut Analysis<'_, impl Ir>) {
    let Some(liveness) = &analysis.liveness else {
        return;
    };
    let joins = analysis
        .edits
        .joins
        .iter()
        .filter(|join| join.block != analysis.ir.entry());
    let params = joins.flat_map(|join| analysis.ir.params(join.block));
    (analysis.edits.dropped_params).extend(params.filter(|&param| !liveness.is_used(param)));
}

/// Marks the families that this sweep builds, and returns whether one has an unbuildable object.
fn mark_built(analysis: &mut Analysis<'_, impl Ir>, families: &IndexVec<Obj, Obj>) -> bool {
    let mut is_built = index_vec![false; families.len()];
    let made = analysis.edits.made.iter().map(|made| made.object);
    for object in made.chain(analysis.edits.described.iter().map(|pair| pair.0)) {
        is_built[families[object]] = true;
    }
    for (object, known) in analysis.objects.iter_mut_enumerated() {
        known.is_built |= is_built[families[object]];
    }
    let mut unbuildable = analysis.findings.unbuildable.iter();
    unbuildable.any(|&object| is_built[families[object]])
}
