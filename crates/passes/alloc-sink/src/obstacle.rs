//! The merges that force allocations, for passes that can copy code.

use crate::{
    analysis::Analysis,
    edits::{Made, Position},
    model::{Interner, Ir, Map, Obj, Set},
    reason::Reason,
};
use alloc::{vec, vec::Vec};
use scuttle_dominance::{Edge, Frequencies};
use scuttle_traits::{BlockId, ValueId};

/// The most holders, and the most references, that one obstacle names.
const MAX_HOLDERS: usize = 16;
const MAX_REFERENCES: usize = 64;
/// An escape in a loop is rare if it happens at most this often for each entry to the loop.
const RARE: f64 = 0.25;

index_vec::define_index_type! {
    struct ClassId = u32;
}

/// An edge on which an object must be allocated because of what the other edges bring.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Obstacle {
    /// The block that the edge leaves. Its target may be a loop header.
    pub from: BlockId,
    /// Which of that block's edges it is.
    pub edge: usize,
    /// What the object meets.
    pub reason: Reason,
    /// Values that refer to the object or to removed objects that hold it: the first 64 or so.
    pub references: Vec<ValueId>,
    /// How many objects are allocated: it and the removed ones that it reaches.
    pub objects: usize,
    /// A number that the objects of a plan's obstacles share if they have one shape and length.
    pub class: u32,
}

/// What stands in the way of removing more.
#[derive(Debug, Default)]
pub(crate) struct Obstacles {
    pub merges: Vec<Obstacle>,
    pub escaped: Vec<(BlockId, usize)>,
}

/// The materializations on edges that `wanted` accepts.
pub(crate) fn obstacles(
    analysis: &Analysis<'_, impl Ir>,
    wanted: impl Fn(&Made) -> bool,
) -> Vec<Obstacle> {
    let mut classes = Interner::<ClassId, _>::new();
    let groups = analysis.edits.made.raw.chunk_by(|_, next| !next.is_root);
    let obstacles = groups.filter_map(|group| match &group[0] {
        root @ Made {
            position: Position::On(edge),
            content,
            ..
        } if wanted(root) => Some(Obstacle {
            from: edge.from,
            edge: edge.index as usize,
            reason: root.cause.reason,
            references: references_to(analysis, root.object),
            objects: group.len(),
            class: classes.id((content.shape, content.length)).raw(),
        }),
        _ => None,
    });
    obstacles.collect()
}

/// Notes the objects that seldom escape in a loop. Only this sweep shows them: the next will
/// allocate them before the loop. Their escapes need back edges of their own first.
pub(crate) fn note_rare_escapes(
    analysis: &Analysis<'_, impl Ir>,
    frequencies: &Frequencies,
    found: &mut Obstacles,
) {
    let is_echo = |made: &Made| made.cause.reason == Reason::EscapedOnOtherPath;
    let mut escapes = Map::<Obj, f64>::default();
    let mut rejoining = Set::default();
    for made in &analysis.edits.made {
        let (Position::Before(block, _) | Position::On(Edge { from: block, .. })) = made.position;
        match analysis.loops.innermost(block) {
            Some(id) if is_echo(made) => drop(rejoining.insert((made.object, id))),
            Some(_) => {
                *escapes.entry(made.object).or_default() +=
                    made.position.frequency(analysis.tree, frequencies)
            }
            None => {}
        }
    }
    let (mut entries, mut unseparated) = (Map::default(), Set::default());
    for &(object, edge) in &analysis.findings.escaped {
        let header = analysis.tree.successors(edge.from)[edge.index as usize];
        let id = analysis
            .loops
            .headed_by(header)
            .expect("back edges lead to headers");
        let entered = *entries.entry(id).or_insert_with(|| {
            let edges = analysis.loops.entry_edges(analysis.tree, id).iter();
            edges
                .map(|&edge| frequencies.edge(analysis.tree, edge))
                .sum::<f64>()
        });
        if escapes
            .get(&object)
            .is_none_or(|&escapes| escapes > RARE * entered)
        {
            continue;
        }
        if rejoining.contains(&(object, id)) {
            unseparated.insert(object);
        } else {
            found.escaped.push((edge.from, edge.index as usize));
        }
    }
    (found.merges).extend(obstacles(analysis, |made| {
        is_echo(made) && unseparated.contains(&made.object)
    }));
}

fn references_to(analysis: &Analysis<'_, impl Ir>, object: Obj) -> Vec<ValueId> {
    let (mut objects, mut next) = (vec![object], 0);
    while let Some(&child) = objects.get(next) {
        for holder in analysis.objects[child].holders.iter().take(MAX_HOLDERS) {
            if objects.len() < MAX_HOLDERS && !objects.contains(holder) {
                objects.push(*holder);
            }
        }
        next += 1;
    }
    let aliases = objects.iter().flat_map(|&it| &analysis.objects[it].aliases);
    aliases.copied().take(MAX_REFERENCES).collect()
}
