//! The Constant and Identity nodes that exporters write in place of initializers.

use super::{Graph, INT64, Model, Node, Tensor};
use crate::DType;
use std::borrow::Cow;

impl Node {
    pub fn is(&self, op: &str) -> bool {
        self.op_type == op && self.is_standard()
    }

    /// The tensor that it gives, if it is a Constant of numbers.
    pub fn constant(&self) -> Option<Cow<'_, Tensor>> {
        let value = self.attribute.first().filter(|_| self.is("Constant"))?;
        let floats = |dims, float_data| Tensor { dims, float_data, data_type: DType::F32.onnx(), ..Tensor::default() };
        let integers = |dims, int64_data| Tensor { dims, int64_data, data_type: INT64, ..Tensor::default() };
        Some(Cow::Owned(match &*value.name {
            "value_int" => integers(vec![], vec![value.i.unwrap_or(0)]),
            "value_ints" => integers(vec![value.ints.len() as i64], value.ints.clone()),
            "value_float" => floats(vec![], vec![value.f.unwrap_or(0.0)]),
            "value_floats" => floats(vec![value.floats.len() as i64], value.floats.clone()),
            _ => return value.t.as_deref().map(Cow::Borrowed),
        }))
    }
}

impl Tensor {
    /// The file that holds its data, if that is outside the model.
    pub fn location(&self) -> Option<&str> {
        self.external("location")
    }

    pub fn external(&self, key: &str) -> Option<&str> {
        self.external_data.iter().find(|entry| entry.key == key).map(|entry| &*entry.value)
    }

    /// The file that its data would have come from, unless that has been read.
    pub fn missing_file(&self) -> Option<&str> {
        self.location().filter(|_| self.raw_data.is_none())
    }
}

impl Model {
    /// Every tensor that it stores, in its subgraphs and its functions too.
    pub fn tensors_mut(&mut self) -> Vec<&mut Tensor> {
        let (mut tensors, mut graphs) = (Vec::new(), Vec::from_iter(&mut self.graph));
        let mut attributes = Vec::new();
        for function in &mut self.functions {
            attributes.extend(function.node.iter_mut().flat_map(|node| &mut node.attribute));
            attributes.extend(&mut function.attribute_proto);
        }
        while let Some(graph) = graphs.pop() {
            tensors.extend(&mut graph.initializer);
            attributes.extend(graph.node.iter_mut().flat_map(|node| &mut node.attribute));
            for attribute in attributes.drain(..) {
                tensors.extend(attribute.t.as_deref_mut());
                graphs.extend(attribute.g.as_deref_mut());
            }
        }
        tensors
    }
}

impl Graph {
    /// Turns its Constant nodes into initializers, and takes its Identity nodes out.
    pub fn fold_constants(&mut self) {
        let mut sources = std::collections::HashMap::new();
        for mut node in std::mem::take(&mut self.node) {
            node.input.iter_mut().for_each(|name| *name = sources.get(name).unwrap_or(name).clone());
            match (node.constant(), &node.input[..], &node.output[..]) {
                (Some(tensor), _, [name]) => {
                    self.initializer.push(Tensor { name: name.clone(), ..tensor.into_owned() })
                }
                (_, [source], [name]) if node.is("Identity") => drop(sources.insert(name.clone(), source.clone())),
                _ => self.node.push(node),
            }
        }
        self.output.iter_mut().for_each(|one| one.name = sources.get(&one.name).unwrap_or(&one.name).clone());
    }
}
