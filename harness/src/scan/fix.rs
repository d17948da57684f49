//! Writes rewrites into a user's model, and holds the result against the original.

use super::excerpt::{Excerpt, declaration};
use super::network::{Network, is_random};
use super::rewrite::Change;
use super::rules::Value;
use super::sizes::Size;
use super::{Checker, Group, Rewrite, shapes};
use crate::judge::Verdict;
use crate::model_file::ModelFile;
use crate::run::Backend;
use crate::store::Known;
use anyhow::{Context, Result, ensure};
use convict_backends::{Limits, Spec, Supervisor};
use convict_core::onnx::proto::{Node, Tensor};
use convict_core::onnx::{Part, Parts, attribute, part, raw_tensor};
use convict_core::tensor::Role;
use convict_core::{Case, DType, Dynamic};
use std::path::Path;

/// Of each output, so many elements are compared.
const COMPARED: usize = 1 << 24;
/// A rewrite may choose another kernel, whose roundings the later layers carry on. This is the relative tolerance of
/// ONNX's backend tests, taken of an output's largest magnitude.
const TOLERANCE: f64 = 1e-3;

pub type Cure<'a> = (&'a Group, Rewrite);

/// The bytes of the model with these `cures`. One that needs a static shape fixes the inputs to `size`.
pub fn rewritten(network: &Network, cures: &[Cure], size: &Size) -> Result<Vec<u8>> {
    let mut parts = network.parts.clone();
    if cures.iter().any(|(_, rewrite)| rewrite.is_static) {
        let inputs = shapes::inputs(network, size);
        for (input, raw) in network.graph.input.iter().zip(&mut parts.inputs) {
            let Some(value) = inputs.get(&*input.name) else { continue };
            *raw = part(&declaration(&input.name, &Value { dynamic: Dynamic::None, ..value.clone() }));
        }
    }
    let mut nodes: Vec<_> =
        cures.iter().flat_map(|&(group, rewrite)| group.places.iter().map(move |&nth| (nth, group, rewrite))).collect();
    // From the last, so that a node which is put in moves none that is still to come.
    nodes.sort_by_key(|&(nth, ..)| std::cmp::Reverse(nth));
    for (nth, group, rewrite) in nodes {
        let new = group
            .cases
            .iter()
            .flatten()
            .next()
            .and_then(|case| rewrite.of(case))
            .context("a rewrite no longer fits")?;
        rewrite.change.iter().try_for_each(|&change| edit(network, &mut parts, nth, change, &new))?;
    }
    Ok(parts.encode())
}

/// Makes node `nth` what `new` is.
fn edit(network: &Network, parts: &mut Parts, nth: usize, change: Change, new: &Case) -> Result<()> {
    let node = &network.graph.node[nth];
    let (mut inputs, mut pad) = (node.input.clone(), None);
    match change {
        Change::ExposeInput | Change::ExposeOutput => {
            let name = if change == Change::ExposeInput { &node.input[0] } else { &node.output[0] };
            let open = Value {
                dtype: new.node_type().onnx(),
                shape: new.x.clone(),
                dynamic: Dynamic::Axes(u8::MAX),
                elements: None,
            };
            let output = part(&declaration(name, &open));
            if !parts.outputs.contains(&output) && !network.is_output(name) {
                parts.outputs.push(output);
            }
            return Ok(());
        }
        Change::SeparatePad => pad = Some(pad_before(network, parts, node, new, &mut inputs[0])),
        Change::ExplicitPads => {}
    }
    parts.rewire(nth, inputs, new.node.attrs.iter().map(|(attr, value)| attribute(attr.name(), value)).collect())?;
    parts.nodes.splice(nth..nth, pad);
    Ok(())
}

/// The Pad that `new` has before it. `input` becomes that one's output.
fn pad_before(network: &Network, parts: &mut Parts, node: &Node, new: &Case, input: &mut String) -> Part<'static> {
    let is_taken = |name: &String| network.place_of_writer(name).is_some() || network.is_constant(name);
    let fresh = |what: &str| {
        (0..).map(|nth| format!("{}_{what}{nth}", node.output[0])).find(|name| !is_taken(name)).unwrap_or_default()
    };
    let mut pad = Node { name: fresh("pad"), op_type: "Pad".into(), output: vec![fresh("padded")], ..Node::default() };
    pad.input.push(std::mem::replace(input, pad.output[0].clone()));
    for setting in new.settings_of(new.before.len() - 1) {
        let (name, Role::Setting(elements)) = (fresh(&setting.name), &setting.role) else { continue };
        parts.initializers.push(part(&raw_tensor(
            name.clone(),
            setting.dtype.onnx(),
            &setting.shape,
            setting.dtype.encode(elements),
        )));
        pad.input.push(name);
    }
    part(&pad)
}

