//! Searches the graph and fills in the tree's tables.

use super::DominatorTree;
use super::rows::{Edge, Frame, Node, Span};
use super::semi_nca::{self, Visit};
use scuttle_traits::{BlockId, ControlFlow};

impl DominatorTree {
    /// Copies the reachable part of `graph`, counts each block's incoming edges and finds the
    /// depth-first orders. This is all that is compiled anew for each kind of graph.
    pub(super) fn search(&mut self, graph: &impl ControlFlow) {
        self.nodes.clear();
        self.nodes.resize(graph.block_bound(), Node::UNREACHABLE);
        self.successors.clear();
        self.visits.clear();
        self.reverse_postorder.clear();
        self.scratch.stack.clear();
        self.successors.reserve(graph.block_bound());
        self.visits.reserve(graph.block_bound());
        self.reverse_postorder.reserve(graph.block_bound());
        self.scratch.stack.reserve(graph.block_bound().min(64));

        let mut top = self.enter(graph, graph.entry(), 0);
        loop {
            if top.next < top.end {
                let to = self.successors[top.next as usize];
                top.next += 1;
                let node = &mut self.nodes[to];
                node.incoming.len += 1;
                if node.visited == 0 {
                    self.scratch.stack.push(top);
                    top = self.enter(graph, to, top.visit);
                }
            } else {
                self.reverse_postorder.push(top.block);
                let Some(caller) = self.scratch.stack.pop() else {
                    break;
                };
                top = caller;
            }
        }
        self.reverse_postorder.reverse();
    }

    #[inline(always)]
    fn enter(&mut self, graph: &impl ControlFlow, block: BlockId, parent: u32) -> Frame {
        let start = self.successors.len() as u32;
        for to in graph.successors(block) {
            self.successors.push(to);
        }
        let end = u32::try_from(self.successors.len()).expect("fewer than 2^32 edges");
        let visit = self.visits.len() as u32;
        self.visits.push(Visit::new(block, parent));
        let node = &mut self.nodes[block];
        node.visited = visit + 1;
        node.subtree.len = 1;
        node.successors = Span {
            start,
            len: end - start,
        };
        Frame {
            block,
            visit,
            next: start,
            end,
        }
    }

    pub(super) fn finish(&mut self) {
        self.list_incoming();
        let nodes = &mut self.nodes.raw[..];
        let path = &mut self.scratch.path;
        semi_nca::find_semidominators(&mut self.visits, nodes, &self.incoming, path);
        semi_nca::find_dominators(&self.visits, nodes);
        self.number_subtrees();
    }

    /// Goes in postorder and fills each list from its end, which sorts it in reverse postorder.
    fn list_incoming(&mut self) {
        let nodes = &mut self.nodes.raw[..];
        let mut end = 0;
        for node in nodes.iter_mut() {
            end += node.incoming.len;
            node.incoming.start = end;
        }
        let filler = Edge {
            from: BlockId::new(0),
            index: 0,
        };
        self.incoming.resize(end as usize, filler);
        let incoming = &mut self.incoming[..];
        for (position, &from) in self.reverse_postorder.iter().enumerate().rev() {
            let node = &mut nodes[from.index()];
            node.reverse_postorder = position as u32;
            let successors = &self.successors[node.successors.range()];
            for (index, to) in successors.iter().enumerate().rev() {
                let start = &mut nodes[to.index()].incoming.start;
                *start -= 1;
                let index = index as u32;
                incoming[*start as usize] = Edge { from, index };
            }
        }
    }

    /// Lays the subtrees out in preorder, with siblings in reverse postorder.
    fn number_subtrees(&mut self) {
        let nodes = &mut self.nodes.raw[..];
        let (&entry, rest) = self.reverse_postorder.split_first().expect("an entry");
        // Until the second loop, `start` is the distance from the end of the parent's subtree,
        // plus one.
        for block in rest.iter().rev() {
            let Node {
                parent, subtree, ..
            } = nodes[block.index()];
            let size = &mut nodes[parent.index()].subtree.len;
            *size += subtree.len;
            nodes[block.index()].subtree.start = *size;
        }
        self.preorder.resize(rest.len() + 1, entry);
        self.preorder[0] = entry;
        nodes[entry.index()].subtree.start = 0;
        for &block in rest {
            let parent = nodes[nodes[block.index()].parent.index()].subtree;
            let start = &mut nodes[block.index()].subtree.start;
            *start = parent.start + parent.len + 1 - *start;
            self.preorder[*start as usize] = block;
        }
    }
}
