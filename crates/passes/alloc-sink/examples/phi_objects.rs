//! Takes an allocation out of a loop, in an IR that has phis and knows nothing of Scuttle.

use scuttle_alloc_sink::{Options, plan};
use scuttle_traits::{
    BlockId, ControlFlow, DataFlow, FrameStates, Fuel, InstId, Layout, ObjectOp, Objects,
    RemovableObjects, SinkAllocations, Space, ValueId, contracts,
};

type Name = &'static str;

#[derive(Clone, Copy, Debug, PartialEq)]
enum Op {
    Constant(i64),
    Phi,
    New(Name),
    Get(Name),
    Set(Name),
    Other(Name),
}

struct Block {
    /// Each phi, and its input from each predecessor. No two edges join the same two blocks.
    phis: Vec<(usize, Vec<(usize, usize)>)>,
    code: Vec<usize>,
    successors: Vec<usize>,
}

/// Each instruction is an operation and its operands, and is its own value. Constants are in no block.
struct Function {
    insts: Vec<(Op, Vec<usize>)>,
    blocks: Vec<Block>,
}

impl Function {
    fn add(&mut self, op: Op, operands: &[usize]) -> usize {
        self.insts.push((op, operands.to_vec()));
        self.insts.len() - 1
    }
}

// The adapter starts here.
impl ControlFlow for Function {
    fn block_bound(&self) -> usize {
        self.blocks.len()
    }

    fn entry(&self) -> BlockId {
        BlockId::new(0)
    }

    fn successors(&self, block: BlockId) -> impl Iterator<Item = BlockId> {
        let successors = &self.blocks[block.index()].successors;
        successors.iter().map(|&to| to.into())
    }
}

impl DataFlow for Function {
    fn inst_bound(&self) -> usize {
        self.insts.len()
    }

    fn value_bound(&self) -> usize {
        self.insts.len()
    }

    fn operands(&self, inst: InstId) -> impl Iterator<Item = ValueId> {
        self.insts[inst.index()].1.iter().map(|&of| of.into())
    }

    fn results(&self, inst: InstId) -> impl Iterator<Item = ValueId> {
        [inst.index().into()].into_iter()
    }
}

impl Layout for Function {
    fn insts(&self, block: BlockId) -> impl Iterator<Item = InstId> {
        self.blocks[block.index()].code.iter().map(|&at| at.into())
    }

    fn params(&self, block: BlockId) -> impl Iterator<Item = ValueId> {
        let phis = &self.blocks[block.index()].phis;
        phis.iter().map(|phi| phi.0.into())
    }

    fn edge_args(&self, block: BlockId, edge: usize) -> impl Iterator<Item = ValueId> {
        let phis = &self.blocks[self.blocks[block.index()].successors[edge]].phis;
        let inputs = phis.iter().flat_map(|phi| &phi.1);
        inputs.filter_map(move |&(from, value)| (block.index() == from).then_some(value.into()))
    }
}

impl FrameStates for Function {}

impl RemovableObjects for Function {
    fn has_field(&self, shape: Name, field: Name) -> bool {
        matches!((shape, field), ("Point", "x" | "y"))
    }
}

impl Objects for Function {
    type Shape = Name;
    type Field = Name;

    fn classify(&self, inst: InstId) -> ObjectOp<Name, Name> {
        let (op, operands) = &self.insts[inst.index()];
        match *op {
            Op::New(shape) => ObjectOp::Allocate {
                shape,
                length: None,
                space: Space::Young,
            },
            Op::Get(field) => ObjectOp::Load {
                object: operands[0].into(),
                field,
                index: None,
            },
            Op::Set(field) => ObjectOp::Store {
                object: operands[0].into(),
                field,
                index: None,
                value: operands[1].into(),
            },
            _ => ObjectOp::Other,
        }
    }
}

impl SinkAllocations for Function {
    fn make_integer(&mut self, _like: ValueId, value: i64) -> ValueId {
        self.add(Op::Constant(value), &[]).into()
    }

    fn make_default(&mut self, _field: Name) -> ValueId {
        self.add(Op::Constant(0), &[]).into()
    }

    fn make_allocation(&mut self, _: InstId, shape: Name, _: Option<u32>) -> (InstId, ValueId) {
        let made = self.add(Op::New(shape), &[]);
        (made.into(), made.into())
    }

    fn make_store(&mut self, made: InstId, field: Name, _: Option<u32>, value: ValueId) -> InstId {
        self.add(Op::Set(field), &[made.index(), value.index()])
            .into()
    }

    fn append_param(&mut self, block: BlockId, _field: Option<Name>) -> ValueId {
        let phi = self.add(Op::Phi, &[]);
        self.blocks[block.index()].phis.push((phi, vec![]));
        phi.into()
    }

    fn retain_params(&mut self, block: BlockId, mut keep: impl FnMut(ValueId) -> bool) {
        self.blocks[block.index()]
            .phis
            .retain(|phi| keep(phi.0.into()));
    }

    fn set_edge_args(&mut self, block: BlockId, edge: usize, args: &[ValueId]) {
        let target = self.blocks[block.index()].successors[edge];
        assert_eq!(self.blocks[target].phis.len(), args.len());
        for ((_, inputs), arg) in self.blocks[target].phis.iter_mut().zip(args) {
            inputs.retain(|input| block.index() != input.0);
            inputs.push((block.index(), arg.index()));
        }
    }

