//! The smaller networks that a shrink tries: with fewer nodes and branches, smaller tensors, and plainer numbers.

use convict_core::graph::Graph;
use convict_core::oracle::{Oracle, Step};
use convict_core::proto::Node;
use convict_core::schema::LATEST;
use convict_core::tensor::{Filling, Random, Role, Tensor};
use convict_core::{Case, DType, Data, Dynamic, Isa, Recipe, onnx, operators};
use std::collections::BTreeSet;

/// The first two drop the most for a run. A chain comes as soon as there is one, since the catalogue knows those.
pub const PASSES: [fn(&Case) -> Vec<Case>; 9] = [
    earlier_ends,
    later_starts,
    chains,
    presentation,
    bypasses,
    smaller,
    plainer_nodes,
    plainer_tensors,
    literal_chain,
];

/// A chain with its elements written out is no easier to read than a graph beyond this many.
const LITERAL: i64 = 64;

/// Orders networks from simple to complicated.
pub fn weight(case: &Case) -> Option<(usize, i64, usize)> {
    let graph = &case.network.as_ref()?.graph;
    Some((graph.nodes.len(), graph.tensors.iter().map(Tensor::elements).sum(), case.to_string().len()))
}

/// `case` with each of these edits, where that leaves a valid graph.
fn edited<T>(case: &Case, items: impl IntoIterator<Item = T>, edit: impl Fn(&mut Graph, T)) -> Vec<Case> {
    let one = |item| {
        let mut graph = case.graph().into_owned();
        edit(&mut graph, item);
        case.with_graph(graph).ok()
    };
    items.into_iter().filter_map(one).collect()
}

/// The tensors between nodes that depend on an input, in order.
fn inner_tensors(graph: &Graph) -> Vec<String> {
    let activations = graph.activations();
    graph.nodes.iter().map(|node| node.output[0].clone()).filter(|name| activations.contains(&**name)).collect()
}

/// The middle one, then the middle of those before it, and so on, and then the first few.
fn by_halves<T: Clone>(all: &[T]) -> Vec<T> {
    let halves = std::iter::successors(Some(all.len() / 2), |&nth| Some(nth / 2).filter(|_| nth > 0));
    let places: BTreeSet<usize> = halves.chain(0..6).filter(|&nth| nth < all.len()).collect();
    places.into_iter().rev().map(|nth| all[nth].clone()).collect()
}

/// With a tensor on the way as the only output.
fn earlier_ends(case: &Case) -> Vec<Case> {
    let graph = case.graph();
    let from_the_end: Vec<String> = inner_tensors(&graph).into_iter().rev().collect();
    let ends = [by_halves(&from_the_end), graph.outputs.clone()].concat();
    edited(case, ends, |graph, name| graph.outputs = vec![name])
}

/// With a graph input in the place of a tensor on the way.
fn later_starts(case: &Case) -> Vec<Case> {
    let (graph, steps) = (case.graph(), Oracle::new(case).map_or(vec![], |oracle| oracle.steps()));
    let (all, shapes) = (inner_tensors(&graph), case.shapes());
    // Where branches meet, no single cut drops them both.
    let joined = graph.nodes.iter().filter(|node| node.input.iter().filter(|name| all.contains(name)).count() > 1);
    let starts =
        by_halves(&all).into_iter().chain(joined.flat_map(|node| node.input.clone()).filter(|name| all.contains(name)));
    edited(case, starts, |graph, name| {
        let Some((_, dtype, shape)) = shapes.iter().find(|(own, ..)| *own == name) else { return };
        let values = steps.iter().find(|step| step.name == name).map_or(Random::between(1, 8), like);
        let (seed, dynamic) = (graph.nodes.len() as u32, graph.tensors[0].dynamic);
        let input =
            Tensor::stored("cut", Role::Given(Filling::Random(Random { seed, ..values })), *dtype, shape.clone());
        graph.tensors.insert(0, Tensor { fed: true, dynamic, ..input });
        graph.redirect(&name, "cut");
    })
}

/// Random values over the range that `step` has.
fn like(step: &Step) -> Random {
    let values = (0..convict_core::volume(&step.shape)).map(|at| step.values.at(at)).filter(|value| value.is_finite());
    let (low, high) = values.fold((f64::MAX, f64::MIN), |(low, high), value| (low.min(value), high.max(value)));
    let largest = low.abs().max(high.abs()).clamp(1e-20, 1e20);
    let unit = if step.dtype.is_float() { (largest / 16.0).log2().floor().exp2() } else { 1.0 };
    Random {
        step: unit as f32,
        ..Random::between((low / unit) as i32, ((high / unit) as i32).max((low / unit) as i32))
    }
}

fn chains(case: &Case) -> Vec<Case> {
    let chain = onnx::as_chain(case);
    let recipes = [Data::CANONICAL, Data::Recipe(Recipe::Ints, 1)];
    recipes.into_iter().filter_map(|data| Some(Case { data, ..chain.clone()? })).collect()
}

