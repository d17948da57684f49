//! Reads a model of one node and its neighbours as a case.

use super::found::{Finder, Found, Skipped};
use super::proto::{self, Attribute, Graph};
use crate::case::Value;
use crate::neighbour::Kind;
use crate::quantisation::{DEQUANTIZE, QUANTIZE};
use crate::schema::AttrType;
use crate::{Attr, Case, DType, Node, Op, abridge, join, volume};
use anyhow::{Context, Result, bail, ensure};
use prost::Message;

/// A well-formed model that convict has no oracle for.
#[derive(Debug)]
pub struct Unsupported {
    pub op: String,
    pub why: String,
}

pub type Imported = Result<Case, Unsupported>;

pub fn read_model(bytes: &[u8]) -> Result<proto::Model> {
    let model = proto::Model::decode(bytes).context("it is truncated, or not an ONNX model")?;
    ensure!(model.graph.is_some(), "it is not an ONNX model: it has no graph");
    ensure!(!model.opset_import.is_empty(), "it is truncated, or not an ONNX model: it names no opset");
    Ok(model)
}

pub fn read_tensor(bytes: &[u8]) -> Result<proto::Tensor> {
    let tensor = proto::Tensor::decode(bytes).context("it is truncated, or not an ONNX tensor")?;
    ensure!(tensor.data_type > 0, "it is not an ONNX tensor: it has no element type");
    Ok(tensor)
}

impl proto::Model {
    /// The version of the default domain.
    pub fn opset(&self) -> Option<i64> {
        self.opset_import.iter().find(|set| is_default_domain(&set.domain)).map(|set| set.version)
    }
}

fn is_default_domain(domain: &str) -> bool {
    matches!(domain, "" | "ai.onnx")
}

impl proto::Tensor {
    pub fn values(&self, dtype: DType) -> Result<Vec<f64>> {
        ensure!(self.data_type == dtype.onnx(), "tensor `{}` is not {dtype}", self.name);
        let values = match (self.raw(dtype.bytes())?, dtype) {
            (Some(bytes), _) => dtype.decode(bytes),
            (None, DType::F32) => self.float_data.iter().map(|&value| value.into()).collect(),
            (None, DType::F64) => self.double_data.clone(),
            (None, DType::I64) => self.int64_data.iter().map(|&value| value as f64).collect(),
            // The narrow types keep their bits in the low end of an int32.
            (None, _) => self.int32_data.iter().map(|bits| dtype.read(&bits.to_le_bytes(), 0)).collect(),
        };
        self.of_its_shape(values)
    }

    pub fn integers(&self) -> Result<Vec<i64>> {
        ensure!(self.data_type == proto::INT64, "tensor `{}` is not int64", self.name);
        let decode = |bytes: &[u8]| bytes.as_chunks().0.iter().map(|&chunk| i64::from_le_bytes(chunk)).collect();
        self.of_its_shape(self.raw(8)?.map_or_else(|| self.int64_data.clone(), decode))
    }

    fn raw(&self, width: usize) -> Result<Option<&[u8]>> {
        if let Some(file) = self.missing_file() {
            bail!("the external data of tensor `{}` is missing: there is no file `{file}` beside the model", self.name);
        }
        let raw = self.raw_data.as_deref().filter(|bytes| !bytes.is_empty());
        ensure!(raw.is_none_or(|bytes| bytes.len() % width == 0), "tensor `{}` ends inside an element", self.name);
        Ok(raw)
    }

    fn of_its_shape<T>(&self, values: Vec<T>) -> Result<Vec<T>> {
        let (name, shape) = (&self.name, abridge(&join(&self.dims, "x"), 80));
        ensure!(self.dims.iter().all(|&extent| extent >= 0), "tensor `{name}` has a negative extent: {shape}");
        ensure!(
            values.len() as i64 == volume(&self.dims),
            "tensor `{name}` has shape {shape} but {} values",
            values.len()
        );
        Ok(values)
    }
}

impl proto::Node {
    /// The operator, if it is one that convict judges.
    pub fn op(&self) -> Option<Op> {
        Op::ALL.iter().copied().find(|op| op.name() == self.op_type && self.is_standard())
    }

    pub fn is_standard(&self) -> bool {
        is_default_domain(&self.domain)
    }

