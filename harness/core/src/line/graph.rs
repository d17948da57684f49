//! A network in the one-line form, such as `Graph opset=17 x=Input(1x3x8:random(-4,4)) y=Conv(x,2x3x1:[1,2])`.

use super::{number, numbers, shape};
use crate::graph::Graph;
use crate::network::MOST_NODES;
use crate::proto::{Attribute, Node};
use crate::schema::LATEST;
use crate::tensor::{Filling, Random, Role, Tensor};
use crate::{Case, DType, Dynamic, Hint, Isa, abridge, join, operators};
use anyhow::{Context, Result, anyhow, bail, ensure};
use std::fmt;

pub const WORD: &str = "Graph";
const INPUT: &str = "Input";

pub fn write(f: &mut fmt::Formatter<'_>, case: &Case, graph: &Graph) -> fmt::Result {
    write!(f, "{WORD} opset={}", case.opset)?;
    for input in graph.tensors.iter().filter(|tensor| tensor.fed) {
        let dynamic = (input.dynamic != Dynamic::None).then(|| format!(",dynamic={}", input.dynamic));
        write!(f, " {}={INPUT}({}{})", input.name, tensor_text(input), join(dynamic, ""))?;
    }
    graph.nodes.iter().try_for_each(|node| write!(f, " {}", statement(graph, node)))?;
    if graph.nodes.last().map(|node| &node.output[..1]) != Some(&graph.outputs) {
        write!(f, " outputs={}", graph.outputs.join(","))?;
    }
    case.hints.iter().try_for_each(|hint| write!(f, " {hint}"))?;
    if case.isa == Isa::Native { Ok(()) } else { write!(f, " isa={}", case.isa) }
}

/// Such as `t2=Clip(t1,0,6)`. An initializer is written where it is read.
pub fn statement(graph: &Graph, node: &Node) -> String {
    let input = |name: &String| graph.tensor(name).filter(|tensor| !tensor.fed).map_or(name.clone(), tensor_text);
    let attribute = |own: &Attribute| format!("{}={}", own.name, attribute_text(own));
    let arguments = join(node.input.iter().map(input).chain(node.attribute.iter().map(attribute)), ",");
    let op = operators::of(node).map_or(node.op_type.clone(), |operator| operator.full_name());
    format!("{}={op}({arguments})", node.output.join(","))
}

fn attribute_text(attribute: &Attribute) -> String {
    let float = |number: &f32| DType::F32.show((*number).into());
    match attribute.r#type {
        Attribute::INT => attribute.i.unwrap_or(0).to_string(),
        Attribute::FLOAT => float(&attribute.f.unwrap_or(0.0)),
        Attribute::INTS => format!("[{}]", join(&attribute.ints, ",")),
        Attribute::FLOATS => format!("[{}]", join(attribute.floats.iter().map(float), ",")),
        _ => String::from_utf8_lossy(attribute.s.as_deref().unwrap_or(&[])).into(),
    }
}

/// `[TYPE:][SHAPE:]ELEMENTS`
fn tensor_text(tensor: &Tensor) -> String {
    let (Tensor { dtype, shape, .. }, Role::Given(filling)) = (tensor, &tensor.role) else {
        return tensor.name.to_string();
    };
    let (elements, implied) = match filling {
        Filling::Listed(lists) if shape.is_empty() => (dtype.show(lists.0[0][0]), Some(vec![])),
        Filling::Listed(lists) => {
            let list = &lists.0[0];
            (format!("[{}]", join(list.iter().map(|&value| dtype.show(value)), ",")), Some(vec![list.len() as i64]))
        }
        Filling::Random(random) => (random.to_string(), None),
    };
    let extents = if shape.is_empty() { "scalar".into() } else { join(&**shape, "x") };
    let shape = (implied.as_deref() != Some(shape)).then_some(extents);
    join((*dtype != DType::F32).then(|| dtype.to_string()).into_iter().chain(shape).chain([elements]), ":")
}