fn literal_chain(case: &Case) -> Vec<Case> {
    let is_short = case.tensors().iter().map(Tensor::elements).sum::<i64>() <= LITERAL;
    Vec::from_iter(is_short.then(|| onnx::as_chain(case)).flatten())
}

fn presentation(case: &Case) -> Vec<Case> {
    let without = |hint| Case { hints: case.hints.iter().copied().filter(|own| own != hint).collect(), ..case.clone() };
    let mut all: Vec<Case> = case.hints.iter().map(without).collect();
    all.push(Case { isa: Isa::Native, ..case.clone() });
    all.extend(edited(case, [Dynamic::None, Dynamic::Batch], |graph, most| {
        graph.tensors.iter_mut().for_each(|tensor| tensor.dynamic = tensor.dynamic.min(most));
    }));
    all.extend(Case { opset: LATEST, ..case.clone() }.with_graph(case.graph().into_owned()));
    all
}

/// With a tensor replaced by one of its shape and type from up to three nodes before it, or a branch left out.
fn bypasses(case: &Case) -> Vec<Case> {
    let (graph, shapes) = (case.graph(), case.shapes());
    let kind = |name: &str| shapes.iter().find(|(own, ..)| own == name).map(|(_, dtype, shape)| (dtype, shape));
    let mut pairs = Vec::new();
    for node in graph.nodes.iter().rev() {
        let further = |names: &Vec<String>| {
            Some(names.iter().filter_map(|name| graph.writer(name)).flat_map(|one| one.input.clone()).collect())
        };
        let levels: Vec<Vec<String>> = std::iter::successors(Some(node.input.clone()), further).take(3).collect();
        let alike = levels.into_iter().rev().flatten().filter(|name| kind(name) == kind(&node.output[0]));
        pairs.extend(alike.map(|name| (node.output[0].clone(), name)));
    }
    edited(case, pairs, |graph, (old, new)| graph.redirect(&old, &new))
}

/// Changes the extents that `change` has a new value for, given their tensor and their axis. A number of groups goes
/// with the channels.
fn resize(graph: &mut Graph, change: impl Fn(bool, usize, i64) -> i64) {
    for tensor in graph.tensors.iter_mut().filter(|tensor| tensor.dtype != DType::I64) {
        let is_fed = tensor.fed;
        tensor.shape.to_mut().iter_mut().enumerate().for_each(|(axis, extent)| *extent = change(is_fed, axis, *extent));
        let count = tensor.elements();
        match &mut tensor.role {
            // A small tensor might have nothing but zeros.
            Role::Given(Filling::Random(random)) => random.one_in = random.one_in.min((count / 16).max(1) as u32),
            Role::Given(Filling::Listed(lists)) => {
                tensor.role =
                    Role::Given(Filling::listed(lists.0[0].iter().copied().take(count.max(1) as usize).collect()))
            }
            _ => {}
        }
    }
    let groups = graph.nodes.iter_mut().flat_map(|node| &mut node.attribute).filter(|own| own.name == "group");
    groups.for_each(|own| own.i = own.i.map(|groups| change(false, 0, groups)));
}

fn smaller(case: &Case) -> Vec<Case> {
    let graph = case.graph();
    let is_channel = |is_fed: bool, axis: usize| axis == 1 || axis == 0 && !is_fed;
    let extents = |wanted: &dyn Fn(bool, usize) -> bool| -> Vec<(i64, i64)> {
        let all = graph
            .tensors
            .iter()
            .flat_map(|own| own.shape.iter().enumerate().filter(|(axis, _)| wanted(own.fed, *axis)));
        let all: BTreeSet<i64> = all.map(|(_, &extent)| extent).collect();
        let less = |from: i64| {
            BTreeSet::from([1, 2, from / 2])
                .into_iter()
                .filter(move |to| (1..from).contains(to))
                .map(move |to| (from, to))
        };
        all.into_iter().rev().flat_map(less).collect()
    };
    let mut all = edited(case, [()], |graph, ()| {
        resize(graph, |is_fed, axis, extent| if is_fed && axis == 0 { 1 } else { extent })
    });
    all.extend(edited(case, [case.x.len()].into_iter().filter(|&rank| rank > 3), remove_axis));
    all.extend(edited(case, [8, 4, 2], |graph, by| {
        resize(
            graph,
            |is_fed, axis, extent| if is_channel(is_fed, axis) && extent % by == 0 { extent / by } else { extent },
        )
    }));
    all.extend(edited(case, extents(&is_channel), |graph, (from, to)| {
        resize(graph, |is_fed, axis, extent| if is_channel(is_fed, axis) && extent == from { to } else { extent })
    }));
    // A constant may span a spatial axis, but a kernel of the same extent has nothing to do with it.
    let sizes = extents(&|is_fed, axis| is_fed && axis > 1);
    all.extend(edited(
        case,
        sizes.into_iter().flat_map(|own| [(own, false), (own, true)]),
        |graph, ((from, to), everywhere)| {
            resize(
                graph,
                |is_fed, axis, extent| if (is_fed || everywhere) && axis > 1 && extent == from { to } else { extent },
            )
        },
    ));
    all
}

