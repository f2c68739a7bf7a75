//! Choosing calls, in rounds.

use crate::{
    CallSite, Callees, Candidate, Error, Feedback, Miss, Options, Test,
    dispatch::{Arm, Otherwise, Replacement, dispatch, stitch},
    policy::{Grounds, Prospect, Refusal},
    splice::obstacle,
};
use rustc_hash::FxHashMap;
use scuttle_dominance::{DominatorTree, Frequencies, LoopForest};
use scuttle_ir::{
    Block, Const, Fate, Function, Inst, Op, Origin, PassContext, Type, ValueDef, pass::Remark,
    verify,
};
use std::{cell::OnceCell, cmp::Reverse, collections::BinaryHeap, fmt::Display};

/// Which calls a round may inline.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Scope {
    /// Those whose callee is proven, that have had one target, or that no proof can help.
    Certain,
    /// Also the others that were there before the round, since they have had their chance.
    Waiting,
    /// All of them.
    All,
}

/// What a round did.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Round {
    /// It inlined something.
    pub changed: bool,
    /// Some call is waiting for other passes to prove its callee.
    pub waiting: bool,
}

/// The state of inlining into one function, kept from round to round.
///
/// The [crate's page](crate) has an example.
#[derive(Debug)]
pub struct Inliner {
    options: Options,
    spent: usize,
    sites: FxHashMap<Inst, Site>,
}

#[derive(Clone, Copy, Debug)]
struct Site {
    /// Where the call was written. An inlined tail call has its waiting frame's origin instead.
    origin: Origin,
    /// It was written as a tail call.
    tail: bool,
    frequency: f64,
    status: Status,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Status {
    Open,
    /// Feedback has been tried, but a proof would reopen the question.
    WantsProof(Refusal),
    Refused(Refusal),
    /// It is the call that a dispatch makes when no inlined target matches.
    Fallback,
}

/// What is known about a call's targets.
struct Targets {
    feedback: Feedback,
    proven: bool,
}

impl Inliner {
    /// An inliner that has inlined nothing.
    pub fn new(options: Options) -> Self {
        Self {
            options,
            spent: 0,
            sites: FxHashMap::default(),
        }
    }

    /// Inlines the calls in `scope`, and those in the bodies that this brings in, best first.
    ///
    /// # Errors
    /// If the client gives an invalid body. The function must then be discarded.
    ///
    /// # Panics
    /// It may if `function` is not [valid](verify()), or is not the one of the earlier rounds.
    pub fn round(
        &mut self,
        function: &mut Function,
        callees: &mut dyn Callees,
        context: &mut PassContext,
        scope: Scope,
    ) -> Result<Round, Error> {
        let mut work = Work {
            first_new: function.inst_count(),
            inliner: self,
            function,
            callees,
            context,
            scope,
            queue: BinaryHeap::new(),
            replacements: FxHashMap::default(),
            waiting: false,
        };
        work.find_calls();
        while let Some((_, Reverse(inst))) = work.queue.pop() {
            work.consider(inst)?;
        }
        let changed = !work.replacements.is_empty();
        if changed {
            stitch(work.function, &work.replacements);
        }
        let waiting = work.waiting;
        Ok(Round { changed, waiting })
    }

    /// Ends inlining, with a remark for each call that stays.
    pub fn finish(self, function: &Function, context: &mut PassContext) {
        if context.remarks.is_none() {
            return;
        }
        for (_, inst) in calls(function) {
            let refusal = match self.sites.get(&inst).map(|site| site.status) {
                Some(Status::Fallback) => continue,
                Some(Status::WantsProof(refusal) | Status::Refused(refusal)) => refusal,
                Some(Status::Open) | None => Refusal::UnknownCallee,
            };
            remark(context, function, inst, Fate::Kept, refusal);
        }
    }
}

fn remark(context: &mut PassContext, of: &Function, inst: Inst, fate: Fate, why: impl Display) {
    context.remark("inline", of, &Remark::new(inst.into(), fate, why));
}

/// Every reachable call, with its block.
fn calls(function: &Function) -> Vec<(Block, Inst)> {
    let blocks = function.reverse_postorder().into_iter();
    blocks
        .flat_map(|block| function[block].insts.iter().map(move |&inst| (block, inst)))
        .filter(|&(_, inst)| CallSite::new(function, inst).is_some())
        .collect()
}

fn frequencies(function: &Function) -> Frequencies {
    let tree = DominatorTree::new(function);
    function.frequencies(&tree, &LoopForest::new(&tree))
}

fn call_site(function: &Function, inst: Inst) -> CallSite<'_> {
    CallSite::new(function, inst).expect("only calls are queued")
}

