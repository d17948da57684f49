//! The Constant and Identity nodes that exporters write in place of initializers.

use super::{Graph, INT64, Node, Tensor};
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
            _ => return value.t.as_ref().map(Cow::Borrowed),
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

impl Graph {
    /// Its initializers, and the tensors in its nodes' attributes.
    pub fn tensors(&self) -> impl Iterator<Item = &Tensor> {
        self.initializer.iter().chain(self.node.iter().flat_map(|node| &node.attribute).flat_map(|one| &one.t))
    }

    pub fn tensors_mut(&mut self) -> impl Iterator<Item = &mut Tensor> {
        let attributes = self.node.iter_mut().flat_map(|node| &mut node.attribute);
        self.initializer.iter_mut().chain(attributes.flat_map(|one| &mut one.t))
    }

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