    fn split_edge(&mut self, block: BlockId, edge: usize) -> BlockId {
        let (between, jump) = (self.blocks.len(), self.add(Op::Other("jump"), &[]));
        let target = std::mem::replace(&mut self.blocks[block.index()].successors[edge], between);
        self.blocks.push(Block {
            phis: vec![],
            code: vec![jump],
            successors: vec![target],
        });
        let inputs = self.blocks[target].phis.iter_mut().flat_map(|p| &mut p.1);
        (inputs.filter(|input| block.index() == input.0)).for_each(|input| input.0 = between);
        between.into()
    }

    fn replace_operand(&mut self, inst: InstId, old: ValueId, new: ValueId) {
        let operands = self.insts[inst.index()].1.iter_mut();
        (operands.filter(|used| old.index() == **used)).for_each(|used| *used = new.index());
    }

    fn splice(&mut self, block: BlockId, inserted: &[(InstId, InstId)], removed: &[InstId]) {
        let (mut inserted, mut removed) = (inserted.iter().peekable(), removed.iter().peekable());
        let code = &mut self.blocks[block.index()].code;
        for inst in std::mem::take(code) {
            while let Some((_, new)) = inserted.next_if(|pair| pair.0.index() == inst) {
                code.push(new.index());
            }
            if removed.next_if(|&&gone| gone.index() == inst).is_none() {
                code.push(inst);
            }
        }
    }

    fn replace_values(&mut self, replacements: &[(ValueId, ValueId)]) {
        let mut meaning: Vec<_> = (0..self.insts.len()).collect();
        for (old, new) in replacements {
            meaning[old.index()] = new.index();
        }
        let phis = self.blocks.iter_mut().flat_map(|block| &mut block.phis);
        let inputs = phis.flat_map(|phi| &mut phi.1).map(|input| &mut input.1);
        let operands = self.insts.iter_mut().flat_map(|inst| &mut inst.1);
        (operands.chain(inputs)).for_each(|used| *used = meaning[*used]);
    }
}
// The adapter ends here.

/// ```text
/// point = Point(argument); left = argument
/// do { point = Point(next(point.x)); left = decrement(left) } while left
/// return point
/// ```
fn walk() -> Function {
    let block = |phis, code, successors| Block {
        phis,
        code,
        successors,
    };
    Function {
        insts: vec![
            (Op::Other("argument"), vec![]),
            (Op::New("Point"), vec![]),
            (Op::Set("x"), vec![1, 0]),
            (Op::Other("jump"), vec![]),
            (Op::Phi, vec![]),
            (Op::Get("x"), vec![4]),
            (Op::Other("next"), vec![5]),
            (Op::New("Point"), vec![]),
            (Op::Set("x"), vec![7, 6]),
            (Op::Other("branch"), vec![12]),
            (Op::Other("return"), vec![7]),
            (Op::Phi, vec![]),
            (Op::Other("decrement"), vec![11]),
        ],
        blocks: vec![
            block(vec![], vec![0, 1, 2, 3], vec![1]),
            block(
                vec![(4, vec![(0, 1), (1, 7)]), (11, vec![(0, 0), (1, 12)])],
                vec![5, 6, 7, 8, 12, 9],
                vec![1, 2],
            ),
            block(vec![], vec![10], vec![]),
        ],
    }
}

fn listing(function: &Function) -> String {
    let mut text = String::new();
    for (at, block) in function.blocks.iter().enumerate() {
        text += &format!("b{at} -> {:?}\n", block.successors);
        for (phi, inputs) in &block.phis {
            text += &format!("  {phi} = Phi {inputs:?}\n");
        }
        for &inst in &block.code {
            let (op, operands) = &function.insts[inst];
            text += &format!("  {inst} = {op:?} {operands:?}\n");
        }
    }
    text
}

fn main() -> Result<(), contracts::Violation> {
    let mut function = walk();
    contracts::check_allocation_sinking(&function)?;
    println!("{}", listing(&function));

    let plan = plan(&function, &Options::default(), &mut Fuel::unlimited());
    for remark in plan.remarks() {
        println!("{} {}: {}", remark.subject, remark.fate, remark.reason);
    }
    // Outside tests, this is `plan.apply(&mut function)`.
    contracts::check_allocation_sinking_edits(&mut function, |function| plan.apply(function))?;
    print!("\n{}", listing(&function));

    let allocations = function.blocks.iter().map(|block| {
        let is_new = |&&inst: &&usize| matches!(function.insts[inst].0, Op::New(_));
        block.code.iter().filter(is_new).count()
    });
    assert!(allocations.eq([0, 0, 1]));
    let [(_, left), (_, x)] = &function.blocks[1].phis[..] else {
        panic!("the loop carries two numbers");
    };
    assert_eq!(*left, [(0, 0), (1, 12)]);
    assert_eq!(*x, [(0, 0), (1, 6)]);
    Ok(())
}

#[test]
fn the_point_is_allocated_only_after_the_loop() {
    main().unwrap();
}