struct Work<'a> {
    inliner: &'a mut Inliner,
    function: &'a mut Function,
    callees: &'a mut dyn Callees,
    context: &'a mut PassContext,
    scope: Scope,
    /// The number of the first instruction that this round made.
    first_new: usize,
    /// By the bits of the priority, which order as it does; then oldest first.
    queue: BinaryHeap<(u64, Reverse<Inst>)>,
    replacements: FxHashMap<Inst, Replacement>,
    waiting: bool,
}

impl Work<'_> {
    fn find_calls(&mut self) {
        let estimates = OnceCell::new();
        for (block, inst) in calls(self.function) {
            if !self.inliner.sites.contains_key(&inst) {
                let call = call_site(self.function, inst);
                let frequency = self.callees.frequency(call).unwrap_or_else(|| {
                    let estimates = estimates.get_or_init(|| frequencies(self.function));
                    estimates.block(block.into())
                });
                let site = Site {
                    origin: self.function[inst].origin,
                    tail: call.is_tail(),
                    frequency,
                    status: Status::Open,
                };
                self.inliner.sites.insert(inst, site);
            }
            self.enqueue(inst);
        }
    }

    fn enqueue(&mut self, inst: Inst) {
        let Some(targets) = self.targets(inst) else {
            return;
        };
        let candidates = targets.feedback.candidates.iter();
        let sizes = candidates.filter_map(|candidate| self.callees.size(candidate.target));
        let size = sizes.min().unwrap_or(usize::MAX);
        let site = self.inliner.sites[&inst];
        let priority = site.prospect(self.function, inst, 1.0).priority(size);
        self.queue
            .push((priority.max(0.0).to_bits(), Reverse(inst)));
    }

    /// The targets of a call that is to be decided in this round.
    fn targets(&mut self, inst: Inst) -> Option<Targets> {
        let status = self.inliner.sites[&inst].status;
        if matches!(status, Status::Refused(_) | Status::Fallback) {
            return None;
        }
        for index in 0..self.function[inst].args.len() {
            self.function[inst].args[index] =
                self.function.resolve(self.function[inst].args[index]);
        }
        let function = &*self.function;
        let (proof, provable) = match function.def(function[inst].args[0]) {
            ValueDef::Const(Const::Heap(callee)) => (Some(Test::Constant(callee)), true),
            ValueDef::Result(producer) => match function[producer].op {
                Op::Alloc(allocation) => (Some(Test::Shape(allocation.shape)), true),
                op => (None, !matches!(op, Op::Call(_) | Op::Client(..))),
            },
            ValueDef::Param(block) => (None, block != function.entry()),
            ValueDef::Const(_) | ValueDef::Alias(_) => (None, false),
        };
        if let Some(test) = proof {
            let candidate = self.callees.target_of(test).map(|target| Candidate {
                target,
                test,
                weight: 1,
            });
            let feedback = Feedback::new(candidate.as_slice(), Miss::Call(0));
            return Some(Targets {
                feedback,
                proven: true,
            });
        }
        if status != Status::Open {
            return None;
        }
        let feedback = self.callees.feedback(call_site(function, inst));
        let is_monomorphic =
            feedback.candidates.len() == 1 && matches!(feedback.miss, Miss::Exit(_));
        let may_wait = match self.scope {
            Scope::Certain => true,
            Scope::Waiting => inst.index() >= self.first_new,
            Scope::All => false,
        };
        if provable && may_wait && !is_monomorphic {
            self.waiting = true;
            return None;
        }
        Some(Targets {
            feedback,
            proven: false,
        })
    }

    fn consider(&mut self, inst: Inst) -> Result<(), Error> {
        // An earlier choice may have proven the callee since the call was queued.
        let Some(Targets { feedback, proven }) = self.targets(inst) else {
            return Ok(());
        };
        let Feedback {
            mut candidates,
            mut miss,
        } = feedback;
        candidates.sort_by_key(|candidate| Reverse(candidate.weight));
        let missed = match miss {
            Miss::Exit(_) => 0,
            Miss::Call(weight) => weight,
        };
        let weights = candidates.iter().map(|it| f64::from(it.weight.max(1)));
        let total = weights.sum::<f64>() + f64::from(missed);
        let grounds = match (proven, candidates.len(), miss) {
            (true, ..) => Grounds::Proven,
            (false, 1, Miss::Exit(_)) => Grounds::Monomorphic,
            _ => Grounds::Polymorphic,
        };

        let mut refusal = if proven {
            Refusal::NoBody
        } else {
            Refusal::UnknownCallee
        };
        let mut arms = Vec::new();
        for candidate in candidates {
            let share = f64::from(candidate.weight.max(1)) / total;
            if arms.len() < self.inliner.options.max_targets {
                match self.body(inst, candidate, share, grounds)? {
                    Ok(body) => {
                        arms.push(Arm {
                            candidate,
                            share,
                            body,
                        });
                        continue;
                    }
                    Err(why) => refusal = why,
                }
            }
            miss = Miss::Call(match miss {
                Miss::Exit(_) => candidate.weight,
                Miss::Call(weight) => weight.saturating_add(candidate.weight),
            });
        }

        if arms.is_empty() {
            let site = self.inliner.sites.get_mut(&inst).expect("it was queued");
            site.status = if proven {
                Status::Refused(refusal)
            } else {
                Status::WantsProof(refusal)
            };
        } else {
            let why = grounds.describe(arms.len());
            remark(self.context, self.function, inst, Fate::Removed, why);
            self.replace(inst, &arms, (!proven).then_some(miss));
        }
        Ok(())
    }

    /// The body of a target that the call reaches with the chance `share`, if it is to be inlined.
    fn body(
        &mut self,
        inst: Inst,
        Candidate { target, test, .. }: Candidate,
        share: f64,
        grounds: Grounds,
    ) -> Result<Result<Function, Refusal>, Error> {
        let Inliner { options, spent, .. } = &*self.inliner;
        let call = self.inliner.sites[&inst].prospect(self.function, inst, share);
        let site = call_site(self.function, inst);
        let admitted = (self.callees.size(target).ok_or(Refusal::NoBody))
            .and_then(|size| options.admit(&call, target.function, size, *spent));
        let body = admitted.and_then(|()| {
            let body = self.callees.body(target, site, test.constant());
            body.ok_or(Refusal::NoBody)
        });
        let Ok(body) = body else { return Ok(body) };

        if self.inliner.options.verification {
            verify(&body).map_err(|error| Error::InvalidBody {
                name: body.name.clone(),
                error: Box::new(error),
            })?;
        }
        let params: Vec<Type> = body.params().iter().map(|&it| body.ty(it)).collect();
        if params != site.param_types()
            || body.results != site.result_types()
            || body.default_tagged != self.function.default_tagged
        {
            return Err(Error::BodySignature { name: body.name });
        }
        if let Some(refusal) = obstacle(&body, site) {
            return Ok(Err(refusal));
        }
        if !self.context.fire(grounds.rewrite()) {
            return Ok(Err(Refusal::OutOfFuel));
        }
        self.inliner.spent += body.inst_count();
        Ok(Ok(body))
    }

    /// Builds the code that replaces a call, and queues the calls in it. With no `miss`, the callee
    /// is proven.
    fn replace(&mut self, inst: Inst, arms: &[Arm], miss: Option<Miss>) {
        let site = self.inliner.sites[&inst];
        let fits_a_frame = |ty: Type| ty == Type::Tagged || ty.is_boxable();
        let params = call_site(self.function, inst).param_types();
        let otherwise = match miss {
            None => Otherwise::Impossible,
            Some(Miss::Exit(why)) if params.into_iter().all(fits_a_frame) => Otherwise::Exit(why),
            Some(Miss::Exit(_)) => Otherwise::Call(0),
            Some(Miss::Call(weight)) => Otherwise::Call(weight),
        };
        let built = dispatch(self.function, inst, site.origin, site.tail, arms, otherwise);
        self.replacements.insert(inst, built.replacement);
        if let Some(fallback) = built.fallback {
            let status = Status::Fallback;
            self.inliner.sites.insert(fallback, Site { status, ..site });
        }
        for (arm, calls) in arms.iter().zip(built.calls) {
            let estimates = OnceCell::new();
            for copied in calls {
                let call = call_site(self.function, copied.inst);
                let local = self.callees.frequency(call).unwrap_or_else(|| {
                    let estimates = estimates.get_or_init(|| frequencies(&arm.body));
                    estimates.block(copied.body_block.into())
                });
                let new = Site {
                    origin: copied.origin,
                    tail: copied.tail,
                    frequency: site.frequency * arm.share * local,
                    status: Status::Open,
                };
                self.inliner.sites.insert(copied.inst, new);
                self.enqueue(copied.inst);
            }
        }
    }
}

impl Site {
    fn prospect<'f>(&self, function: &'f Function, inst: Inst, share: f64) -> Prospect<'f> {
        let operands = call_site(function, inst).operands();
        Prospect::new(function, self.origin, operands, self.frequency * share)
    }
}
