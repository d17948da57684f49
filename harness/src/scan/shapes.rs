//! The shapes in a network at one size. Each comes from the first of these that knows it: convict's few rules, a
//! runtime's shape inference, a run, and what the model declares.

use super::excerpt::Excerpt;
use super::network::{Network, dimensions, fixed, reads};
use super::rules::{self, Value};
use super::sizes::Size;
use anyhow::Result;
use convict_backends::Supervisor;
use convict_core::onnx::proto::{Node, Tensor, ValueInfo};
use convict_core::{Dynamic, Op, abridge, volume};
use std::borrow::Cow;
use std::collections::HashMap;

/// A larger constant holds weights, whose values shape inference does not need.
const SHAPE_ELEMENTS: i64 = 1024;
/// The most that a quantised operand can have.
const MOST_ELEMENTS: usize = 1 << 24;

/// The runtime that is asked for shapes, or why there is none.
pub type Runtime = Result<Supervisor, String>;

/// Why a tensor's shape is not known.
#[derive(Clone)]
struct Lost {
    why: String,
    /// It depends on nothing that a runtime lacks.
    may_be_asked: bool,
}

pub struct Shapes<'a> {
    network: &'a Network<'a>,
    /// The inputs, the initializers, and what a runtime has said.
    given: HashMap<&'a str, Value<'a>>,
    declared: HashMap<&'a str, Value<'a>>,
    /// Which extents shape inference leaves open.
    dynamic: HashMap<&'a str, Dynamic>,
    tensors: HashMap<&'a str, Result<Value<'a>, Lost>>,
    /// Why the runtime gave no answer.
    trouble: Option<String>,
}

fn dynamic_of(info: &ValueInfo) -> Dynamic {
    let extents: Option<Vec<_>> = dimensions(info).map(|all| all.iter().map(fixed).collect());
    Dynamic::of(extents.as_deref())
}

/// What is known of the network's inputs at `size`.
pub fn inputs<'a>(network: &Network<'a>, size: &Size) -> HashMap<&'a str, Value<'a>> {
    let one = |(input, shape): (&&'a ValueInfo, &Vec<i64>)| {
        Some((&*input.name, Value::new(input.tensor_type()?.elem_type, shape.clone(), dynamic_of(input))?))
    };
    network.inputs.iter().zip(&size.shapes).filter_map(one).collect()
}

/// What the model says of the tensors inside it. Nothing, if `size` contradicts what it says of its inputs.
fn declared<'a>(network: &Network<'a>, size: &Size) -> HashMap<&'a str, Value<'a>> {
    let axes = || {
        network
            .inputs
            .iter()
            .zip(&size.shapes)
            .flat_map(|(own, shape)| dimensions(own).unwrap_or(&[]).iter().zip(shape))
    };
    let is_stale = axes().any(|(own, &extent)| fixed(own).is_some_and(|own| own != extent));
    let symbols: HashMap<_, _> = axes().filter_map(|(own, &extent)| Some((own.dim_param.as_ref()?, extent))).collect();
    let one = |info: &'a ValueInfo| {
        let extents =
            dimensions(info)?.iter().map(|one| fixed(one).or_else(|| symbols.get(one.dim_param.as_ref()?).copied()));
        Some((
            &*info.name,
            Value::new(info.tensor_type()?.elem_type, extents.collect::<Option<_>>()?, dynamic_of(info))?,
        ))
    };
    network.graph.value_info.iter().chain(&network.graph.output).filter(|_| !is_stale).filter_map(one).collect()
}

