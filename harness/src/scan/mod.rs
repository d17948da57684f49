//! Checks the pooling and convolution nodes of a user's model, and finds ways around what fails (docs/scan.md).

mod chain;
mod check;
mod data;
mod excerpt;
mod fix;
mod network;
mod rewrite;
mod rules;
mod shapes;
mod sizes;
mod workaround;

pub use check::{Checker, Row};
pub use data::{affordable, overflows};
pub use fix::{Cure, compare, rewritten};
pub use network::Network;
pub use rewrite::Rewrite;
pub use shapes::Runtime;
pub use sizes::{Given, Sizes};
pub use workaround::Workarounds;

use chain::Chain;
use convict_core::onnx::proto::Node;
use convict_core::{Case, DType, abridge};
use data::Weights;
use network::{nested, slides_a_window};
use shapes::Shapes;

/// The nodes of a model that are alike.
#[derive(Clone)]
pub struct Group {
    pub names: Vec<String>,
    /// Their places in the graph.
    places: Vec<usize>,
    pub op: String,
    /// At each size, the nodes as the model has them, or why they cannot be checked.
    pub cases: Vec<Result<Case, String>>,
    weights: Weights,
    /// How the cases differ from the model.
    pub notes: Vec<String>,
}

impl Group {
    fn new(node: &Node, place: usize) -> Self {
        let name =
            [&node.name].into_iter().chain(&node.output).find(|name| !name.is_empty()).cloned().unwrap_or_default();
        Self {
            names: vec![name],
            places: vec![place],
            op: node.op_type.clone(),
            cases: vec![],
            weights: vec![],
            notes: vec![],
        }
    }

    fn add_size(&mut self, chain: &Chain, shapes: &Shapes) {
        let read = chain.read(shapes);
        let mut notes = read.as_ref().map_or(vec![], |read| read.notes.clone());
        let operands = chain.quantised_operands();
        if self.weights.is_empty() && read.is_ok() {
            let values = |name: &&str| {
                let tensor = shapes.get(name).ok()?.elements.as_ref()?;
                Some(tensor.values(DType::from_onnx(tensor.data_type)?).ok()?.into())
            };
            self.weights = operands.iter().map(values).collect::<Option<_>>().unwrap_or_default();
            notes.extend(
                (self.weights.len() < operands.len())
                    .then(|| "with made-up weights, since its own are not known".into()),
            );
        }
        notes.retain(|note| !self.notes.contains(note));
        self.notes.extend(notes);
        self.cases.push(read.map(|read| read.case));
    }

    fn is_like(&self, other: &Self) -> bool {
        (&self.op, &self.cases, &self.weights, &self.notes) == (&other.op, &other.cases, &other.weights, &other.notes)
    }
}

/// Every node that pools or convolves, in the model's order. `runtime` is called only if it is needed.
pub fn groups<'a>(network: &'a Network<'a>, sizes: &Sizes, runtime: &dyn Fn() -> &'a Runtime) -> Vec<Group> {
    let windows = network.graph.node.iter().enumerate().filter(|(_, node)| slides_a_window(node));
    let (chains, mut nodes): (Vec<_>, Vec<_>) =
        windows.map(|(nth, node)| (Chain::around(network, node), Group::new(node, nth))).unzip();
    let wanted: Vec<&str> = chains.iter().flat_map(Chain::inputs).map(|name| network.source(name)).collect();
    let settings = chains.iter().flat_map(|chain| chain.settings().chain(chain.quantised_operands()));
    let settings: Vec<&str> = settings.map(|name| network.source(name)).collect();
    for size in &sizes.each {
        let shapes = Shapes::new(network, size, &wanted, &settings, runtime);
        nodes.iter_mut().zip(&chains).for_each(|(node, chain)| node.add_size(chain, &shapes));
    }
    let unreached = |(node, why): (&Node, String)| Group {
        cases: vec![Err(why); sizes.each.len()],
        places: vec![],
        ..Group::new(node, 0)
    };
    let mut groups: Vec<Group> = Vec::new();
    for node in nodes.into_iter().chain(inner_nodes(network).map(unreached)) {
        match groups.iter_mut().find(|group| group.is_like(&node)) {
            Some(group) => {
                group.names.extend(node.names);
                group.places.extend(node.places);
            }
            None => groups.push(node),
        }
    }
    groups
}

/// The window nodes in subgraphs and functions, each with why it is not checked.
fn inner_nodes<'a>(network: &Network<'a>) -> impl Iterator<Item = (&'a Node, String)> {
    let in_subgraphs = network.graph.node.iter().flat_map(|node| {
        let why =
            format!("it is inside {} `{}`, whose shapes scan does not follow", node.op_type, abridge(&node.name, 60));
        nested(node).into_iter().map(move |inner| (inner, why.clone()))
    });
    let in_functions = network.model.functions.iter().flat_map(|function| {
        let why = format!("it is inside the function `{}`; inline it with onnx.inliner", abridge(&function.name, 60));
        function
            .node
            .iter()
            .flat_map(|node| [node].into_iter().chain(nested(node)))
            .map(move |inner| (inner, why.clone()))
    });
    in_subgraphs.chain(in_functions).filter(|(node, _)| slides_a_window(node))
}