impl fmt::Display for Random {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let words = |own: &Self| {
            let float = |number: f32| DType::F32.show(number.into());
            [
                ("step", float(own.step)),
                ("centre", float(own.centre)),
                ("one_in", own.one_in.to_string()),
                ("seed", own.seed.to_string()),
            ]
        };
        let unusual = words(self).into_iter().zip(words(&Self::between(0, 0))).filter(|(own, usual)| own != usual);
        write!(
            f,
            "random({},{}{})",
            self.low,
            self.high,
            join(unusual.map(|((key, value), _)| format!(",{key}={value}")), "")
        )
    }
}

/// The parts of `text` between the separators that are outside all brackets.
fn split(text: &str, is_separator: impl Fn(char) -> bool) -> impl Iterator<Item = &str> {
    let mut depth = 0i64;
    let parts = text.split(move |c| {
        depth += i64::from(matches!(c, '(' | '[')) - i64::from(matches!(c, ')' | ']'));
        depth == 0 && is_separator(c)
    });
    parts.map(str::trim)
}

/// What follows the word `Graph`.
pub fn read(line: &str) -> Result<Case> {
    let (mut graph, mut run) = (Graph::default(), Case { opset: LATEST, ..Case::plain(crate::Op::MaxPool, 1) });
    let line = join(split(line, |c| c == '='), "=");
    for word in split(&line, char::is_whitespace).filter(|word| !word.is_empty()) {
        read_word(word, &mut graph, &mut run).with_context(|| format!("in `{}`", abridge(word, 60)))?;
    }
    if graph.outputs.is_empty() {
        graph.outputs.extend(graph.nodes.last().map(|node| node.output[0].clone()));
    }
    run.with_graph(graph)
}

fn read_word(word: &str, graph: &mut Graph, run: &mut Case) -> Result<()> {
    match word.split_once('=') {
        Some((_, value)) if value.ends_with(')') => graph.add(word)?,
        Some(("opset", value)) => run.opset = number(value)?,
        Some(("isa", value)) => run.isa = value.parse()?,
        Some(("outputs", names)) => graph.outputs = names.split(',').map(String::from).collect(),
        _ => match Hint::named(word).filter(|hint| *hint >= Hint::Rerun) {
            Some(hint) => _ = run.hints.insert(hint),
            None => bail!("expected NAME=OPERATOR(…), opset, outputs, isa, {} or {}", Hint::Rerun, Hint::Threads),
        },
    }
    Ok(())
}

fn is_name(text: &str) -> bool {
    let is_word = text.chars().all(|c| c.is_ascii_alphanumeric() || c == '_');
    is_word && text.starts_with(|c: char| c.is_ascii_alphabetic()) && text.parse::<f64>().is_err()
}

impl Graph {
    /// Adds the input or the node of one statement, such as `t2=Clip(t1,0,6)`.
    pub fn add(&mut self, statement: &str) -> Result<()> {
        let parts =
            statement.split_once('=').and_then(|(names, call)| Some((names, call.strip_suffix(')')?.split_once('(')?)));
        let (names, (op, arguments)) = parts.context("expected NAME=OPERATOR(…)")?;
        let output: Vec<String> = names.split(',').map(|name| name.trim().into()).collect();
        let is_new = |name: &String| is_name(name) && self.tensor(name).is_none() && self.writer(name).is_none();
        ensure!(output.iter().all(is_new), "each tensor needs a name of its own, of letters and digits");
        ensure!(
            self.nodes.len() < MOST_NODES && self.tensors.len() < 8 * MOST_NODES,
            "a graph has at most {MOST_NODES} nodes"
        );
        if op.eq_ignore_ascii_case(INPUT) {
            return self.add_input(&output[0], arguments);
        }
        let known = || join(operators::ALL.iter().map(|operator| operator.full_name()), ", ");
        let operator = operators::named(op)
            .with_context(|| format!("`{}` is not {INPUT}, or one of {}", abridge(op, 60), known()))?;
        let mut node =
            Node { op_type: operator.name.into(), domain: operator.domain.into(), output, ..Node::default() };
        for argument in split(arguments, |c| c == ',') {
            ensure!(node.input.len() + node.attribute.len() < 256, "a node has too many arguments");
            match argument.split_once('=').filter(|(key, _)| is_name(key.trim())) {
                Some((key, value)) => node.attribute.push(attribute(operator.attributes, key.trim(), value.trim())?),
                None if argument.is_empty() || is_name(argument) => node.input.push(argument.into()),
                None => {
                    node.input.push(format!("#{}", self.tensors.len()));
                    self.tensors.push(tensor(format!("#{}", self.tensors.len()), argument)?);
                }
            }
        }
        while node.input.pop_if(|name| name.is_empty()).is_some() {}
        self.nodes.push(node);
        Ok(())
    }

