//! Finding what is needed.
//!
//! One scan from the last instruction to the first meets nearly every use before its definition.
//! The exceptions come round a back edge, and are followed to their definitions at once.

use cranelift_entity::SecondaryMap;
use rustc_hash::FxHashMap;
use scuttle_dominance::DominatorTree;
use scuttle_ir::{Block, Exit, FrameState, Function, Inst, InstData, Op, Slot, Value, ValueDef};

/// The instructions, values and frame states that are needed.
pub(crate) struct Marks {
    insts: SecondaryMap<Inst, bool>,
    values: SecondaryMap<Value, bool>,
    states: SecondaryMap<FrameState, bool>,
    /// How many reachable instructions are not needed.
    pub dead_insts: usize,
}

impl Marks {
    pub fn new(function: &Function, tree: &DominatorTree) -> Self {
        let mut marks = Self {
            insts: SecondaryMap::new(),
            values: SecondaryMap::new(),
            states: SecondaryMap::new(),
            dead_insts: 0,
        };
        marks.insts.resize(function.inst_count());
        marks.values.resize(function.value_count());
        marks.states.resize(function.state_count());
        let mut chase = Chase::default();
        chase.scanned.resize(function.block_count());
        let order = tree.reverse_postorder().iter().map(|&id| Block::from(id));
        for block in order.clone() {
            marks.dead_insts += function[block].insts.len();
        }
        for block in order.rev() {
            marks.scan(function, block);
            chase.scanned[block] = true;
            marks.pass_to_edges(function, tree, block, &mut chase.work, &chase.scanned);
            chase.finish(&mut marks, function, tree);
        }
        marks
    }

    pub fn has_inst(&self, inst: Inst) -> bool {
        self.insts[inst]
    }

    pub fn has_value(&self, value: Value) -> bool {
        self.values[value]
    }

    pub fn has_state(&self, state: FrameState) -> bool {
        self.states[state]
    }

    fn scan(&mut self, function: &Function, block: Block) {
        let mut needs_room = false;
        for &inst in function[block].insts.iter().rev() {
            let data = &function[inst];
            let is_root = match data.op {
                Op::Alloc(made) if made.folded => {
                    needs_room = true;
                    false
                }
                Op::Alloc(_) => std::mem::take(&mut needs_room),
                // It is pinned only so that it does not move across a collection.
                Op::AddressOf => false,
                op => !op.effects().is_removable(),
            };
            if is_root || data.results.iter().any(|&result| self.values[result]) {
                self.mark_inst(inst);
                self.mark_uses(function, data);
            }
        }
    }

    #[inline]
    fn mark_inst(&mut self, inst: Inst) {
        self.dead_insts -= usize::from(!std::mem::replace(&mut self.insts[inst], true));
    }

    #[inline]
    fn mark_uses(&mut self, function: &Function, data: &InstData) {
        for &arg in &data.args {
            self.values[arg] = true;
        }
        if let Some(exit) = &data.exit
            && !(exit.objects.is_empty() && self.states[exit.state])
        {
            self.mark_exit(function, exit);
        }
    }

    fn mark_exit(&mut self, function: &Function, exit: &Exit) {
        for value in exit.described().filter_map(Slot::value) {
            self.values[value] = true;
        }
        for state in function.frames(exit.state) {
            if std::mem::replace(&mut self.states[state], true) {
                break;
            }
            for slot in &function[state].slots {
                if let Slot::Value(value) = *slot {
                    self.values[value] = true;
                }
            }
        }
    }

    /// Marks the arguments of the needed parameters of `block`. Those of back edges go to `late`.
    fn pass_to_edges(
        &mut self,
        function: &Function,
        tree: &DominatorTree,
        block: Block,
        late: &mut Vec<Value>,
        scanned: &SecondaryMap<Block, bool>,
    ) {
        let params = &function[block].params;
        if params.is_empty() {
            return;
        }
        for &edge in tree.incoming(block.into()) {
            for (&param, &arg) in params.iter().zip(&function.edge(edge).args) {
                if !self.values[param] {
                    continue;
                }
                if scanned[Block::from(edge.from)] {
                    late.push(arg);
                } else {
                    self.values[arg] = true;
                }
            }
        }
    }
}

/// Follows values that turn out to be needed after the scan has passed their uses.
#[derive(Default)]
struct Chase {
    work: Vec<Value>,
    scanned: SecondaryMap<Block, bool>,
    /// The place of each parameter in its block, once one of that block has been met.
    places: FxHashMap<Value, usize>,
}

impl Chase {
    fn finish(&mut self, marks: &mut Marks, function: &Function, tree: &DominatorTree) {
        while let Some(value) = self.work.pop() {
            if std::mem::replace(&mut marks.values[value], true) {
                continue;
            }
            match function.def(value) {
                // One that has an exit is needed anyway, so the scan marks what that uses.
                ValueDef::Result(inst) if !marks.insts[inst] => {
                    marks.mark_inst(inst);
                    self.work.extend(&function[inst].args);
                }
                ValueDef::Param(block) => {
                    let place = self.place(function, block, value);
                    let edges = tree.incoming(block.into()).iter();
                    let args = edges.map(|&edge| function.edge(edge).args[place]);
                    self.work.extend(args);
                }
                ValueDef::Result(_) | ValueDef::Const(_) | ValueDef::Alias(_) => {}
            }
        }
    }

    fn place(&mut self, function: &Function, block: Block, param: Value) -> usize {
        if !self.places.contains_key(&param) {
            self.places
                .extend(function[block].params.iter().copied().zip(0..));
        }
        self.places[&param]
    }
}
