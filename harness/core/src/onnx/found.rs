//! Looks up the tensors that a model's nodes read, among its initializers and its inputs.

use super::proto::{self, Graph};
use crate::network::MOST_NODES;
use crate::{DType, Dynamic, Operand};
use anyhow::{Context, Result, bail, ensure};

/// Why a well-formed model is no case.
#[derive(Debug)]
pub struct Skipped(pub String);

impl std::fmt::Display for Skipped {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(&self.0)
    }
}

impl std::error::Error for Skipped {}

pub fn skip_unless(condition: bool, why: &str) -> Result<(), Skipped> {
    if condition { Ok(()) } else { Err(Skipped(why.into())) }
}

/// One input of a node.
#[derive(Clone)]
pub struct Found<'a> {
    pub operand: Operand,
    pub dtype: DType,
    /// Absent for a graph input that nobody gave.
    pub tensor: Option<&'a proto::Tensor>,
}

impl Found<'_> {
    /// The elements of a setting, which cannot be made up.
    pub fn values(&self) -> Result<Vec<f64>> {
        let why = "a pad, a bound, a scale or a zero point is a graph input, and no test data gives it";
        self.tensor.ok_or(Skipped(why.into()))?.values(self.dtype)
    }
}

pub struct Finder<'a> {
    pub graph: &'a Graph,
    /// In the order of the graph's inputs. There may be none.
    pub inputs: &'a [proto::Tensor],
}

impl<'a> Finder<'a> {
    /// It searches lists, which is too slow for a large graph.
    pub fn check_size(&self) -> Result<(), Skipped> {
        let Graph { node, initializer, input, output, .. } = self.graph;
        let is_small = node.len() <= MOST_NODES && initializer.len() + input.len() + output.len() <= 8 * MOST_NODES;
        skip_unless(is_small, &format!("a graph has at most {MOST_NODES} nodes, and eight times as many tensors"))
    }

    pub fn initializer(&self, name: &str) -> Option<&'a proto::Tensor> {
        self.graph.initializer.iter().find(|tensor| tensor.name == name)
    }

    /// Input `nth` of `node`, unless it is left out.
    pub fn input(&self, node: &proto::Node, nth: usize) -> Result<Option<Found<'a>>> {
        node.input.get(nth).filter(|name| !name.is_empty()).map(|name| self.find(name)).transpose()
    }

    pub fn find(&self, name: &str) -> Result<Found<'a>> {
        let found = |operand, data_type: i32, tensor| {
            let dtype = DType::from_onnx(data_type);
            Ok(Found {
                operand,
                dtype: dtype.ok_or(Skipped(format!("convict has no element type number {data_type}")))?,
                tensor,
            })
        };
        if let Some(tensor) = self.initializer(name) {
            return found(Operand::stored(tensor.dims.clone()), tensor.data_type, Some(tensor));
        }
        let is_computed = self.graph.node.iter().any(|node| node.output.iter().any(|output| output == name));
        skip_unless(!is_computed, "the model is not one chain of nodes")?;
        let fed: Vec<_> = self.graph.input.iter().filter(|input| self.initializer(&input.name).is_none()).collect();
        let nth = fed.iter().position(|input| input.name == name);
        let nth =
            nth.with_context(|| format!("the node reads `{name}`, which is neither an input nor an initializer"))?;
        let declared = fed[nth].tensor_type().with_context(|| format!("input `{name}` is not a tensor"))?;
        let extents: Option<Vec<Option<i64>>> = declared
            .shape
            .as_ref()
            .map(|shape| shape.dim.iter().map(|dim| dim.dim_value.filter(|&n| n >= 0)).collect());
        let dynamic = Dynamic::of(extents.as_deref());
        let operand = |shape| Operand { shape, fed: true, dynamic };
        if let Some(tensor) = self.inputs.get(nth) {
            let fits = dynamic.declared(&tensor.dims) == extents;
            ensure!(fits, "input_{nth}.pb does not have the shape that `{name}` declares");
            ensure!(
                tensor.data_type == declared.elem_type,
                "input_{nth}.pb does not have the type that `{name}` declares"
            );
            return found(operand(tensor.dims.clone()), tensor.data_type, Some(tensor));
        }
        ensure!(self.inputs.is_empty(), "input_{nth}.pb, for `{name}`, is missing");
        let Some(shape) = extents.and_then(|extents| extents.into_iter().collect()) else {
            bail!("input `{name}` has a symbolic shape, and there is no test_data_set_0 beside the model to give one")
        };
        found(operand(shape), declared.elem_type, None)
    }
}
