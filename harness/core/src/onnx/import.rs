//! Reads a single-node ONNX model as a case.

use super::proto::{self, Attribute, Graph};
use crate::case::Value;
use crate::data::Literal;
use crate::schema::{AttrType, NEWEST_KNOWN};
use crate::{Attr, Case, DType, Data, Dynamic, Node, Op, Operand, Recipe, abridge, join, volume};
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
        Op::ALL.iter().copied().find(|op| op.name() == self.op_type && is_default_domain(&self.domain))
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
    let unsupported = |why: String| {
        let op = abridge(&join(graph.node.iter().map(|node| &node.op_type), "+"), 60);
        Ok(Err(Unsupported { op, why }))
    };
    let [only] = &graph.node[..] else {
        return unsupported(format!("the model has {} nodes, and a case has one", graph.node.len()));
    };
    let node = match only.to_node() {
        Ok(node) => node,
        Err(why) => return unsupported(why),
    };
    let opset = model.opset().context("the model imports no opset of the default domain")?;
    if opset > NEWEST_KNOWN {
        return unsupported(format!("opset {opset} is newer than the {NEWEST_KNOWN} that convict knows"));
    }
    let names: Vec<&String> = only.input.iter().filter(|name| !name.is_empty()).collect();
    ensure!((1..=3).contains(&names.len()), "the node has {} inputs", names.len());
    let found = names.iter().map(|name| find(graph, inputs, name)).collect::<Result<Vec<_>>>()?;
    let Some(dtype) = DType::from_onnx(found[0].data_type) else {
        return unsupported(format!("convict has no element type number {}", found[0].data_type));
    };
    ensure!(found.iter().all(|one| one.data_type == dtype.onnx()), "the node's inputs differ in element type");

    let mut case = Case { opset, dtype, dynamic: found[0].dynamic, ..Case::new(node, found[0].operand.shape.clone()) };
    case.node.weights = found.get(1).map(|one| one.operand.clone());
    case.node.bias = found.get(2).map(|one| one.operand.clone());
    case.data = Data::Recipe(Recipe::Ints, 0);
    case.check_limits()?;
    let given = found.iter().map(|one| one.tensor.map(|tensor| tensor.values(dtype)).transpose());
    let given = given.collect::<Result<Vec<_>>>()?;
    // A large input that nobody gave stays a recipe, and then so do the weights.
    let fillable = found.iter().all(|one| one.tensor.is_some() || volume(&one.operand.shape) <= 1 << 20);
    if fillable && given.iter().any(Option::is_some) {
        let sources = crate::data::Source::all(&case);
        let fill = |slot: usize| (0..volume(&found[slot].operand.shape)).map(|at| sources[slot].at(at)).collect();
        let tensors = given.into_iter().enumerate().map(|(slot, values)| values.unwrap_or_else(|| fill(slot)));
        case.data = Data::Literal(Literal::new(tensors.collect()));
    }
    Ok(Ok(case))
}

/// One input of the node.
struct Found<'a> {
    operand: Operand,
    data_type: i32,
    dynamic: Dynamic,
    tensor: Option<&'a proto::Tensor>,
}

fn find<'a>(graph: &'a Graph, inputs: &'a [proto::Tensor], name: &str) -> Result<Found<'a>> {
    let initializer = |name: &str| graph.initializer.iter().find(|tensor| tensor.name == name);
    let from = |tensor: &'a proto::Tensor, fed, dynamic| Found {
        operand: Operand { shape: tensor.dims.clone(), fed },
        data_type: tensor.data_type,
        dynamic,
        tensor: Some(tensor),
    };
    if let Some(tensor) = initializer(name) {
        return Ok(from(tensor, false, Dynamic::None));
    }
    let fed: Vec<_> = graph.input.iter().filter(|input| initializer(&input.name).is_none()).collect();
    let nth = fed.iter().position(|input| input.name == name);
    let nth = nth.with_context(|| format!("the node reads `{name}`, which is neither an input nor an initializer"))?;
    let declared = fed[nth].tensor_type().with_context(|| format!("input `{name}` is not a tensor"))?;
    let extents: Option<Vec<Option<i64>>> =
        declared.shape.as_ref().map(|shape| shape.dim.iter().map(|dim| dim.dim_value.filter(|&n| n >= 0)).collect());
    let dynamic = match &extents {
        Some(extents) if extents.iter().all(Option::is_some) => Dynamic::None,
        Some(extents) if extents[1..].iter().all(Option::is_some) => Dynamic::Batch,
        _ => Dynamic::All,
    };
    if let Some(tensor) = inputs.get(nth) {
        let fits = |extents: &Vec<Option<i64>>| {
            extents.len() == tensor.dims.len()
                && extents.iter().zip(&tensor.dims).all(|(a, b)| a.is_none_or(|a| a == *b))
        };
        ensure!(extents.as_ref().is_none_or(fits), "input_{nth}.pb does not have the shape that `{name}` declares");
        ensure!(tensor.data_type == declared.elem_type, "input_{nth}.pb does not have the type that `{name}` declares");
        return Ok(from(tensor, true, dynamic));
    }
    ensure!(inputs.is_empty(), "input_{nth}.pb, for `{name}`, is missing");
    let Some(shape) = extents.and_then(|extents| extents.into_iter().collect()) else {
        bail!("input `{name}` has a symbolic shape, and there is no test_data_set_0 beside the model to give one")
    };
    Ok(Found { operand: Operand { shape, fed: true }, data_type: declared.elem_type, dynamic, tensor: None })
}
