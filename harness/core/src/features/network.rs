//! The features of a graph that is no chain.

use super::profile::{of_axis, of_node, when};
use super::{Feature, Features};
use crate::case::Network;
use crate::graph::Graph;
use crate::proto::Node;
use crate::quantisation::{DEQUANTIZE, QUANTIZE};
use crate::tensor::{Role, Tensor};
use crate::{Case, DType, operators};

/// Those of its window nodes count as its own.
pub fn of_network(network: &Network) -> Features {
    let of_window = |window: &Case| {
        let axes = window.plan().map_or(vec![], |plan| plan.axes);
        axes.iter().map(of_axis).fold(of_node(window), |all, own| all | own)
    };
    let windows = network.windows.iter().map(of_window).fold(Features::default(), |all, own| all | own);
    let operators: Features = network.graph.nodes.iter().filter_map(operators::of).collect();
    windows | operators | of_structure(network) | of_quantisers(&network.graph)
}

fn of_structure(network: &Network) -> Features {
    use Feature::*;
    let (graph, activations) = (&network.graph, network.graph.activations());
    let is_quantised = |name: &String| graph.writer(name).is_some_and(|writer| writer.op_type == DEQUANTIZE);
    let has_weights = |node: &&Node| node.op().is_some_and(|op| op.schema().weighted() && !op.schema().integer);
    let mut convolutions =
        graph.nodes.iter().filter(has_weights).map(|node| [0, 1].map(|nth| is_quantised(&node.input[nth])));
    let has_float_bias =
        |node: &Node| is_quantised(&node.input[0]) && node.input.get(2).is_some_and(|b| !is_quantised(b));
    let is_on_constants = |node: &Node| !activations.contains(&*node.output[0]) && node.op_type != DEQUANTIZE;
    let reads = || graph.nodes.iter().flat_map(|node| &node.input);
    when([
        (Graph, true),
        (SeveralNodes, network.windows.len() > 1),
        (Branch, activations.iter().any(|name| reads().filter(|read| read == name).count() > 1)),
        (
            QuantisedBefore,
            graph
                .nodes
                .iter()
                .any(|node| node.op_type == QUANTIZE && graph.tensor(&node.input[0]).is_some_and(|x| x.fed)),
        ),
        (FloatWeights, convolutions.clone().any(|operands| operands == [true, false])),
        (FloatInput, convolutions.any(|operands| operands == [false, true])),
        (FloatBias, graph.nodes.iter().filter(has_weights).any(has_float_bias)),
        (ComputedWeights, graph.nodes.iter().any(is_on_constants)),
        (SecondOutput, graph.outputs.len() > 1),
        (SecondInput, graph.tensors.iter().filter(|tensor| tensor.fed).count() > 1),
    ])
}

fn of_quantisers(graph: &Graph) -> Features {
    use Feature::*;
    let nodes = graph.nodes.iter().filter(|node| node.op_type.contains("Linear") || node.op_type.contains("Integer"));
    let constants: Vec<&Tensor> =
        nodes.clone().flat_map(|node| &node.input).filter_map(|name| graph.tensor(name)).collect();
    let first = |tensor: &Tensor| if let Role::Given(filling) = &tensor.role { filling.at(0) } else { 0.0 };
    let settings = || constants.iter().filter(|tensor| tensor.shape.len() <= 1 && !tensor.fed);
    let scales = || settings().filter(|tensor| tensor.dtype.is_float());
    let has = |test: fn(DType) -> bool| constants.iter().any(|tensor| test(tensor.dtype));
    when([
        (Quantised, nodes.count() > 0),
        (InputZeroPoint, settings().any(|own| own.shape.is_empty() && !own.dtype.is_float() && first(own) != 0.0)),
        (PerFilter, scales().any(|scale| scale.elements() > 1)),
        (TinyScale, scales().any(|scale| first(scale).abs() < 1e-7)),
        (HugeScale, scales().any(|scale| first(scale).abs() > 1e2)),
        (Bits4, has(DType::is_4_bit)),
        (Bits16, has(|dtype| matches!(dtype, DType::U16 | DType::I16))),
    ])
}
