//! The graph that a chain stands for, and the node that a graph's node stands for.

use crate::case::Value;
use crate::graph::Graph;
use crate::neighbour::Fill;
use crate::proto::{self, Attribute};
use crate::quantisation::{DEQUANTIZE, QUANTIZE};
use crate::schema::{AttrType, Reduce};
use crate::tensor::{INTERMEDIATE, Quantised, Role, Tensor};
use crate::{Attr, Case, DType, Neighbour, Node, Op, abridge};
use std::borrow::Cow;

/// A node of the chain, which still lacks the tensor that flows through it.
struct Link {
    node: proto::Node,
    /// Which of its inputs that tensor will be.
    place: usize,
    /// What it writes is a graph output too.
    is_output: bool,
}

impl From<proto::Node> for Link {
    fn from(node: proto::Node) -> Self {
        Self { node, place: 0, is_output: false }
    }
}

impl Case {
    /// The graph of its model, which is what the runtime gets and what the oracle evaluates.
    pub fn graph(&self) -> Cow<'_, Graph> {
        if let Some(network) = &self.network {
            return Cow::Borrowed(&network.graph);
        }
        let tensors = self.model_tensors().into_iter().map(Tensor::into_owned).collect();
        let outputs = self.outputs().into_iter().map(|(name, _)| name).collect();
        let mut writer = Writer { graph: Graph { tensors, nodes: vec![], outputs }, case: self };
        writer.write();
        Cow::Owned(writer.graph)
    }
}

fn names(tensors: &[Tensor]) -> Vec<String> {
    tensors.iter().map(|tensor| tensor.name.to_string()).collect()
}

struct Writer<'a> {
    graph: Graph,
    case: &'a Case,
}

impl Writer<'_> {
    fn write(&mut self) {
        let (links, mut flowing) = (self.links(), "x".to_owned());
        let count = links.len();
        for (Link { mut node, place, is_output }, nth) in links.into_iter().zip(1..) {
            node.input.insert(place, flowing);
            flowing = match () {
                () if nth == count => "y".into(),
                () if is_output => INTERMEDIATE.into(),
                () => format!("t{nth}"),
            };
            node.output.insert(0, flowing.clone());
            self.graph.nodes.push(node);
        }
    }

    /// The nodes from the model's input to its output. Those beside them go into the graph at once.
    fn links(&mut self) -> Vec<Link> {
        let case = self.case;
        let quantised = if case.is_qdq() { case.quantised() } else { vec![] };
        let mut links = Vec::from_iter(quantised.first().map(|x| self.quantiser_node(DEQUANTIZE, x).into()));
        (0..case.before.len()).for_each(|nth| self.add_neighbour(&mut links, nth, &case.before[nth]));
        links.push(proto::Node { name: "node".into(), ..self.window_node(case, "indices") }.into());
        for (neighbour, nth) in case.after.iter().zip(case.before.len()..) {
            self.add_neighbour(&mut links, nth, neighbour);
        }
        links.extend(quantised.last().filter(|y| y.name == "y").map(|y| self.quantiser_node(QUANTIZE, y).into()));
        links
    }

    /// A QuantizeLinear or a DequantizeLinear, without its first input and its output.
    fn quantiser_node(&self, op: &str, quantised: &Quantised) -> proto::Node {
        let axis = quantised.quantiser.per_channel.then(|| attribute("axis", &Value::Int(quantised.axis as i64)));
        proto::Node {
            name: format!("{}_{}", quantised.name, op.to_lowercase()),
            op_type: op.into(),
            input: names(&quantised.settings()),
            attribute: axis.into_iter().collect(),
            ..proto::Node::default()
        }
    }

    fn add_neighbour(&mut self, links: &mut Vec<Link>, nth: usize, neighbour: &Neighbour) {
        let (case, op_type) = (self.case, neighbour.kind().name().into());
        let input = names(&[case.constants_of(nth), case.settings_of(nth)].concat());
        let mut node = proto::Node { op_type, input, ..proto::Node::default() };
        match neighbour {
            Neighbour::Output => return links.last_mut().into_iter().for_each(|link| link.is_output = true),
            Neighbour::MaxPool { .. } => node = case.feeder().map_or(node, |pool| self.window_node(&pool, "i")),
            Neighbour::Pad { fill: Fill::Edge, .. } => node.attribute.push(attribute("mode", &"edge".into())),
            Neighbour::Pad { fill: Fill::Reflect, .. } => node.attribute.push(attribute("mode", &"reflect".into())),
            Neighbour::BatchNormalization { epsilon } => {
                node.attribute.push(Attribute::float("epsilon", epsilon.get()))
            }
            Neighbour::LeakyRelu { alpha } => node.attribute.push(Attribute::float("alpha", alpha.get())),
            Neighbour::Clip { min: None, max: Some(_) } => node.input.insert(0, String::new()),
            _ => {}
        }
        node.name = format!("neighbour{nth}");
        links.push(Link { place: usize::from(neighbour.other().is_some_and(|other| other.first)), ..node.into() });
    }

    /// The node of `case`, without its first input and its first output.
    fn window_node(&mut self, case: &Case, indices: &str) -> proto::Node {
        let unpools = case.op().schema().reduce == Reduce::Scatter;
        let attrs = case.node.attrs.iter().filter(|(attr, _)| !unpools || **attr != Attr::OutputShape);
        proto::Node {
            op_type: case.op().name().into(),
            attribute: attrs.map(|(attr, value)| attribute(attr.name(), value)).collect(),
            input: match case.op() {
                Op::MaxUnpool => self.unpool_inputs(case),
                Op::QLinearConv | Op::ConvInteger => self.integer_inputs(case),
                _ => case.operands()[1..].iter().map(|tensor| self.dequantised(&tensor.name)).collect(),
            },
            output: case.node.indices.then(|| indices.into()).into_iter().collect(),
            ..proto::Node::default()
        }
    }

    fn unpool_inputs(&mut self, case: &Case) -> Vec<String> {
        let Some(sizes) = case.node.ints(Attr::OutputShape) else { return vec!["i".into()] };
        let extents: Vec<f64> = case.x.iter().take(2).chain(sizes).map(|&extent| extent as f64).collect();
        let shape = vec![extents.len() as i64];
        self.graph.tensors.push(Tensor::stored("output_shape", Role::Setting(extents), DType::I64, shape));
        vec!["i".into(), "output_shape".into()]
    }

    fn integer_inputs(&self, case: &Case) -> Vec<String> {
        let tensors = &self.graph.tensors;
        let name =
            |name: &&str| String::from(if tensors.iter().any(|tensor| tensor.name == *name) { *name } else { "" });
        let mut names: Vec<String> = integer_inputs(case.op())[1..].iter().map(name).collect();
        while names.pop_if(|name| name.is_empty()).is_some() {}
        names
    }

    /// The name under which the node reads `operand`, behind a DequantizeLinear if it is quantised.
    fn dequantised(&mut self, operand: &str) -> String {
        let Some(quantised) = self.case.quantised().into_iter().find(|one| one.name == operand) else {
            return operand.to_owned();
        };
        let (mut node, output) = (self.quantiser_node(DEQUANTIZE, &quantised), format!("{operand}_float"));
        node.input.insert(0, operand.to_owned());
        node.output.push(output.clone());
        self.graph.nodes.push(node);
        output
    }
}

