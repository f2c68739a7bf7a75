//! What must be known of the whole function before the first load is looked at.

use crate::location::{Kind, access};
use rustc_hash::FxHashMap;
use scuttle_dominance::{DominatorTree, LoopForest};
use scuttle_ir::{Block, Function, Inst, InstData, Op, Region, Regions, Value};
use std::ops::Range;

/// A position in the dominator tree's preorder, counting the start of each block and each
/// instruction. Of two points that both dominate a third, the earlier dominates the later.
pub(crate) type Time = u32;

/// The memory of one key in one region, or a region's raw memory. No two classes overlap.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub(crate) struct Class(u32);

impl Class {
    pub fn index(self) -> usize {
        self.0 as usize
    }

    pub fn bucket(self) -> Bucket {
        (self.0 % Buckets::BITS) as Bucket
    }
}

/// A group of classes of memory that share one history. Classes beyond the 64th double up.
pub(crate) type Bucket = u8;

/// A set of buckets.
pub(crate) type Buckets = u64;

#[derive(Clone, Default)]
pub(crate) struct BlockTimes {
    /// Its start, and the time just after its terminator.
    pub own: Range<Time>,
    /// The first time beyond the blocks that it dominates.
    pub scope_end: Time,
    /// What may be written before a back edge returns to it.
    pub rewritten: Buckets,
    pub is_header: bool,
}

#[derive(Clone, Copy)]
struct Life {
    birth: Time,
    /// For an allocation, no other value is the same object before this time.
    escape: Option<Time>,
}

pub(crate) struct Survey {
    pub blocks: Vec<BlockTimes>,
    pub class_count: usize,
    pub access_count: usize,
    classes: Vec<Class>,
    in_region: [Buckets; Region::COUNT as usize],
    lives: Vec<Life>,
}

impl Survey {
    /// `None` if the function neither loads nor stores.
    pub fn new(function: &Function, tree: &DominatorTree) -> Option<Self> {
        let mut survey = Self {
            blocks: vec![BlockTimes::default(); function.block_count()],
            class_count: 0,
            access_count: 0,
            classes: vec![Class::default(); function.inst_count()],
            in_region: [0; _],
            lives: vec![
                Life {
                    birth: 0,
                    escape: None
                };
                function.value_count()
            ],
        };
        let mut classes = FxHashMap::default();
        let mut writes = vec![(0, Regions::NONE); function.block_count()];
        let mut headers = Vec::new();
        let mut time = 1;
        for &id in tree.preorder() {
            let (block, start) = (Block::from(id), time);
            if tree.is_header(id) {
                headers.push(start);
                survey.blocks[block.index()].is_header = true;
            }
            function[block]
                .params
                .iter()
                .for_each(|&param| survey.define(param, start));
            for &inst in &function[block].insts {
                time += 1;
                let (stored, regions) = survey.classify(inst, &function[inst], &mut classes);
                let written = &mut writes[block.index()];
                *written = (written.0 | stored, written.1.union(regions));
                survey.note_values(&function[inst], time, &headers);
            }
            for &arg in function[block].edges.iter().flat_map(|edge| &edge.args) {
                survey.escape(arg, time, &headers);
            }
            time += 1;
            survey.blocks[block.index()].own = start..time;
            time += 1;
        }
        survey.class_count = classes.len();
        if classes.is_empty() {
            return None;
        }
        for &id in tree.preorder() {
            let last = tree.subtree(id).last().unwrap_or(&id);
            survey.blocks[id.index()].scope_end = survey.blocks[last.index()].own.end + 1;
        }
        if !headers.is_empty() {
            survey.summarize_loops(tree, &writes);
        }
        Some(survey)
    }

