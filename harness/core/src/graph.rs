//! A small ONNX graph: its inputs and initializers, its nodes in order, and its outputs.

use crate::proto::Node;
use crate::tensor::Tensor;
use std::collections::{HashMap, HashSet};
use std::hash::{Hash, Hasher};

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Graph {
    pub tensors: Vec<Tensor<'static>>,
    pub nodes: Vec<Node>,
    pub outputs: Vec<String>,
}

/// A network's attributes are never NaN.
impl Eq for Graph {}

impl Hash for Graph {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.tensors.iter().for_each(|tensor| tensor.shape.hash(state));
        self.nodes.iter().for_each(|node| (&node.op_type, &node.input, node.attribute.len()).hash(state));
    }
}

/// `x`, `x1`, `x2` and so on.
fn numbered(letter: &str, nth: usize) -> String {
    if nth == 0 { letter.into() } else { format!("{letter}{nth}") }
}

pub fn output_name(nth: usize) -> String {
    numbered("y", nth)
}

impl Graph {
    /// The graph input or the initializer of this name.
    pub fn tensor(&self, name: &str) -> Option<&Tensor<'static>> {
        self.tensors.iter().find(|tensor| tensor.name == name)
    }

    pub fn writer(&self, name: &str) -> Option<&Node> {
        self.nodes.iter().find(|node| node.output.iter().any(|output| output == name))
    }

    pub fn readers<'a>(&'a self, name: &'a str) -> impl Iterator<Item = &'a Node> {
        self.nodes.iter().filter(move |node| node.input.iter().any(|input| input == name))
    }

    /// The tensors that depend on a graph input.
    pub fn activations(&self) -> HashSet<&str> {
        let mut all: HashSet<&str> = self.tensors.iter().filter(|one| one.fed).map(|one| &*one.name).collect();
        for node in &self.nodes {
            if node.input.iter().any(|name| all.contains(&**name)) {
                all.extend(node.output.iter().map(String::as_str));
            }
        }
        all
    }

    /// Makes whatever reads `old` read `new`.
    pub fn redirect(&mut self, old: &str, new: &str) {
        let names = self.nodes.iter_mut().flat_map(|node| &mut node.input).chain(&mut self.outputs);
        names.filter(|name| *name == old).for_each(|name| *name = new.into());
    }

    /// Without what no output depends on. Equal initializers become one, and everything gets its plain name: `x` for
    /// inputs, `c` for initializers, `y` for outputs and `t` for the rest.
    pub fn tidied(mut self) -> Self {
        let mut seen = HashSet::new();
        self.outputs.retain(|name| seen.insert(name.clone()));
        self.prune();
        let (tensors, mut names) = self.named_tensors();
        names.extend(self.outputs.iter().enumerate().map(|(nth, name)| (name.clone(), output_name(nth))));
        let mut count = 0;
        for (nth, node) in self.nodes.iter_mut().enumerate() {
            node.name = format!("node{nth}");
            for name in node.input.iter_mut().chain(&mut node.output).filter(|name| !name.is_empty()) {
                let next = || (count += 1, format!("t{count}")).1;
                *name = names.entry(name.clone()).or_insert_with(next).clone();
            }
        }
        Self { tensors, nodes: self.nodes, outputs: (0..self.outputs.len()).map(output_name).collect() }
    }

    fn prune(&mut self) {
        let mut needed: HashSet<String> = self.outputs.iter().cloned().collect();
        for mut node in std::mem::take(&mut self.nodes).into_iter().rev() {
            while node.output.pop_if(|name| !needed.contains(name)).is_some() {}
            while node.input.pop_if(|name| name.is_empty()).is_some() {}
            if !node.output.is_empty() {
                needed.extend(node.input.iter().filter(|name| !name.is_empty()).cloned());
                self.nodes.push(node);
            }
        }
        self.nodes.reverse();
        self.tensors.retain(|tensor| needed.contains(&*tensor.name));
    }

    /// The inputs in their order, then the initializers as they are first read, and the new name for each old one.
    fn named_tensors(&self) -> (Vec<Tensor<'static>>, HashMap<String, String>) {
        let (mut tensors, mut names) = (Vec::<Tensor>::new(), HashMap::new());
        let read = self.nodes.iter().flat_map(|node| &node.input).filter_map(|name| self.tensor(name));
        let inputs = self.tensors.iter().filter(|tensor| tensor.fed);
        let count = inputs.clone().count();
        for tensor in inputs.chain(read.filter(|tensor| !tensor.fed)) {
            let is_equal =
                |one: &Tensor| (&one.shape, one.dtype, &one.role) == (&tensor.shape, tensor.dtype, &tensor.role);
            let nth = tensors.iter().position(|one| !one.fed && is_equal(one)).unwrap_or(tensors.len());
            let name = if tensor.fed { numbered("x", nth) } else { format!("c{}", nth + 1 - count) };
            tensors.extend((nth == tensors.len()).then(|| Tensor { name: name.clone().into(), ..tensor.clone() }));
            names.insert(tensor.name.to_string(), name);
        }
        (tensors, names)
    }
}