/// The inputs of QLinearConv or ConvInteger, in order.
pub fn integer_inputs(op: Op) -> &'static [&'static str] {
    match op {
        Op::ConvInteger => &["x", "w", "x_zero_point", "w_zero_point"],
        _ => &["x", "x_scale", "x_zero_point", "w", "w_scale", "w_zero_point", "y_scale", "y_zero_point", "b"],
    }
}

pub fn attribute(name: &str, value: &Value) -> Attribute {
    let named = Attribute { name: name.into(), ..Attribute::default() };
    match value {
        Value::Int(number) => Attribute { r#type: Attribute::INT, i: Some(*number), ..named },
        Value::Ints(numbers) => Attribute { r#type: Attribute::INTS, ints: numbers.clone(), ..named },
        Value::Text(text) => Attribute { r#type: Attribute::STRING, s: Some(text.clone().into_bytes()), ..named },
    }
}

impl proto::Node {
    /// The operator, if it is one that convict judges.
    pub fn op(&self) -> Option<Op> {
        Op::ALL.iter().copied().find(|op| op.is_onnx() && op.name() == self.op_type && self.is_standard())
    }

    /// This node without its operands. The error says why convict cannot represent it.
    pub fn to_node(&self) -> Result<Node, String> {
        let op = self.op().ok_or_else(|| format!("convict has no oracle for {}", abridge(&self.op_type, 60)))?;
        let mut node = Node::new(op);
        node.indices = self.output.get(1).is_some_and(|name| !name.is_empty());
        for attribute in &self.attribute {
            let name = abridge(&attribute.name, 60);
            let attr = Attr::ALL.iter().copied().find(|attr| attr.is_onnx() && attr.name() == attribute.name);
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