impl<'a> Shapes<'a> {
    /// Finds the shapes of the tensors `wanted`, and the elements of those that are `settings`.
    pub fn new(
        network: &'a Network<'a>,
        size: &Size,
        wanted: &[&'a str],
        settings: &[&'a str],
        runtime: &dyn Fn() -> &'a Runtime,
    ) -> Self {
        let stored =
            network.graph.initializer.iter().filter_map(|one| Some((&*one.name, Value::of(Cow::Borrowed(one))?)));
        let (given, declared) = (stored.chain(inputs(network, size)).collect(), declared(network, size));
        let mut shapes =
            Self { network, given, declared, dynamic: HashMap::new(), tensors: HashMap::new(), trouble: None };
        shapes.follow(false);
        // A constant costs little, and is there even if the whole model cannot run.
        let constants =
            shapes.without_elements(settings).into_iter().filter(|name| network.is_constant(name)).collect();
        shapes.ask(constants, runtime, |shapes, runtime, names| shapes.run(runtime, names, settings));
        shapes.ask(shapes.unknown(wanted), runtime, Self::infer);
        let rest = [shapes.unknown(wanted), shapes.without_elements(settings)].concat();
        shapes.ask(rest, runtime, |shapes, runtime, names| shapes.run(runtime, names, settings));
        shapes.follow(true);
        shapes
    }

    pub fn get(&self, name: &str) -> Result<&Value<'a>, String> {
        match self.tensors.get(name) {
            Some(Ok(value)) => Ok(value),
            Some(Err(Lost { why, may_be_asked })) => {
                Err(why.clone() + &self.trouble().filter(|_| *may_be_asked).unwrap_or_default())
            }
            None => Err(format!("nothing before it gives `{}` a usable shape", abridge(name, 60))),
        }
    }

    /// The end of a sentence that says why the runtime did not help.
    pub fn trouble(&self) -> Option<String> {
        self.trouble.as_ref().map(|why| format!(", and {why}"))
    }

    fn unknown(&self, names: &[&'a str]) -> Vec<&'a str> {
        let may_be_asked = |name: &&str| matches!(self.tensors.get(name), Some(Err(lost)) if lost.may_be_asked);
        names.iter().copied().filter(may_be_asked).collect()
    }

    fn without_elements(&self, names: &[&'a str]) -> Vec<&'a str> {
        let is_computed = |name: &&'a str| self.network.writer(name).is_some_and(|node| !node.is("Constant"));
        let known = names.iter().copied().filter(|name| self.get(name).is_ok_and(|value| value.elements.is_none()));
        known.filter(is_computed).chain(self.unknown(names)).collect()
    }

    fn ask(
        &mut self,
        mut names: Vec<&'a str>,
        runtime: &dyn Fn() -> &'a Runtime,
        how: impl FnOnce(&mut Self, &Supervisor, &[&'a str]) -> Result<()>,
    ) {
        names.sort_unstable();
        names.dedup();
        if names.is_empty() {
            return;
        }
        let answer = runtime().as_ref().map_err(String::clone).and_then(|runtime| {
            how(self, runtime, &names)
                .map_err(|error| format!("{} cannot run the model: {error}", runtime.spec.runtime.name))
        });
        self.trouble = answer.err().or(self.trouble.take());
        self.follow(false);
    }

    /// The value of `name` if it is an input, or if a node of these kinds writes it.
    fn entrance(&self, name: &str, is_cut: impl Fn(&Node) -> bool) -> Option<Value<'a>> {
        let writer = self.network.place_of_writer(name).map(|nth| &self.network.graph.node[nth]);
        let is_input = self.network.inputs.iter().any(|input| input.name == name);
        let is_entrance = is_input || writer.is_some_and(|node| self.network.is_foreign(node) || is_cut(node));
        self.get(name).ok().filter(|_| is_entrance).cloned()
    }

    /// Weights are left out, and so are the window nodes that are known already, which the runtime might refuse.
    fn infer(&mut self, runtime: &Supervisor, names: &[&'a str]) -> Result<()> {
        let is_weights = |value: &&Value| value.elements.is_none() || volume(&value.shape) > SHAPE_ELEMENTS;
        let is_stored = |name: &str| {
            self.network.place_of_writer(name).is_none_or(|nth| self.network.graph.node[nth].is("Constant"))
        };
        let weights = |name: &str| self.get(name).ok().filter(is_weights).filter(|_| is_stored(name)).cloned();
        let as_input = |name: &str| self.entrance(name, |node| node.op().is_some()).or_else(|| weights(name));
        let excerpt = Excerpt::new(self.network, names, &as_input);
        let inferred = excerpt.infer(runtime, false)?;
        let is_static = self.network.inputs.iter().all(|input| dynamic_of(input) == Dynamic::None);
        let open = if is_static { inferred.clone() } else { excerpt.infer(runtime, true)? };
        for ((&name, tensor), open) in names.iter().zip(inferred).zip(open) {
            // It gives no extents for a scalar, and none where it cannot tell the rank.
            if !open.dims.is_empty() {
                let extents: Vec<_> = open.dims.iter().map(|&extent| (extent >= 0).then_some(extent)).collect();
                self.dynamic.insert(name, Dynamic::of(Some(&extents)));
            }
            if !tensor.dims.is_empty() {
                self.learn(name, tensor);
            }
        }
        Ok(())
    }

    fn run(&mut self, runtime: &Supervisor, names: &[&'a str], settings: &[&str]) -> Result<()> {
        let elements = names.iter().map(|name| if settings.contains(name) { MOST_ELEMENTS } else { 0 }).collect();
        let tensors =
            Excerpt::new(self.network, names, &|name| self.entrance(name, |_| false)).run(runtime, elements)?;
        names.iter().zip(tensors).for_each(|(name, tensor)| self.learn(name, tensor));
        Ok(())
    }

    fn learn(&mut self, name: &'a str, tensor: Tensor) {
        let is_fixed = self.network.is_constant(name) || tensor.dims.len() < 2;
        let dynamic = self.dynamic.get(name).copied().unwrap_or(if is_fixed { Dynamic::None } else { Dynamic::All });
        let value = Value::new(tensor.data_type, tensor.dims.clone(), dynamic);
        let elements = tensor.raw_data.as_ref().is_some_and(|bytes| !bytes.is_empty()).then_some(Cow::Owned(tensor));
        self.given.extend(value.map(|value| (name, Value { elements, ..value })));
    }

    /// Goes through the nodes in order. What the model declares may be stale, so it counts only `at_last`, or where no
    /// runtime could tell.
    fn follow(&mut self, at_last: bool) {
        let is_given = |name: &str| self.network.place_of_writer(name).is_none();
        self.tensors =
            self.given.iter().filter(|(name, _)| is_given(name)).map(|(&name, own)| (name, Ok(own.clone()))).collect();
        for node in &self.network.graph.node {
            let input = |nth: usize| self.tensors.get(&**node.input.get(nth)?)?.as_ref().ok();
            let first = rules::output(node, self.network.opset, &input);
            let second = first.as_ref().filter(|_| node.op() == Some(Op::MaxPool)).and_then(rules::indices);
            let lost = self.lost_at(node);
            for (name, ruled) in node.output.iter().zip([first, second].into_iter().chain(std::iter::repeat(None))) {
                let asked = self.given.get(&**name).cloned();
                let ruled = ruled.map(|own| Value {
                    elements: own.elements.clone().or(asked.clone().and_then(|one| one.elements)),
                    ..own
                });
                let declared = || self.declared.get(&**name).filter(|_| at_last || !lost.may_be_asked).cloned();
                self.tensors.insert(name, ruled.or(asked).or_else(declared).ok_or_else(|| lost.clone()));
            }
        }
    }

    fn lost_at(&self, node: &Node) -> Lost {
        let why = format!("its input's shape is lost at {} `{}`", abridge(&node.op_type, 60), abridge(&node.name, 100));
        let own = Lost { why, may_be_asked: !self.network.is_foreign(node) };
        let earlier = reads(node).filter_map(|name| self.tensors.get(name)?.as_ref().err());
        earlier.chain([&own]).min_by_key(|lost| lost.may_be_asked).unwrap_or(&own).clone()
    }
}