    /// This node without its operands. The error says why convict cannot represent it.
    pub fn to_node(&self) -> Result<Node, String> {
        let op = self.op().ok_or_else(|| format!("convict has no oracle for {}", abridge(&self.op_type, 60)))?;
        let mut node = Node::new(op);
        node.indices = self.output.get(1).is_some_and(|name| !name.is_empty());
        for attribute in &self.attribute {
            let name = abridge(&attribute.name, 60);
            let attr = Attr::ALL.iter().copied().find(|attr| attr.name() == attribute.name);
            let attr = attr.ok_or_else(|| format!("convict does not know the attribute `{name}`"))?;
            // The oldest models leave the type out.
            let value = match (attr.value_type(), attribute.r#type) {
                (AttrType::Int, 0 | Attribute::INT) => Value::Int(attribute.i.unwrap_or(0)),
                (AttrType::Ints, 0 | Attribute::INTS) => Value::Ints(attribute.ints.clone()),
                (AttrType::Text, 0 | Attribute::STRING) => {
                    Value::Text(String::from_utf8_lossy(attribute.s.as_deref().unwrap_or(&[])).into())
                }
                _ => return Err(format!("the attribute `{name}` has a value of the wrong type")),
            };
            node.set(attr, value);
        }
        Ok(node)
    }
}

/// The case that `model` computes on `inputs`, given in the order of its graph inputs.
/// Without inputs, those that the model declares are filled with small integers.
pub fn case_from(model: &proto::Model, inputs: &[proto::Tensor]) -> Result<Imported> {
    let graph = model.graph.as_ref().context("the model has no graph")?;
    let opset = model.opset().context("the model imports no opset of the default domain");
    let case = read_chain(&Finder { graph, inputs }, opset)
        .and_then(|(case, found)| Ok(Case { data: super::chain::data(&case, &found)?, ..case }));
    let op = abridge(&join(graph.node.iter().map(|node| &node.op_type), "+"), 60);
    let advice = if graph.node.len() > 1 { "; for a whole network, use `convict scan`" } else { "" };
    match case.map_err(anyhow::Error::downcast::<Skipped>) {
        Ok(case) => Ok(Ok(case)),
        Err(skipped) => Ok(Err(Unsupported { op, why: skipped?.0 + advice })),
    }
}

/// As [`case_from`], but with a recipe for its data. Only pads, bounds, scales and zero points need their elements.
pub fn outline_from(graph: &Graph, inputs: &[proto::Tensor], opset: i64) -> Result<Case> {
    read_chain(&Finder { graph, inputs }, Ok(opset)).map(|(case, _)| case)
}

fn read_chain<'a>(finder: &Finder<'a>, opset: Result<i64>) -> Result<(Case, Vec<Found<'a>>)> {
    let nodes = &finder.graph.node;
    let main = nodes.iter().rposition(|node| node.op().is_some());
    let main = main.ok_or(Skipped("the model has no node that convict has an oracle for".into()))?;
    let is_around = |node: &&proto::Node| match node.op() {
        Some(op) => op == Op::MaxPool && nodes[main].op() == Some(Op::MaxUnpool),
        None => Kind::ALL.iter().map(|kind| kind.name()).chain([QUANTIZE, DEQUANTIZE]).any(|op| node.is(op)),
    };
    if let Some(other) = nodes[..main].iter().chain(&nodes[main + 1..]).find(|node| !is_around(node)) {
        bail!(Skipped(format!(
            "a case cannot have a {} beside its {}",
            abridge(&other.op_type, 60),
            nodes[main].op_type
        )));
    }
    super::chain::read(finder, main, opset?)
}

/// Where each of [`Case::outputs`] is among the outputs of the graph that it was read from.
pub fn output_order(graph: &Graph) -> Vec<usize> {
    let writes = |node: &proto::Node, nth: usize, name: &String| node.output.get(nth) == Some(name);
    let role = |name: &String| match () {
        () if graph.node.last().is_some_and(|last| writes(last, 0, name)) => 0,
        () if graph.node.iter().any(|node| writes(node, 1, name)) => 1,
        () => 2,
    };
    let mut order: Vec<usize> = (0..graph.output.len()).collect();
    order.sort_by_key(|&nth| role(&graph.output[nth].name));
    order
}
