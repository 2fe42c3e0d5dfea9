//! Turning constants into scalars, so that one compiled kernel serves any values of them.

use super::{ScalarInfo, Stencil};
use crate::Value;
use crate::ir::{Graph, Id, Node};

impl Stencil {
    /// This stencil with a scalar for each distinct constant, and the values of those scalars.
    /// They come after the scalars that it already has, and the arrays keep their order.
    #[doc(hidden)] // Serves the crates above, and may change with them.
    pub fn constants_as_scalars(&self) -> (Self, Vec<Value>) {
        let (mut graph, mut scalars, mut values) =
            (Graph::default(), self.scalars.clone(), Vec::new());
        let arrays = self.arrays.iter().map(|array| &array.name);
        let names: Vec<_> = arrays
            .chain(self.scalars.iter().map(|scalar| &scalar.name))
            .collect();
        let mut unused = (0..)
            .map(|n| format!("constant {n}"))
            .filter(|name| !names.contains(&name));

        let roots: Vec<Id> = self.stores.iter().map(|&(_, value)| value).collect();
        let roots = self.graph.copy_into(&mut graph, &roots, |node| match node {
            Node::Const(value) => {
                let name = unused.next().expect("there is no end of names");
                scalars.push(ScalarInfo {
                    name,
                    ty: value.ty(),
                });
                values.push(value);
                Node::Scalar(scalars.len() - 1)
            }
            node => node,
        });
        let stores = self.outputs().zip(roots).collect();
        (
            Self {
                scalars,
                graph,
                stores,
                ..self.clone()
            },
            values,
        )
    }
}
