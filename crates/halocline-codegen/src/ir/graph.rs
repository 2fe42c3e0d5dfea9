//! The interned node graph, and the walks that all passes share.

use std::collections::{HashMap, HashSet};
use std::hash::{Hash, Hasher};

use super::{Id, Node};
use crate::Type;

/// Nodes with their types. Equal nodes are one node, so shared subexpressions cost nothing.
#[derive(Clone, Debug, Default)]
pub(crate) struct Graph {
    nodes: Vec<(Node, Type)>,
    ids: HashMap<(Node, Type), Id>,
}

/// What [`Graph::shift`] made.
pub(crate) struct Shifted {
    pub roots: Vec<Id>,
    /// The farthest that they read along the axis.
    pub reach: i32,
    /// How many operations they take.
    pub operations: usize,
}

impl Hash for Graph {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.nodes.hash(state);
    }
}

impl Graph {
    pub(crate) fn len(&self) -> usize {
        self.nodes.len()
    }

    pub(crate) fn node(&self, id: Id) -> &Node {
        &self.nodes[id.index()].0
    }

    pub(crate) fn ty(&self, id: Id) -> Type {
        self.nodes[id.index()].1
    }

    /// All nodes, operands first.
    pub(crate) fn iter(&self) -> impl Iterator<Item = &(Node, Type)> {
        self.nodes.iter()
    }

    pub(crate) fn add(&mut self, node: Node, ty: Type) -> Id {
        *self.ids.entry((node, ty)).or_insert_with(|| {
            self.nodes.push((node, ty));
            Id(self.nodes.len() as u32 - 1)
        })
    }

    /// The nodes that `roots` need, each once, depth first and operands first. Evaluating in this
    /// order keeps few values alive.
    pub(crate) fn post_order(&self, roots: &[Id]) -> Vec<Id> {
        let mut order = Vec::new();
        let mut seen = HashSet::new();
        let mut stack: Vec<(Id, bool)> = roots.iter().rev().map(|&id| (id, false)).collect();
        while let Some((id, expanded)) = stack.pop() {
            if expanded {
                order.push(id);
            } else if seen.insert(id) {
                stack.push((id, true));
                stack.extend(self.node(id).operands().iter().rev().map(|&id| (id, false)));
            }
        }
        order
    }

    /// Copies what `roots` need into `target`, passing each leaf through `leaf`.
    pub(crate) fn copy_into(
        &self,
        target: &mut Self,
        roots: &[Id],
        leaf: impl FnMut(Node) -> Node,
    ) -> Vec<Id> {
        target.rebuild(self.listing(roots), roots, leaf)
    }

    /// `roots` as seen from the cell `by` further along `axis`.
    pub(crate) fn shift(&mut self, roots: &[Id], axis: usize, by: i32) -> Shifted {
        let listing = self.listing(roots);
        let nodes = listing.iter().map(|(_, node, _)| node);
        let operations = nodes.filter(|node| matches!(node, Node::Apply(..))).count();
        let mut reach = 0;
        let roots = self.rebuild(listing, roots, |mut node| {
            let distance = match &mut node {
                Node::Load { axes, offset, .. } if axes[axis] => &mut offset[axis],
                Node::Index { axis: own, offset } if *own == axis => offset,
                _ => return node,
            };
            *distance += by;
            reach = reach.max(distance.abs());
            node
        });
        Shifted {
            roots,
            reach,
            operations,
        }
    }

    fn listing(&self, roots: &[Id]) -> Vec<(Id, Node, Type)> {
        let entry = |id| (id, *self.node(id), self.ty(id));
        self.post_order(roots).into_iter().map(entry).collect()
    }

    fn rebuild(
        &mut self,
        listing: Vec<(Id, Node, Type)>,
        roots: &[Id],
        mut leaf: impl FnMut(Node) -> Node,
    ) -> Vec<Id> {
        let mut new: HashMap<Id, Id> = HashMap::with_capacity(listing.len());
        for (id, node, ty) in listing {
            let node = match node {
                Node::Apply(op, operands) => Node::Apply(op, operands.map(|id| new[&id])),
                node => leaf(node),
            };
            new.insert(id, self.add(node, ty));
        }
        roots.iter().map(|id| new[id]).collect()
    }
}
