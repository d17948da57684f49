//! A window node of a network with the nodes that a runtime may fuse into it, read as a case.

use super::excerpt::declaration;
use super::network::Network;
use super::shapes::Shapes;
use convict_core::neighbour::{Kind, MOST};
use convict_core::onnx::proto::{Graph, Node, Tensor, ValueInfo};
use convict_core::onnx::{integer_inputs, outline_from};
use convict_core::quantisation::{DEQUANTIZE, QUANTIZE};
use convict_core::{Case, Op, abridge, join};

/// Activations that runtimes fuse, and that the oracle lacks because the specification gives them no accuracy.
const INEXACT: [&str; 10] =
    ["Sigmoid", "Tanh", "HardSigmoid", "HardSwish", "Elu", "Gelu", "Mish", "PRelu", "Softplus", "Swish"];

#[derive(Clone)]
pub struct Chain<'a> {
    network: &'a Network<'a>,
    pub main: &'a Node,
    /// Each side starts beside the node, and may end in its DequantizeLinear or its QuantizeLinear.
    before: Vec<&'a Node>,
    after: Vec<&'a Node>,
}

/// A chain as a case.
pub struct Read {
    pub case: Case,
    /// How the case differs from the model.
    pub notes: Vec<String>,
}

fn kind(node: &Node) -> Option<Kind> {
    Kind::ALL.iter().copied().find(|kind| node.is(kind.name()) && ![Kind::MaxPool, Kind::Output].contains(kind))
}

fn is_arithmetic(node: &Node) -> bool {
    kind(node).is_some_and(|kind| Kind::BINARY.contains(&kind) || kind == Kind::BatchNormalization)
}

/// The float pool that one of ONNX Runtime's own quantised pools stands for.
fn pool_behind(node: &Node) -> Option<&str> {
    let pool = node.op_type.strip_prefix("QLinear").filter(|pool| pool.ends_with("AveragePool"));
    pool.filter(|_| {
        node.domain == "com.microsoft" && node.input.len() == 5 && node.int("channels_last").unwrap_or(0) == 0
    })
}

/// Such a pool as the three nodes that ONNX Runtime fuses into it.
fn unfused(node: &Node, pool: &str) -> [Node; 3] {
    let one = |op: &str, input: Vec<String>, output: String| Node {
        op_type: op.into(),
        input,
        output: vec![output],
        ..Node::default()
    };
    let [x, y] = ["x", "y"].map(|name| format!("convict_float_{name}"));
    let attribute = node.attribute.iter().filter(|one| one.name != "channels_last").cloned().collect();
    [
        one(DEQUANTIZE, node.input[..3].into(), x.clone()),
        Node { attribute, ..one(pool, vec![x], y.clone()) },
        one(QUANTIZE, [&[y], &node.input[3..]].concat(), node.output.first().cloned().unwrap_or_default()),
    ]
}

/// The inputs of `node` that are pads, bounds, scales or other settings, and no operands.
fn settings(node: &Node) -> impl Iterator<Item = &str> {
    let is_setting = move |nth: usize| match node.op() {
        Some(op) if op.schema().integer => integer_inputs(op).get(nth).is_some_and(|name| name.contains('_')),
        Some(op) => op == Op::MaxUnpool && nth == 2,
        None => nth > 0 && !kind(node).is_some_and(|kind| Kind::BINARY.contains(&kind)),
    };
    node.input
        .iter()
        .enumerate()
        .filter(move |&(nth, name)| is_setting(nth) && !name.is_empty())
        .map(|(_, name)| &**name)
}

impl<'a> Chain<'a> {
    pub fn around(network: &'a Network<'a>, main: &'a Node) -> Self {
        let mut chain = Self { network, main, before: vec![], after: vec![] };
        if main.op().is_some_and(|op| !op.schema().integer) {
            chain.find_before();
            chain.find_after();
        }
        chain
    }

