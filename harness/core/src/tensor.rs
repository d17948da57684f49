//! The tensors that a case's model reads.

use crate::dtype::INT64;
use crate::neighbour::MOST;
use crate::schema::Reduce;
use crate::{Case, DType, Neighbour, volume};
use std::borrow::Cow;

#[derive(Clone)]
pub struct Tensor<'a> {
    pub name: &'static str,
    pub role: Role,
    pub shape: Cow<'a, [i64]>,
    /// A graph input, rather than an initializer.
    pub fed: bool,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Role {
    /// The input, the weights or the bias, which follow the case's recipe.
    Operand,
    /// MaxUnpool's, which are int64 whatever the case's type.
    Indices,
    Factor,
    Offset,
    Variance,
}

impl Tensor<'_> {
    pub fn elements(&self) -> i64 {
        volume(&self.shape)
    }

    /// Its number in `TensorProto.DataType`, in a case of `dtype`.
    pub fn onnx_type(&self, dtype: DType) -> i32 {
        if self.role == Role::Indices { INT64 } else { dtype.onnx() }
    }

    /// A type that holds each of its values, in a case of `dtype`.
    pub fn value_type(&self, dtype: DType) -> DType {
        if self.role == Role::Indices { DType::F64 } else { dtype }
    }
}

impl Case {
    /// The model's input, the node's other operands, and then the neighbours' constants. Data is numbered in this order.
    pub fn tensors(&self) -> Vec<Tensor<'_>> {
        let mut tensors = self.operands();
        if self.has_neighbours() {
            tensors[0].shape = self.shape_before(0).into();
            let output = self.plan().map_or_else(|_| self.x.clone(), |plan| plan.shape);
            for (nth, neighbour) in self.neighbours().enumerate() {
                let other = if nth < self.before.len() { self.shape_before(nth) } else { output.clone() };
                tensors.extend(neighbour.constants(nth, &other));
            }
        }
        tensors
    }

    /// What the node itself reads, but for indices that a MaxPool gives it.
    pub fn operands(&self) -> Vec<Tensor<'_>> {
        let tensor = |name, role, shape, fed| Tensor { name, role, shape: Cow::Borrowed(shape), fed };
        let mut tensors = vec![tensor("x", Role::Operand, &self.x[..], true)];
        for (name, operand) in [("w", &self.node.weights), ("b", &self.node.bias)] {
            tensors.extend(operand.iter().map(|operand| tensor(name, Role::Operand, &operand.shape, operand.fed)));
        }
        if self.op().schema().reduce == Reduce::Scatter && self.before.is_empty() {
            tensors.push(tensor("i", Role::Indices, &self.x, true));
        }
        tensors
    }
}

impl Neighbour {
    /// The tensors that it reads beside one of shape `other`. `nth` is its place among the case's neighbours.
    pub fn constants(&self, nth: usize, other: &[i64]) -> Vec<Tensor<'static>> {
        let name = ["c0", "c1", "c2", "c3", "c4", "c5"][nth % (2 * MOST)];
        let constant = |name, role, shape: Vec<i64>| Tensor { name, role, shape: shape.into(), fed: false };
        match self {
            Self::Mul(broadcast) => vec![constant(name, Role::Factor, broadcast.shape(other))],
            Self::Add(broadcast) => vec![constant(name, Role::Offset, broadcast.shape(other))],
            Self::BatchNormalization { .. } => {
                [("scale", Role::Factor), ("shift", Role::Offset), ("mean", Role::Offset), ("variance", Role::Variance)]
                    .map(|(name, role)| constant(name, role, other.iter().skip(1).take(1).copied().collect()))
                    .into()
            }
            _ => vec![],
        }
    }
}