/// Runs the whole model with and without its `cures`, and says how that went. A difference is an error.
///
/// No backend need be right about every node. So each leaves out just the cures that it can do without.
pub fn compare(network: &Network, path: &Path, cures: &[Cure], size: &Size, limits: &Limits) -> Result<Vec<String>> {
    if network.graph.node.iter().any(is_random) {
        return Ok(vec!["The whole model was not compared with the original, because its outputs are random.".into()]);
    }
    let (mut open, mut lines): (Vec<&Cure>, Vec<String>) = (cures.iter().collect(), vec![]);
    for spec in convict_backends::for_whole_models() {
        let Some(backend) = Backend::start(&spec, limits).ok().filter(|_| !open.is_empty()) else { continue };
        let (mut checker, mut needed) = (Checker::new(backend, &Known::default()), Vec::new());
        for cure in cures {
            needed.extend((checker.check(cure.0)?.verdicts[0] != Verdict::Agrees).then_some(*cure));
        }
        let is_needed = |cure: &&Cure| needed.iter().any(|own| std::ptr::eq(own.0, cure.0));
        let (name, count) = (spec.runtime.name, open.iter().filter(|cure| !is_needed(cure)).count());
        let run = |cures: &[Cure]| {
            outputs(network, ModelFile::parse(rewritten(network, cures, size)?, path)?, size, &spec, limits)
        };
        match (count > 0).then(|| run(&needed)) {
            None => continue,
            Some(Err(error)) => lines.push(format!("{name} cannot run the whole model: {error:#}")),
            Some(Ok(old)) => {
                let difference =
                    largest_difference(&old, &run(cures).with_context(|| format!("{name} fails the rewritten model"))?);
                ensure!(
                    difference <= TOLERANCE,
                    "on {name}, the rewrites change an output by {difference:.1e} of its range"
                );
                let result = if difference == 0.0 {
                    "the same outputs".into()
                } else {
                    format!("outputs within {difference:.1e}")
                };
                lines.push(format!(
                    "On {name}, the whole model gives {result} with and without {count} of the rewrites."
                ));
                open.retain(is_needed);
            }
        }
    }
    let rest = format!(
        "{} of the rewrites were checked on their own nodes only: no backend ran the original rightly.",
        open.len()
    );
    Ok(lines.into_iter().chain((!open.is_empty()).then_some(rest)).collect())
}

/// What `file` gives for the outputs of the `original`.
fn outputs(original: &Network, file: ModelFile, size: &Size, spec: &Spec, limits: &Limits) -> Result<Vec<Tensor>> {
    let network = Network::new(&file)?;
    let (inputs, wanted) =
        (shapes::inputs(&network, size), Vec::from_iter(network.graph.output.iter().map(|one| &*one.name)));
    let excerpt = Excerpt::new(&network, &wanted, &|name| inputs.get(name).cloned());
    let mut outputs = excerpt.run(&Supervisor::start(spec, limits)?, vec![COMPARED; wanted.len()])?;
    outputs.truncate(original.graph.output.len());
    Ok(outputs)
}

/// As a part of the output's largest magnitude. Another shape is an infinite difference.
fn largest_difference(old: &[Tensor], new: &[Tensor]) -> f64 {
    let values = |one: &Tensor| Some(DType::from_onnx(one.data_type)?.decode(one.raw_data.as_ref()?));
    let of_output = |(old, new): (&Tensor, &Tensor)| {
        let [a, b] = [old, new].map(|one| values(one).unwrap_or_default());
        let scale =
            a.iter().filter(|value| value.is_finite()).fold(f64::MIN_POSITIVE, |most, value| most.max(value.abs()));
        let differing = a.iter().zip(&b).filter(|(a, b)| a != b && !(a.is_nan() && b.is_nan()));
        let gaps =
            differing.map(|(a, b)| Some((a - b).abs() / scale).filter(|gap| !gap.is_nan()).unwrap_or(f64::INFINITY));
        gaps.fold(if old.dims == new.dims { 0.0 } else { f64::INFINITY }, f64::max)
    };
    old.iter().zip(new).map(of_output).fold(0.0, f64::max)
}