    /// The input of `node` that the chain goes through.
    fn flowing(&self, node: &'a Node) -> Option<&'a str> {
        let operands =
            node.input.iter().take(if kind(node).is_some_and(|kind| Kind::BINARY.contains(&kind)) { 2 } else { 1 });
        operands.map(String::as_str).min_by_key(|name| self.network.is_constant(name))
    }

    fn find_before(&mut self) {
        let mut next = self.main;
        while let Some((name, node)) = self.flowing(next).and_then(|name| Some((name, self.network.writer(name)?))) {
            if node.is(DEQUANTIZE) {
                return self.before.push(node);
            }
            // Arithmetic behind a convolution is folded into that one.
            if node.op().is_some_and(|op| op.schema().weighted()) {
                self.before.truncate(self.before.iter().position(|node| is_arithmetic(node)).unwrap_or(MOST));
            }
            if kind(node).is_none() || self.before.len() == MOST || self.network.only_reader(name).is_none() {
                return;
            }
            self.before.push(node);
            next = node;
        }
    }

    fn find_after(&mut self) {
        while let Some(node) = self.next_after().filter(|_| !self.after.iter().any(|node| node.is(QUANTIZE))) {
            let is_neighbour = kind(node).is_some_and(|kind| kind != Kind::Pad) && self.after.len() < MOST;
            if !(is_neighbour || node.is(QUANTIZE) && self.is_dequantised()) {
                return;
            }
            self.after.push(node);
        }
    }

    fn next_after(&self) -> Option<&'a Node> {
        self.network.only_reader(self.after.last().unwrap_or(&self.main).output.first()?)
    }

    /// Whether its input and any weights are quantised.
    fn is_dequantised(&self) -> bool {
        let has_float_weights =
            self.main.op().is_some_and(|op| op.schema().weighted()) && self.dequantiser(1).is_none();
        self.before.iter().any(|node| node.is(DEQUANTIZE)) && !has_float_weights
    }

