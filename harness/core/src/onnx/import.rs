//! Reads a model of one node and its neighbours as a case.

use super::proto::{self, Attribute, Graph};
use crate::case::{MAX_ELEMENTS, Value};
use crate::recipe::Literal;
use crate::schema::{AttrType, NEWEST_KNOWN, Reduce};
use crate::tensor::Role;
use crate::{Attr, Case, DType, Data, Dynamic, Neighbour, Node, Op, Operand, Recipe, abridge, join, volume};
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
    let case = match graph.node.iter().rposition(|node| node.op().is_some()) {
        Some(main) => read_chain(graph, inputs, main, opset?),
        None => Err(Skipped("the model has no node that convict has an oracle for".into()).into()),
    };
    let op = abridge(&join(graph.node.iter().map(|node| &node.op_type), "+"), 60);
    match case.map_err(anyhow::Error::downcast::<Skipped>) {
        Ok(case) => Ok(Ok(case)),
        Err(skipped) => Ok(Err(Unsupported { op, why: skipped?.0 })),
    }
}

/// Why a well-formed model is no case.
#[derive(Debug)]
struct Skipped(String);

impl std::fmt::Display for Skipped {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(&self.0)
    }
}

impl std::error::Error for Skipped {}

fn skip_unless(condition: bool, why: &str) -> Result<(), Skipped> {
    if condition { Ok(()) } else { Err(Skipped(why.into())) }
}

/// The case around node `main`.
fn read_chain(graph: &Graph, inputs: &[proto::Tensor], main: usize, opset: i64) -> Result<Case> {
    let mut case = Case { opset, ..Case::new(graph.node[main].to_node().map_err(Skipped)?, vec![]) };
    let known = (case.op().schema().versions[0]..=NEWEST_KNOWN).contains(&opset);
    skip_unless(known || opset < 1, &format!("convict does not know {} at opset {opset}", case.op()))?;
    let (names, pool) = follow(graph, main, &mut case)?;
    let mut found = names.iter().map(|name| find(graph, inputs, name)).collect::<Result<Vec<_>>>()?;
    let dtype = DType::from_onnx(found[0].data_type);
    case.dtype = dtype.ok_or_else(|| Skipped(format!("convict has no element type number {}", found[0].data_type)))?;
    (case.dynamic, case.x, case.data) =
        (found[0].dynamic, found[0].operand.shape.clone(), Data::Recipe(Recipe::Ints, 0));

    if let Some(pool) = &pool {
        let pool = Case { node: pool.clone(), before: vec![], after: vec![], ..case.clone() };
        pool.check_limits()?;
        case.x = pool.plan().map_err(|rule| Skipped(format!("its MaxPool is invalid: {rule}")))?.shape;
    }
    for neighbour in &case.before {
        let Neighbour::Pad { pads, .. } = neighbour else { continue };
        let totals = pads.iter().zip(&pads[pads.len() / 2..]).map(|(begin, end)| begin.saturating_add(*end));
        case.x.iter_mut().skip(2).zip(totals).for_each(|(size, total)| *size = size.saturating_add(total));
    }
    let given = graph.node[main].input.iter().filter(|name| !name.is_empty()).count();
    if case.op().schema().reduce != Reduce::Scatter {
        case.node.weights = found.get(1).filter(|_| given > 1).map(|one| one.operand.clone());
        case.node.bias = found.get(2).filter(|_| given > 2).map(|one| one.operand.clone());
    } else if given == 3 {
        let shape = found.remove(if pool.is_some() { 1 } else { 2 }).tensor.map(proto::Tensor::integers).transpose()?;
        let shape = shape.filter(|shape| shape.len() >= 2 && case.x.starts_with(&shape[..2]));
        let shape =
            shape.ok_or(Skipped("its output_shape is not given, or changes the batch or the channels".into()))?;
        case.node.set(Attr::OutputShape, shape[2..].to_vec());
    }
    match case.check_limits() {
        Err(error) if case.has_neighbours() => bail!(Skipped(error.to_string())),
        checked => checked?,
    }
    let same_pool =
        |pool: Node| case.feeder().is_some_and(|own| own.plan() == Case { node: pool, ..own.clone() }.plan());
    skip_unless(pool.is_none_or(same_pool), "its MaxPool and its MaxUnpool have different windows")?;
    case.data = data(&case, &found)?;
    Ok(case)
}