    /// The bucket that `data` stores to, and the regions that it writes in unknown places.
    fn classify(
        &mut self,
        inst: Inst,
        data: &InstData,
        classes: &mut FxHashMap<(Region, Option<u32>), Class>,
    ) -> (Buckets, Regions) {
        let Some((kind, field, writes)) = access(data) else {
            return (0, data.op.effects().writes);
        };
        // Raw keys are offsets from any pointer, so they say nothing by themselves.
        let name = (field.region, (kind != Kind::Raw).then_some(field.key));
        let next = Class(classes.len() as u32);
        let class = *classes.entry(name).or_insert(next);
        self.classes[inst.index()] = class;
        let bucket = class.bucket();
        self.in_region[usize::from(field.region.index())] |= 1 << bucket;
        self.access_count += 1;
        (Buckets::from(writes) << bucket, Regions::NONE)
    }

    fn note_values(&mut self, data: &InstData, time: Time, headers: &[Time]) {
        let escaping = match data.op {
            Op::Load(_)
            | Op::Length
            | Op::ShapeOf { .. }
            | Op::SetShape(_)
            | Op::IsObject
            | Op::IsBox(_)
            | Op::Same => &[],
            Op::Store { .. } => &data.args[1..],
            _ => &data.args[..],
        };
        escaping
            .iter()
            .for_each(|&arg| self.escape(arg, time, headers));
        let escape = matches!(data.op, Op::Alloc(_)).then_some(Time::MAX);
        for result in &data.results {
            self.lives[result.index()] = Life {
                birth: time,
                escape,
            };
        }
    }

    fn escape(&mut self, value: Value, time: Time, headers: &[Time]) {
        let life = &mut self.lives[value.index()];
        if life.escape == Some(Time::MAX) {
            // A loop that starts after the allocation may carry the escape back to its header.
            let header = headers.get(headers.partition_point(|&header| header < life.birth));
            life.escape = Some(header.copied().unwrap_or(time));
        }
    }

    fn summarize_loops(&mut self, tree: &DominatorTree, writes: &[(Buckets, Regions)]) {
        let loops = LoopForest::new(tree);
        let mut written = vec![0; loops.len()];
        for &block in tree.preorder() {
            if let Some(id) = loops.innermost(block) {
                let (stored, regions) = writes[block.index()];
                written[id.index()] |= stored | self.buckets_in(regions);
            }
        }
        for id in loops.loops().rev() {
            if let Some(parent) = loops.parent(id) {
                written[parent.index()] |= written[id.index()];
            }
            // What is written on the way to a side entrance also comes round to the header.
            let rewritten = if loops.is_reducible(id) {
                written[id.index()]
            } else {
                Buckets::MAX
            };
            self.blocks[loops.header(id).index()].rewritten = rewritten;
        }
    }

    /// The class of a load or a store.
    pub fn class(&self, inst: Inst) -> Class {
        self.classes[inst.index()]
    }

    pub fn buckets_in(&self, regions: Regions) -> Buckets {
        regions.iter().fold(0, |buckets, region| {
            buckets | self.in_region[usize::from(region.index())]
        })
    }

    /// Notes a parameter of the block that starts at `birth`.
    pub fn define(&mut self, param: Value, birth: Time) {
        if param.index() >= self.lives.len() {
            self.lives.resize(
                param.index() + 1,
                Life {
                    birth: 0,
                    escape: None,
                },
            );
        }
        self.lives[param.index()].birth = birth;
    }

    /// When `value` is defined. Constants come before everything.
    pub fn birth(&self, value: Value) -> Time {
        self.lives.get(value.index()).map_or(0, |life| life.birth)
    }

    pub fn is_allocation(&self, value: Value) -> bool {
        self.lives
            .get(value.index())
            .is_some_and(|life| life.escape.is_some())
    }

    /// Whether `object` is allocated here and nothing else can refer to it at `time`.
    pub fn is_private_at(&self, object: Value, time: Time) -> bool {
        self.lives
            .get(object.index())
            .and_then(|life| life.escape)
            .is_some_and(|escape| time < escape)
    }
}
