//! What a script needs to work out the outputs of a graph: a numpy function for each operator, and a line for each node.

use super::checks::checks;
use super::model::node;
use crate::finding::Finding;
use convict_core::operators::{self, Operator};
use convict_core::oracle::Oracle;
use convict_core::quantisation::{DEQUANTIZE, QUANTIZE};
use convict_core::tensor::Role;
use minijinja::{Value, context};

/// `None` for a bare node.
pub fn reference(finding: &Finding, oracle: &Oracle) -> Option<Value> {
    let graph = Some(&finding.case).filter(|case| !case.is_bare())?.graph();
    let definitions = definitions(graph.nodes.iter().filter_map(operators::of).collect());
    let output =
        |own: &Oracle| context!(nth => own.place(), name => graph.outputs[own.place()], ..checks(finding, own));
    // The script has no variable for MaxUnpool's output_shape.
    let shapes =
        graph.tensors.iter().skip(finding.case.model_tensors().len()).filter_map(|tensor| match &tensor.role {
            Role::Setting(extents) => {
                Some((tensor.name.clone(), Vec::from_iter(extents.iter().map(|&extent| extent as i64))))
            }
            _ => None,
        });
    Some(context! {
        source => definitions.join("\n"),
        definitions => Vec::from_iter(definitions.iter().map(|text| Vec::from_iter(text.trim().lines()))),
        floats => Vec::from_iter(graph.tensors.iter().filter(|tensor| tensor.dtype.is_float()).map(|tensor| &tensor.name)),
        shapes => shapes.collect::<Vec<_>>(),
        nodes => Vec::from_iter(graph.nodes.iter().map(node)),
        outputs => Vec::from_iter(oracle.of_each_output().iter().map(output)),
    })
}

/// Those of the `wanted` operators and of the ones that they mention, with ONNX's own first.
fn definitions(mut wanted: Vec<&'static Operator>) -> Vec<&'static str> {
    let mut nth = 0;
    while let Some(operator) = wanted.get(nth) {
        // The template's `in_floats` calls these two.
        let around = operator.quantises.iter().flat_map(|_| [QUANTIZE, DEQUANTIZE]);
        let mentioned = (operator.python.split(|c: char| !c.is_alphanumeric()).chain(around))
            .filter_map(|word| operators::named(word).filter(|own| own.name == word));
        let unseen: Vec<_> = mentioned.filter(|own| wanted.iter().all(|other| other.name != own.name)).collect();
        wanted.extend(unseen);
        nth += 1;
    }
    wanted.sort_by_key(|operator| (operators::named(operator.name).map(|own| own.domain), operator.name));
    wanted.dedup_by_key(|operator| operator.name);
    wanted.into_iter().map(|operator| operator.python).collect()
}