/// Fills in the neighbours. Returns the names of what the model reads, in order, and the MaxPool before a MaxUnpool.
fn follow<'a>(graph: &'a Graph, main: usize, case: &mut Case) -> Result<(Vec<&'a String>, Option<Node>)> {
    let constant = |name: &str| graph.initializer.iter().find(|tensor| tensor.name == name);
    let first = &graph.node[0].input;
    let input =
        first.iter().find(|name| main == 0 || constant(name).is_none()).context("the first node has no input")?;
    let (mut names, mut constants, mut flowing, mut pool) = (vec![input], Vec::new(), input, None);
    for (nth, node) in graph.node.iter().enumerate() {
        if nth == main {
            let own: Vec<&String> = node.input.iter().filter(|name| !name.is_empty()).collect();
            let least = if case.op().schema().reduce == Reduce::Scatter { 2 } else { 1 };
            ensure!((least..=3).contains(&own.len()), "the node has {} inputs", own.len());
            let paired = pool.is_none() || graph.node[0].output.get(1) == Some(own[1]);
            skip_unless(own[0] == flowing && paired, "the model is not one chain of nodes")?;
            names.extend(&own[1 + usize::from(pool.is_some())..]);
        } else if nth == 0 && node.op() == Some(Op::MaxPool) && case.op() == Op::MaxUnpool {
            let own = node.to_node().map_err(Skipped)?;
            skip_unless(!own.flag(Attr::StorageOrder), "its MaxPool numbers the indices column-major")?;
            let plain = vec![1; own.kernel().map_or(0, <[i64]>::len)];
            case.before.push(Neighbour::MaxPool { dilations: own.ints(Attr::Dilations).map_or(plain, Vec::from) });
            pool = Some(own);
        } else {
            let (neighbour, own) = super::chain::read(node, flowing, &constant).map_err(Skipped)?;
            if nth < main { &mut case.before } else { &mut case.after }.push(neighbour);
            constants.extend(own);
        }
        flowing = node.output.first().context("a node has no output")?;
    }
    let ends_there = graph.node.len() == 1 || graph.output.first().is_some_and(|output| output.name == *flowing);
    skip_unless(ends_there, "the model's first output is not its last node's")?;
    Ok(([names, constants].concat(), pool))
}

/// The values that were `found` for the case's tensors, with its recipe for those that nobody gave.
fn data(case: &Case, found: &[Found]) -> Result<Data> {
    let tensors = case.tensors();
    let fits =
        tensors.len() == found.len() && tensors.iter().zip(found).all(|(own, one)| *own.shape == one.operand.shape);
    skip_unless(fits, "an operand has a shape that a case cannot give it")?;
    let typed = tensors.iter().zip(found).all(|(own, one)| one.data_type == own.onnx_type(case.dtype));
    ensure!(typed, "the node's inputs differ in element type");
    // A large input that nobody gave stays a recipe, and then so do the weights.
    let fillable = found.iter().all(|one| one.tensor.is_some() || volume(&one.operand.shape) <= 1 << 20);
    let values = |(slot, one): (usize, &Found)| match (one.tensor, tensors[slot].role) {
        (Some(tensor), Role::Indices) => {
            Ok(tensor.integers()?.into_iter().map(|index| index.clamp(-MAX_ELEMENTS, MAX_ELEMENTS) as f64).collect())
        }
        (Some(tensor), _) => tensor.values(case.dtype),
        (None, _) if !fillable => Ok(vec![]),
        (None, _) => {
            let source = crate::data::Source::of(case, slot);
            Ok((0..tensors[slot].elements()).map(|at| source.at(at)).collect())
        }
    };
    let values = found.iter().enumerate().map(values).collect::<Result<_>>()?;
    let literal = fillable && found.iter().any(|one| one.tensor.is_some());
    Ok(if literal { Data::Literal(Literal::new(values)) } else { case.data.clone() })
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