/// Removes the first spatial axis of a network whose maps have `rank` axes.
fn remove_axis(graph: &mut Graph, rank: usize) {
    for shape in graph.tensors.iter_mut().map(|tensor| tensor.shape.to_mut()).filter(|shape| shape.len() + 1 >= rank) {
        shape.remove(shape.len().saturating_sub(rank - 2));
    }
    for list in graph.nodes.iter_mut().filter(|node| node.find("perm").is_none()).flat_map(|node| &mut node.attribute) {
        let mut places = 0..;
        list.ints.retain(|_| places.next().is_some_and(|place: usize| !place.is_multiple_of(rank - 2)));
    }
}

/// An edit of the node at some place.
type NodeEdit = Box<dyn Fn(&mut Graph, usize)>;

fn plainer_nodes(case: &Case) -> Vec<Case> {
    let graph = case.graph();
    let edits = graph
        .nodes
        .iter()
        .enumerate()
        .flat_map(|(nth, node)| edits_of(&graph, node).into_iter().map(move |edit| (nth, edit)));
    edited(case, edits, |graph, (nth, edit)| edit(graph, nth))
}

fn edits_of(graph: &Graph, node: &Node) -> Vec<NodeEdit> {
    let mut edits: Vec<NodeEdit> = vec![Box::new(one_tap), Box::new(per_tensor)];
    // Relu stands for any activation.
    if operators::of(node).is_some_and(|operator| !operator.samples.is_empty()) {
        edits.push(Box::new(|graph, nth| {
            let node = &mut graph.nodes[nth];
            (node.op_type, node.attribute) = ("Relu".into(), vec![]);
            node.input.truncate(1);
        }));
    }
    for place in 0..node.attribute.len() {
        edits.push(Box::new(move |graph, nth| _ = graph.nodes[nth].attribute.remove(place)));
    }
    // The last is a bias or a zero point, and any other that is computed is a branch.
    let is_spare = |&place: &usize| place + 1 == node.input.len() || graph.tensor(&node.input[place]).is_none();
    for place in (0..node.input.len()).filter(is_spare) {
        edits.push(Box::new(move |graph, nth| _ = graph.nodes[nth].input.remove(place)));
    }
    edits
}

/// Gives a window node a kernel of 1, and no pads.
fn one_tap(graph: &mut Graph, nth: usize) {
    let rank = graph.tensors[0].shape.len();
    let origin = |name: &String| {
        std::iter::successors(Some(name.clone()), |name| graph.writer(name)?.input.first().cloned()).last()
    };
    let origins: Vec<String> = graph.nodes[nth].input.iter().skip(1).filter_map(origin).collect();
    let is_weights = |tensor: &&mut Tensor| {
        !tensor.fed && tensor.shape.len() == rank && origins.iter().any(|name| *name == tensor.name)
    };
    if graph.nodes[nth].op_type.contains("Conv") {
        graph.tensors.iter_mut().filter(is_weights).for_each(|weights| weights.shape.to_mut()[2..].fill(1));
    }
    let attributes = &mut graph.nodes[nth].attribute;
    attributes.retain(|own| own.name != "pads" && own.name != "dilations");
    attributes.iter_mut().filter(|own| own.name == "kernel_shape").for_each(|own| own.ints.fill(1));
    resize(graph, |_, _, extent| extent);
}

/// Gives a node one number in place of each list that is repeated along the channels.
fn per_tensor(graph: &mut Graph, nth: usize) {
    let inputs = graph.nodes[nth].input.clone();
    for tensor in graph.tensors.iter_mut().filter(|tensor| inputs.iter().any(|name| *name == tensor.name)) {
        if let (Role::Given(filling @ Filling::Listed(_)), [_]) = (&tensor.role, &tensor.shape[..]) {
            (tensor.role, tensor.shape) = (Role::Given(Filling::listed(vec![filling.at(0)])), vec![].into());
        }
    }
}

fn plainer_tensors(case: &Case) -> Vec<Case> {
    let graph = case.graph();
    let fillings = |(nth, tensor): (usize, &Tensor)| plainer(tensor).into_iter().map(move |filling| (nth, filling));
    edited(case, graph.tensors.iter().enumerate().flat_map(fillings), |graph, (nth, filling)| {
        graph.tensors[nth].role = Role::Given(filling)
    })
}

fn plainer(tensor: &Tensor) -> Vec<Filling> {
    let Role::Given(filling) = &tensor.role else { return vec![] };
    let one = |value: f64| Filling::listed(vec![tensor.dtype.round(value)]);
    match filling {
        Filling::Random(random) if tensor.elements() > 1 => {
            vec![Filling::Random(Random { one_in: 1, seed: 0, ..*random })]
        }
        Filling::Random(_) => vec![one(filling.at(0))],
        _ if tensor.elements() > 1 => vec![],
        // A scale of two digits.
        _ if tensor.dtype.is_float() => [1.0, format!("{:.1e}", filling.at(0)).parse().unwrap_or(1.0)].map(one).into(),
        _ => vec![one(0.0)],
    }
}