    fn add_input(&mut self, name: &str, arguments: &str) -> Result<()> {
        let mut arguments = split(arguments, |c| c == ',');
        let mut input = Tensor { fed: true, ..tensor(name.into(), arguments.next().unwrap_or(""))? };
        for argument in arguments {
            input.dynamic = argument.strip_prefix("dynamic=").context("only dynamic= can follow an input")?.parse()?;
        }
        self.tensors.push(input);
        Ok(())
    }
}

fn float(text: &str) -> Result<f64> {
    text.trim().parse().map_err(|_| anyhow!("`{}` is not a number", abridge(text, 30)))
}

fn floats(text: &str) -> Result<Vec<f64>> {
    text.trim_start_matches('[').trim_end_matches(']').split_terminator(',').map(float).collect()
}

fn attribute(known: &[(&str, i32)], name: &str, value: &str) -> Result<Attribute> {
    let found = known.iter().find(|(own, _)| own.eq_ignore_ascii_case(name));
    let &(name, r#type) = found.with_context(|| format!("the operator has no attribute `{}`", abridge(name, 60)))?;
    let mut attribute = Attribute { name: name.into(), r#type, ..Attribute::default() };
    match r#type {
        Attribute::INT => attribute.i = Some(number(value)?),
        Attribute::FLOAT => attribute.f = Some(float(value)? as f32),
        Attribute::INTS => attribute.ints = numbers(&value.replace(' ', ""), "[]")?,
        Attribute::FLOATS => attribute.floats = floats(value)?.into_iter().map(|number| number as f32).collect(),
        _ => attribute.s = Some(value.into()),
    }
    Ok(attribute)
}

fn tensor(name: String, text: &str) -> Result<Tensor<'static>> {
    let mut parts: Vec<&str> = split(text, |c| c == ':').collect();
    let elements = parts.pop().unwrap_or("");
    let dtype =
        parts.first().and_then(|first| DType::named(first)).inspect(|_| _ = parts.remove(0)).unwrap_or(DType::F32);
    let (filling, implied) = match elements.strip_prefix("random(").and_then(|rest| rest.strip_suffix(')')) {
        Some(arguments) => (Filling::Random(random(arguments)?), None),
        None => {
            let values = floats(elements)?;
            let fits = |&value: &f64| dtype.is_float() || dtype.round(value) == value;
            ensure!(!values.is_empty() && values.iter().all(fits), "`{}` is not {dtype}", abridge(elements, 30));
            let implied = Vec::from_iter(elements.starts_with('[').then_some(values.len() as i64));
            (Filling::listed(values.into_iter().map(|value| dtype.round(value)).collect()), Some(implied))
        }
    };
    let shape = match parts[..] {
        [extents] => shape(extents)?,
        [] => implied.context("random elements need a shape, as in 1x3x8:random(-4,4)")?,
        _ => bail!("expected [TYPE:][SHAPE:]ELEMENTS, not `{}`", abridge(text, 60)),
    };
    Ok(Tensor::stored(name, Role::Given(filling), dtype, shape))
}

fn random(arguments: &str) -> Result<Random> {
    let mut arguments = arguments.split(',').map(str::trim);
    let mut end = || Ok::<_, anyhow::Error>(i32::try_from(number(arguments.next().unwrap_or(""))?)?);
    let mut random = Random::between(end()?, end()?);
    for argument in arguments {
        match argument.split_once('=') {
            Some(("step", value)) => random.step = float(value)? as f32,
            Some(("centre", value)) => random.centre = float(value)? as f32,
            Some(("one_in", value)) => random.one_in = number(value)?.try_into()?,
            Some(("seed", value)) => random.seed = number(value)?.try_into()?,
            _ => bail!("after the two ends of random come step, centre, one_in and seed"),
        }
    }
    let is_sound = random.low <= random.high && random.one_in > 0 && (random.step + random.centre).is_finite();
    ensure!(is_sound, "random needs ends in order, finite numbers, and a one_in of 1 or more");
    Ok(random)
}
