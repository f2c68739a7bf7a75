//! The state of every object at one point: a persistent radix tree.
//!
//! A branch copies it in constant time, and a merge visits only the parts that differ, so objects
//! that are merely alive cost nothing. Recursion is as deep as the tree: at most eleven levels.

use crate::model::{Obj, State, Val, Virtual};
use alloc::{rc::Rc, vec::Vec};

const BITS: u32 = 3;
const WIDTH: usize = 1 << BITS;

type Link = Option<Rc<Node>>;

#[derive(Clone, Debug)]
enum Node {
    Branch([Link; WIDTH]),
    Leaf(State),
}

#[derive(Clone, Debug, Default)]
pub(crate) struct Heap {
    root: Link,
    height: u32,
}

fn digit(object: Obj, level: u32) -> usize {
    (object.index() >> (level * BITS)) % WIDTH
}

impl Heap {
    fn can_hold(&self, object: Obj) -> bool {
        u64::from(object.raw()) >> (self.height * BITS) == 0
    }

    /// Whether one is an unchanged copy of the other.
    #[inline]
    pub fn is_same(&self, other: &Self) -> bool {
        is_same(&self.root, &other.root)
    }

    fn grow(&mut self) {
        if let Some(root) = self.root.take() {
            let mut children = <[Link; WIDTH]>::default();
            children[0] = Some(root);
            self.root = Some(Rc::new(Node::Branch(children)));
        }
        self.height += 1;
    }

    pub fn get(&self, object: Obj) -> Option<&State> {
        let mut node = self.root.as_deref().filter(|_| self.can_hold(object))?;
        let mut level = self.height;
        loop {
            match node {
                Node::Leaf(state) => return Some(state),
                Node::Branch(children) => {
                    level -= 1;
                    node = children[digit(object, level)].as_deref()?;
                }
            }
        }
    }

    fn link(&mut self, object: Obj) -> &mut Link {
        while !self.can_hold(object) {
            self.grow();
        }
        let mut link = &mut self.root;
        for level in (0..self.height).rev() {
            let node = link.get_or_insert_with(|| Rc::new(Node::Branch(Default::default())));
            let Node::Branch(children) = Rc::make_mut(node) else {
                unreachable!("leaves are at the lowest level");
            };
            link = &mut children[digit(object, level)];
        }
        link
    }

    pub fn set(&mut self, object: Obj, state: State) {
        *self.link(object) = Some(Rc::new(Node::Leaf(state)));
    }

    /// The content of `object`, unless it has been allocated.
    pub fn content(&self, object: Obj) -> Option<&Virtual> {
        match self.get(object)? {
            State::Virtual(content) => Some(content),
            State::Real(_) => None,
        }
    }

    /// The content of `object`, which has not been allocated.
    pub fn content_mut(&mut self, object: Obj) -> &mut Virtual {
        let leaf = self.link(object).as_mut().map(Rc::make_mut);
        let Some(Node::Leaf(State::Virtual(content))) = leaf else {
            panic!("alloc-sink: {object:?} is not virtual");
        };
        content
    }

    /// `value` in a form that names an object only if that has not been allocated.
    pub fn resolve(&self, value: Val) -> Val {
        let Val::Object(object) = value else {
            return value;
        };
        match self.get(object) {
            Some(State::Virtual(_)) => value,
            Some(State::Real(real)) => *real,
            None => panic!("alloc-sink: {object:?} is used where it was found dead"),
        }
    }

    /// Resolves each field of `content`, and leaves out those that hold their defaults.
    pub fn resolve_fields(&self, content: &mut Virtual) {
        content.fields.retain(|(_, value)| {
            *value = self.resolve(*value);
            !matches!(value, Val::Default(_))
        });
    }

    /// Keeps the objects that have the same state in `other`. Those that have a different one
    /// there are added to `changed`; those that only one heap has cannot be live as themselves.
    pub fn intersect(&mut self, other: &Self, changed: &mut Vec<Obj>) {
        let mut other = other.clone();
        while self.height < other.height {
            self.grow();
        }
        while other.height < self.height {
            other.grow();
        }
        self.root = intersect(&self.root, &other.root, 0, changed);
    }
}

fn is_same(a: &Link, b: &Link) -> bool {
    a.as_ref().map(Rc::as_ptr) == b.as_ref().map(Rc::as_ptr)
}

fn intersect(a: &Link, b: &Link, prefix: usize, changed: &mut Vec<Obj>) -> Link {
    if is_same(a, b) {
        return a.clone();
    }
    match (a.as_deref()?, b.as_deref()?) {
        (Node::Leaf(left), Node::Leaf(right)) if left == right => a.clone(),
        (Node::Branch(left), Node::Branch(right)) => {
            let both: [Link; WIDTH] = core::array::from_fn(|at| {
                intersect(&left[at], &right[at], prefix * WIDTH + at, changed)
            });
            // Reusing a node lets the next comparison skip it.
            let equals = |side: &[Link; WIDTH]| side.iter().zip(&both).all(|(x, y)| is_same(x, y));
            if both.iter().all(Option::is_none) {
                None
            } else if equals(left) {
                a.clone()
            } else if equals(right) {
                b.clone()
            } else {
                Some(Rc::new(Node::Branch(both)))
            }
        }
        _ => {
            changed.push(Obj::new(prefix));
            None
        }
    }
}