    /// The DequantizeLinear in front of operand `nth`.
    fn dequantiser(&self, nth: usize) -> Option<&'a Node> {
        self.network.writer(self.main.input.get(nth)?).filter(|node| node.is(DEQUANTIZE))
    }

    /// In the order in which they run.
    fn nodes(&self) -> Vec<&'a Node> {
        let operands = (1..=2).filter_map(|nth| self.dequantiser(nth).filter(|_| self.dequantiser(1).is_some()));
        let before = self.before.iter().rev().copied().filter(|node| !node.is(DEQUANTIZE) || self.is_dequantised());
        before.chain(operands).chain([self.main]).chain(self.after.iter().copied()).collect()
    }

    /// The integers that a quantised convolution has for its weights and its bias.
    pub fn quantised_operands(&self) -> Vec<&'a str> {
        let own = |nth: usize| self.main.input.get(nth).filter(|name| !name.is_empty());
        let names = match self.main.op() {
            Some(Op::QLinearConv) => [own(3), own(8)],
            Some(Op::ConvInteger) => [own(1), None],
            _ if self.dequantiser(1).is_none() => [None, None],
            _ => [1, 2].map(|nth| self.dequantiser(nth).map_or(own(nth), |node| node.input.first())),
        };
        names.into_iter().flatten().map(String::as_str).collect()
    }

    /// The tensors whose shapes it needs.
    pub fn inputs(&self) -> impl Iterator<Item = &'a str> + use<'a> {
        self.nodes().into_iter().flat_map(|node| &node.input).map(String::as_str).filter(|name| !name.is_empty())
    }

    /// The tensors whose elements it needs.
    pub fn settings(&self) -> impl Iterator<Item = &'a str> + use<'a> {
        self.nodes().into_iter().filter(|node| !node.is("BatchNormalization")).flat_map(settings)
    }

    /// As much of it as a case can hold, or why the node cannot be checked.
    pub fn read(&self, shapes: &Shapes) -> Result<Read, String> {
        let whole = self.case(shapes);
        let mut notes =
            Vec::from_iter(pool_behind(self.main).map(|pool| format!("run as {pool} between its two quantisers")));
        let inexact = self.next_after().filter(|node| INEXACT.iter().any(|op| node.is(op)));
        notes.extend(inexact.map(|node| format!("without the {} after it, which has no oracle", node.op_type)));
        let why = match whole {
            Ok(case) => return Ok(Read { case, notes }),
            Err(why) => why,
        };
        let (part, case) =
            self.parts().into_iter().find_map(|part| Some((part.clone(), part.case(shapes).ok()?))).ok_or(&why)?;
        let dropped = self.before[part.before.len()..].iter().chain(&self.after[part.after.len()..]);
        notes.push(format!("without its {}: {why}", join(dropped.map(|node| &node.op_type), ", ")));
        Ok(Read { case, notes })
    }

    /// Its shorter forms, the longest first. A quantised node has none, since as a float node it is not checked.
    fn parts(&self) -> Vec<Self> {
        let lengths =
            (0..=self.before.len()).flat_map(|before| (0..=self.after.len()).map(move |after| (before, after)));
        let part = |(before, after)| Self {
            before: self.before[..before].into(),
            after: self.after[..after].into(),
            ..self.clone()
        };
        let is_fused = self.is_dequantised() && (self.before.len() == 1 || self.dequantiser(1).is_some());
        let mut parts: Vec<Self> = lengths.map(part).filter(|_| !is_fused).collect();
        parts.sort_by_key(|part| std::cmp::Reverse(part.before.len() + part.after.len()));
        parts
    }

    fn case(&self, shapes: &Shapes) -> Result<Case, String> {
        let (network, own) = (self.network, self.nodes());
        if pool_behind(self.main).is_none() {
            self.main.to_node()?;
        }
        let copy = |node: &&'a Node| Node {
            input: node.input.iter().map(|name| network.source(name).into()).collect(),
            ..(*node).clone()
        };
        let mut graph = Graph { node: own.iter().map(copy).collect(), ..Graph::default() };
        if let Some(pool) = pool_behind(self.main) {
            graph.node = unfused(&graph.node[0], pool).into();
        }
        let written = own.iter().filter_map(|node| node.output.first());
        let outputs = written.enumerate().filter(|&(nth, name)| nth + 1 == own.len() || network.is_output(name));
        graph.output = outputs.map(|(_, name)| ValueInfo { name: name.clone(), r#type: None }).collect();
        let inputs = self.declare(shapes, &mut graph)?;
        let case = outline_from(&graph, &inputs, network.opset).map_err(|error| format!("{error:#}"))?;
        case.plan().map_err(|rule| format!("it is invalid: {rule}"))?;
        Ok(case)
    }

    /// Gives `graph` the inputs and initializers that its nodes read. Returns a tensor for each input.
    fn declare(&self, shapes: &Shapes, graph: &mut Graph) -> Result<Vec<Tensor>, String> {
        let (network, nodes) = (self.network, self.nodes());
        let first = nodes.iter().find(|node| self.before.contains(node)).unwrap_or(&self.main);
        let x = network.source(self.flowing(first).ok_or("it has no input")?);
        let all_settings: Vec<&str> =
            nodes.iter().flat_map(|node| settings(node)).map(|name| network.source(name)).collect();
        let needed: Vec<&str> = self.settings().map(|name| network.source(name)).collect();
        // A case feeds all of its settings or none.
        let feeds_settings = all_settings.iter().any(|name| !network.is_constant(name));
        let (mut inputs, mut done) =
            (Vec::new(), Vec::from_iter(nodes.iter().flat_map(|node| &node.output).map(String::as_str)));
        for name in [x].into_iter().chain(self.inputs().map(|name| network.source(name))) {
            if done.contains(&name) {
                continue;
            }
            done.push(name);
            let (value, unknown) = (shapes.get(name)?, || format!("the value of `{}` is not known", abridge(name, 60)));
            let tensor = match &value.elements {
                _ if !needed.contains(&name) => {
                    Tensor { dims: value.shape.clone(), data_type: value.dtype, ..Tensor::default() }
                }
                Some(elements) => elements.clone().into_owned(),
                None => return Err(unknown() + &shapes.trouble().unwrap_or_default()),
            };
            if name == x || !network.is_constant(name) || feeds_settings && all_settings.contains(&name) {
                graph.input.push(declaration(name, value));
                inputs.push(tensor);
            } else {
                graph.initializer.push(Tensor { name: name.into(), ..tensor });
            }
        }
        Ok(inputs)
    }
}
