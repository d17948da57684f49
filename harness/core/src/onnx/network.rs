//! Reads any small model of operators that the oracle knows as a network.

use super::found::{Finder, Found, Skipped};
use super::proto::{self, Attribute};
use crate::graph::Graph;
use crate::quantisation::QUANTIZE;
use crate::tensor::{Filling, Random, Role, Tensor};
use crate::{Case, DType, abridge, operators};
use anyhow::{Result, bail};

pub fn read(finder: &Finder, opset: i64) -> Result<Case> {
    Case::of_graph(graph(finder)?, opset).map_err(|error| Skipped(format!("{error:#}")).into())
}

pub fn graph(finder: &Finder) -> Result<Graph> {
    finder.check_size()?;
    let whole = finder.graph;
    let mut graph = Graph { outputs: whole.output.iter().map(|one| one.name.clone()).collect(), ..Graph::default() };
    for node in &whole.node {
        let Some(operator) = operators::of(node) else {
            let domain = if node.is_standard() { "ai.onnx" } else { &node.domain };
            bail!(Skipped(format!(
                "convict has no oracle for {} of the domain {}",
                abridge(&node.op_type, 60),
                abridge(domain, 60)
            )));
        };
        // The oldest models leave an attribute's type out.
        let typed = |own: &Attribute| match operator.attributes.iter().find(|known| known.0 == own.name) {
            Some(&(_, r#type)) if own.r#type == 0 => Attribute { r#type, ..own.clone() },
            _ => own.clone(),
        };
        let attribute = node.attribute.iter().map(typed).collect();
        graph.nodes.push(proto::Node { attribute, domain: operator.domain.into(), ..node.clone() });
    }
    let inputs = whole.input.iter().map(|input| &input.name).filter(|name| finder.initializer(name).is_none());
    for (name, seed) in inputs.chain(whole.initializer.iter().map(|tensor| &tensor.name)).zip(1..) {
        if graph.readers(name).next().is_some() {
            graph.tensors.push(tensor(finder, name, seed)?);
        }
    }
    Ok(graph)
}

fn tensor(finder: &Finder, name: &str, seed: u32) -> Result<Tensor<'static>> {
    let found = finder.find(name)?;
    let filling = match found.tensor {
        Some(tensor) => Filling::listed(tensor.values(found.dtype)?),
        None => Filling::Random(Random { seed, ..made_up(finder, name, &found)? }),
    };
    let own = Tensor::stored(name.to_owned(), Role::Given(filling), found.dtype, found.operand.shape);
    Ok(Tensor { fed: found.operand.fed, dynamic: found.operand.dynamic, ..own })
}

/// Integers get their whole range, and so does an input that is quantised at once. Other floats lie within ±2.
fn made_up(finder: &Finder, name: &str, found: &Found) -> Result<Random> {
    if crate::volume(&found.operand.shape) == 1 || found.dtype == DType::I64 {
        found.values()?;
    }
    let range =
        |dtype: DType| Random::between(dtype.lowest().max(-32768.0) as i32, dtype.highest().min(65535.0) as i32);
    let quantiser =
        finder.graph.node.iter().find(|node| node.op_type == QUANTIZE && node.input.first().is_some_and(|x| x == name));
    let setting = |nth: usize| {
        let own = finder.input(quantiser?, nth).ok()??;
        Some((own.values().ok()?.first().copied()? as f32, own.dtype))
    };
    Ok(match (setting(1), setting(2).unwrap_or((0.0, DType::U8))) {
        _ if !found.dtype.is_float() => range(found.dtype),
        (Some((step, _)), (zero_point, dtype)) if step.is_finite() => {
            Random { step, centre: -zero_point * step, ..range(dtype) }
        }
        _ => Random { step: 1.0 / 64.0, ..Random::between(-128, 128) },
    })
}
