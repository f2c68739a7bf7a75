//! Graphs to test on.

use scuttle_traits::{BlockId, ControlFlow};

#[derive(Debug)]
pub struct Graph {
    pub entry: usize,
    pub edges: Vec<Vec<usize>>,
}

impl ControlFlow for Graph {
    fn block_bound(&self) -> usize {
        self.edges.len()
    }

    fn entry(&self) -> BlockId {
        BlockId::new(self.entry)
    }

    fn successors(&self, block: BlockId) -> impl Iterator<Item = BlockId> {
        self.edges[block.index()].iter().map(|&to| BlockId::new(to))
    }
}

impl Graph {
    pub fn new(edges: Vec<Vec<usize>>) -> Self {
        Self { entry: 0, edges }
    }

    /// Reads blocks separated by `;`, each a list of successors.
    pub fn parse(line: &str) -> Self {
        let block = |text: &str| {
            let successors = text.split_whitespace();
            successors.map(|to| to.parse().unwrap()).collect()
        };
        Self::new(line.split(';').map(block).collect())
    }

    pub fn blocks(&self) -> impl Iterator<Item = BlockId> + use<> {
        (0..self.edges.len()).map(BlockId::new)
    }

    /// Which blocks a path from `start` reaches through blocks that are `allowed`.
    pub fn reach(&self, start: BlockId, allowed: impl Fn(BlockId) -> bool) -> Vec<bool> {
        let mut seen = vec![false; self.edges.len()];
        let mut pending = vec![start];
        while let Some(block) = pending.pop() {
            if allowed(block) && !std::mem::replace(&mut seen[block.index()], true) {
                pending.extend(self.successors(block));
            }
        }
        seen
    }

    /// Two chains of `steps` blocks, with an edge from each block of one to its twin in the other.
    pub fn ladder(steps: usize, rung_first: bool) -> Self {
        let mut edges = vec![vec![1, 2]];
        for step in 0..steps {
            edges.push(vec![2 * step + 3, 2 * step + 2]);
            edges.push(vec![2 * step + 4]);
        }
        edges.extend([vec![], vec![]]);
        if rung_first {
            edges.iter_mut().for_each(|block| block.reverse());
        }
        Self::new(edges)
    }

    /// `depth` loops in each other: first the headers, then the latches from the inside out.
    pub fn nest(depth: usize) -> Self {
        let headers = (0..depth).map(|level| vec![level + 1]);
        let latches = (0..depth).map(|out| vec![depth - 1 - out, depth + out + 1]);
        Self::new(headers.chain(latches).chain([vec![]]).collect())
    }
}

/// Small graphs of every density, with any entry, self-loops, duplicate edges and dead blocks.
pub fn generated() -> impl Iterator<Item = Graph> {
    (0..1500).map(|seed| {
        let mut random = fastrand::Rng::with_seed(seed);
        let count = random.usize(1..28);
        let (degree, wild) = (random.usize(1..4), random.u8(..));
        let mut block = |from: usize| {
            let edges = 0..random.usize(0..=degree) + usize::from(random.u8(..) > 30);
            let mut target = || match random.u8(..) < wild {
                true => random.usize(..count),
                false => (from + random.usize(1..4)).min(count - 1),
            };
            edges.map(|_| target()).collect()
        };
        let edges = (0..count).map(&mut block).collect();
        let entry = if seed % 4 == 0 { count / 3 } else { 0 };
        Graph { entry, edges }
    })
}

/// The lines of a file of real graphs.
pub fn lines(name: &str) -> Vec<String> {
    let path = format!(
        "{}/../../../tests/graphs/{name}",
        env!("CARGO_MANIFEST_DIR")
    );
    let text = std::fs::read_to_string(path).unwrap();
    let lines = text.lines().filter(|line| !line.starts_with('#'));
    lines.map(str::to_owned).collect()
}
