//! Evaluates a graph node by node, with the fair values of each element.

mod call;
mod fair;
mod flow;
mod saturation;
mod window;

pub use call::{Call, Manner, Operator};
pub use fair::Fair;
pub use flow::{Flow, Integers, Values, broadcast_offset};
pub use saturation::Loss;
pub use window::WindowNode;

use crate::data::Source;
use crate::geometry::{Plan, Reading};
use crate::graph::Graph;
use crate::tensor::Tensor;
use crate::{abridge, join};
use anyhow::{Context, Result, ensure};
use std::cell::RefCell;
use std::sync::Arc;

/// The tensors of a graph. Making one works out their types and shapes, and no elements.
#[derive(Clone)]
pub struct Evaluation {
    pub tensors: Vec<(String, Flow)>,
    pub outputs: Vec<Flow>,
    /// In order, with those that other operators are made of.
    pub windows: Vec<Arc<WindowNode>>,
}

/// What all the nodes of one evaluation share.
pub struct Setting<'a> {
    pub operators: &'a [&'static Operator],
    pub opset: i64,
    pub manner: Manner,
    /// The number of a window node, and the geometry that it gets in place of its own.
    pub plan: Option<&'a (usize, Plan)>,
}

fn leaf(tensor: &Tensor, source: impl Fn() -> Source + Send + Sync + 'static, manner: Manner) -> Flow {
    let (dtype, elements) = (tensor.dtype, std::sync::OnceLock::new());
    let element = move |position| {
        let fair = Fair::exactly(elements.get_or_init(&source).at(position));
        let is_subnormal = dtype.is_float() && dtype.is_subnormal(fair.value);
        if is_subnormal { manner.allowing(Reading::Subnormal, fair, fair.or(0.0)) } else { fair }
    };
    Values::new(dtype, tensor.shape.to_vec(), element).into()
}

impl Evaluation {
    /// `source` gives the elements of each of the graph's `tensors`, by its place. The error names a node that is not
    /// valid. A window node may be: it then has no outputs to judge.
    pub fn new(graph: &Graph, source: Arc<dyn Fn(usize) -> Source + Send + Sync>, setting: &Setting) -> Result<Self> {
        let leaf = |(slot, tensor): (usize, &Tensor)| {
            let source = source.clone();
            (tensor.name.to_string(), leaf(tensor, move || source(slot), setting.manner))
        };
        let tensors = graph.tensors.iter().enumerate().map(leaf).collect();
        let (mut own, windows) = (Self { tensors, outputs: vec![], windows: vec![] }, RefCell::default());
        for node in &graph.nodes {
            let input = |name: &String| (!name.is_empty()).then(|| own.flow(name)).transpose();
            let inputs = node.input.iter().map(input).collect::<Result<_>>()?;
            let results = Call { node, inputs, opset: setting.opset, setting, windows: &windows }.run();
            let results = results.with_context(|| format!("in {}", abridge(&node.op_type, 60)))?;
            let is_new = |name: &String| name.is_empty() || own.tensors.iter().all(|(other, _)| other != name);
            ensure!(node.output.iter().all(is_new), "{} is written twice", abridge(&join(&node.output, ","), 60));
            ensure!(node.output.len() <= results.len(), "{} has too many outputs", node.op_type);
            own.tensors.extend(node.output.iter().cloned().zip(results));
        }
        own.outputs = graph.outputs.iter().map(|name| own.flow(name)).collect::<Result<_>>()?;
        Ok(Self { windows: windows.into_inner(), ..own })
    }

    pub fn flow(&self, name: &str) -> Result<Flow> {
        let found = self.tensors.iter().rev().find(|(own, _)| own == name).map(|(_, flow)| flow.clone());
        found.with_context(|| format!("nothing writes `{}` before it is read", abridge(name, 60)))
    }

    /// Computes the tensors that are kept, in order. On demand, each would wait on the stack for the one before.
    pub fn compute(&self) {
        let kept = self.tensors.iter().filter(|(_, flow)| flow.stored.is_some() && flow.len() > 0);
        kept.for_each(|(_, flow)| _ = flow.at(0));
    }
}
