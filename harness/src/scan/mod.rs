//! Turns the pooling and convolution nodes of a user's model into cases.

mod rules;
mod shapes;

pub use shapes::Given;

use crate::edit::Edit;
use crate::features::{Quantity, Threshold, Unit};
use anyhow::{Context, Result, bail};
use convict_core::onnx::proto::{Model, Node};
use convict_core::schema::NEWEST_KNOWN;
use convict_core::{Case, Data, Dynamic, Recipe, abridge};
use shapes::{Shapes, Unknown};

/// A convolution of more terms takes seconds, and is checked with fewer filters.
const MOST_TERMS: i64 = 1 << 32;
/// A larger input would take over 256 MiB in float32, and is sparse.
const DENSE: i64 = 1 << 26;

/// The nodes of a model that are alike.
pub struct Layer {
    pub names: Vec<String>,
    pub op: String,
    /// The nodes as the model has them, or why they cannot be checked.
    pub case: Result<Case, String>,
}

/// Every node that pools or convolves, in the model's order.
pub fn layers(model: &Model, given: &[Given]) -> Result<Vec<Layer>> {
    let graph = model.graph.as_ref().context("the model has no graph")?;
    let opset = model.opset().unwrap_or(NEWEST_KNOWN);
    let mut shapes = Shapes::new(graph, opset, given)?;
    let mut layers: Vec<Layer> = Vec::new();
    let mut add = |node: &Node, case: Result<Case, String>| {
        let name =
            [&node.name].into_iter().chain(&node.output).find(|name| !name.is_empty()).cloned().unwrap_or_default();
        match layers.iter_mut().find(|layer| layer.case == case && layer.op == node.op_type) {
            Some(layer) => layer.names.push(name),
            None => layers.push(Layer { names: vec![name], op: node.op_type.clone(), case }),
        }
    };
    for node in &graph.node {
        if slides_a_window(node) {
            match shapes.case_of(node) {
                Ok(case) => add(node, with_data(case, shapes.dynamic)),
                Err(Unknown::Symbolic(what)) => bail!(what),
                Err(Unknown::Because(why)) => add(node, Err(why)),
            }
        }
        let inside = format!("it is inside {} `{}`, whose shapes scan does not follow", node.op_type, node.name);
        nested(node).into_iter().for_each(|node| add(node, Err(inside.clone())));
        shapes.step(node);
    }
    for function in &model.functions {
        let inside =
            format!("it is inside the function `{}`; inline it with onnx.inliner", abridge(&function.name, 60));
        let nodes = function
            .node
            .iter()
            .flat_map(|node| nested(node).into_iter().chain(Some(node).filter(|node| slides_a_window(node))));
        nodes.for_each(|node| add(node, Err(inside.clone())));
    }
    Ok(layers)
}

/// By its name, so that QLinearConv and other domains' pools are listed too.
fn slides_a_window(node: &Node) -> bool {
    let name = node.op_type.replace("Convert", "");
    ["Conv", "Pool", "Unpool"].iter().any(|word| name.contains(word))
}

/// The window nodes in the subgraphs of `node`.
fn nested(node: &Node) -> Vec<&Node> {
    let inner = node.attribute.iter().filter_map(|attribute| attribute.g.as_ref()).flat_map(|graph| &graph.node);
    inner.flat_map(|node| Some(node).filter(|node| slides_a_window(node)).into_iter().chain(nested(node))).collect()
}

/// Small integers stand in for the real weights, which may be missing and would hide a wrong tap in rounding.
fn with_data(case: Case, dynamic: Dynamic) -> Result<Case, String> {
    let plan = case.plan().map_err(|rule| format!("it is invalid: {rule}"))?;
    let recipe = match () {
        () if plan.inputs() > DENSE => Recipe::Sparse,
        () if plan.is_large() => Recipe::Positive,
        () => Recipe::Ints,
    };
    Ok(Case { data: Data::Recipe(recipe, 1), dynamic, ..case })
}

/// The derived sizes that reach 2³¹. An im2col matrix is indexed by element, and may never be built.
pub fn overflows(case: &Case) -> Vec<(Threshold, i64)> {
    let Ok(plan) = case.plan() else { return vec![] };
    let counted = |t: &Threshold| t.bits == 31 && (t.quantity, t.unit) != (Quantity::Im2col, Unit::Bytes);
    Threshold::all()
        .filter(|t| counted(t) && t.is_passed_by(case, &plan))
        .map(|t| (t, t.measure(case, &plan)))
        .collect()
}

/// What is run for `case`: itself, or if that would take minutes, the same with fewer filters and the same overflows.
pub fn affordable(case: &Case) -> Case {
    let (groups, terms) =
        (case.node.group(), case.plan().map_or(0, |plan| plan.outputs().saturating_mul(plan.terms())));
    if !case.op().schema().weighted() || terms <= MOST_TERMS {
        return case.clone();
    }
    let filters = (case.filters() / groups / (terms / MOST_TERMS + 1)).max(1);
    let fewer = case.with(|fewer| fewer.set_channels(groups, case.x[1] / groups, filters));
    if overflows(&fewer) == overflows(case) { fewer } else { case.clone() }
}
