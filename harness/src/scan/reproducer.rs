//! The guilty nodes of a cause as a model of their own, in the layout of ONNX's backend tests.

use super::cut::Cut;
use super::network::Network;
use super::ruling;
use convict_core::onnx::proto::{Message, Tensor};
use convict_core::volume;
use std::sync::Arc;

/// A tensor with more elements is no scale, bound or pad.
const SETTING: i64 = 8;

pub struct Reproducer {
    /// Each file's path and contents.
    pub files: Vec<(String, Vec<u8>)>,
    pub has_weights: bool,
    /// The outputs are the oracle's, and not the reference's.
    pub has_oracle: bool,
}

impl Reproducer {
    pub fn of(cut: &Cut, network: &Network) -> Self {
        let expected = ruling::expected(cut, network);
        let has_oracle = expected.is_some();
        let outputs = expected.unwrap_or_else(|| cut.reference.iter().cloned().map(Arc::unwrap_or_clone).collect());
        let mut files = vec![("model.onnx".to_owned(), cut.model(network))];
        for (kind, tensors) in [("input", &cut.inputs), ("output", &outputs)] {
            let file = |(nth, own): (usize, &Tensor)| (format!("test_data_set_0/{kind}_{nth}.pb"), own.encode_to_vec());
            files.extend(tensors.iter().enumerate().map(file));
        }
        let is_weight = |tensor: &Tensor| tensor.dims.len() > 1 || volume(&tensor.dims) > SETTING;
        let has_bodies = cut.graph.node.iter().flat_map(|node| &node.attribute).any(|own| own.g.is_some());
        Self { files, has_weights: has_bodies || cut.graph.initializer.iter().any(is_weight), has_oracle }
    }
}
