//! The one-line form of a case (docs/cases.md). Printing and then parsing gives the same case.

mod graph;
mod neighbours;
mod quantisation;

pub use graph::statement;

use crate::backward::{Backward, INCOMING};
use crate::case::{MAX_ELEMENTS, Value};
use crate::recipe::Literal;
use crate::schema::AttrType;
use crate::tensor::{Role, Tensor};
use crate::{Attr, Case, DType, Data, Dynamic, Hint, Isa, Node, Operand, abridge, join};
use anyhow::{Context, Error, Result, anyhow, bail, ensure};
use std::fmt::{self, Write};
use std::str::FromStr;

impl fmt::Display for Case {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if let Some(network) = &self.network {
            return graph::write(f, self, &network.graph);
        }
        write!(f, "{} opset={} {}", self.op(), self.opset, self.dtype)?;
        let mut tensors = self.operands();
        tensors.retain(|tensor| tensor.role == Role::Operand);
        for tensor in &tensors {
            write!(f, " {}=", tensor.name)?;
            write_numbers(f, &tensor.shape, 'x', "scalar")?;
        }
        for (attr, value) in &self.node.attrs {
            write!(f, " {attr}=")?;
            match value {
                Value::Int(number) => write!(f, "{number}")?,
                Value::Ints(numbers) => write_numbers(f, numbers, ',', "none")?,
                Value::Text(text) => write_text(f, text)?,
            }
        }
        if self.node.indices {
            f.write_str(" indices")?;
        }
        if let Some(backward) = &self.backward {
            write!(f, " backward={}", join(&backward.gradients, ","))?;
            let misshapen = self.incoming_shape().filter(|_| !backward.excess.is_empty());
            misshapen.iter().try_for_each(|shape| write!(f, " {INCOMING}={}", join(shape, "x")))?;
        }
        for (key, side) in
            [("before", &self.before), ("after", &self.after)].into_iter().filter(|(_, side)| !side.is_empty())
        {
            write!(f, " {key}={}", neighbours::write(side, self.x.len()))?;
        }
        self.quantisation.iter().try_for_each(|own| quantisation::write(f, own))?;
        let declared = |tensor: &Tensor| match tensor.dynamic {
            Dynamic::None => tensor.name.to_string(),
            dynamic => format!("{}:{dynamic}", tensor.name),
        };
        let scales = self.quantisation.as_ref().is_some_and(|own| own.fed);
        let others = [("constants", self.feeds_constants), ("scales", scales)].into_iter().filter(|&(_, fed)| fed);
        let operands = tensors[1..].iter().filter(|tensor| tensor.fed).map(declared);
        let fed = join(operands.chain(others.map(|(name, _)| name.into())), ",");
        if !fed.is_empty() {
            write!(f, " fed={fed}")?;
        }
        if self.dynamic != Dynamic::None {
            write!(f, " dynamic={}", self.dynamic)?;
        }
        if self.channels_last {
            f.write_str(" channels_last")?;
        }
        if self.prefers_nchw {
            f.write_str(" prefer_nchw")?;
        }
        self.hints.iter().try_for_each(|hint| write!(f, " {hint}"))?;
        if self.isa != Isa::Native {
            write!(f, " isa={}", self.isa)?;
        }
        f.write_str(" data=")?;
        match &self.data {
            Data::Recipe(recipe, 0) => write!(f, "{recipe}"),
            Data::Recipe(recipe, seed) => write!(f, "{recipe}:{seed}"),
            Data::Literal(literal) => literal.0.iter().zip(self.tensors()).try_for_each(|(values, tensor)| {
                write!(f, "[{}]", join(values.iter().map(|&value| tensor.dtype.show(value)), ","))
            }),
        }
    }
}

fn write_numbers(f: &mut fmt::Formatter<'_>, numbers: &[i64], separator: char, empty: &str) -> fmt::Result {
    let Some((first, rest)) = numbers.split_first() else { return f.write_str(empty) };
    write!(f, "{first}")?;
    rest.iter().try_for_each(|number| write!(f, "{separator}{number}"))
}

/// The parser reads letters as capitals, so anything else, lower case included, is written as `%XX`.
fn write_text(f: &mut fmt::Formatter<'_>, text: &str) -> fmt::Result {
    if text.is_empty() {
        return f.write_char('%');
    }
    text.bytes().try_for_each(|byte| match byte {
        b'A'..=b'Z' | b'_' => f.write_char(byte.into()),
        _ => write!(f, "%{byte:02X}"),
    })
}

impl FromStr for Case {
    type Err = Error;

    fn from_str(line: &str) -> Result<Self> {
        // Comment lines may follow it, as in an artifact of a fuzz target.
        let line = line.split_once("\n#").map_or(line, |(case, _)| case);
        let line = line.trim_start_matches('\u{feff}').replace('×', "x").replace('−', "-");
        let (first, rest) = line.trim().split_once(char::is_whitespace).unwrap_or((line.trim(), ""));
        if first.eq_ignore_ascii_case(graph::WORD) {
            return graph::read(rest);
        }
        let line = tidy(&line);
        let mut words = line.split(' ').filter(|word| !word.is_empty());
        let op = words
            .next()
            .context("the case is empty")?
            .parse()
            .context("a case starts with its operator, or with Graph")?;
        let mut draft =
            Draft { case: Case::new(Node::new(op), vec![]), fed: "", quantisers: vec![], incoming: None, data: None };
        let mut seen = Vec::new();
        for word in words {
            let (key, value) = word.split_once('=').map_or((word, None), |(key, value)| (key, Some(value)));
            let key_seen = if DType::from_str(key).is_ok() { "the element type" } else { key };
            ensure!(!seen.contains(&key_seen), "{key_seen} is given twice");
            seen.push(key_seen);
            draft.read(key, value).with_context(|| format!("in `{}`", abridge(word, 60)))?;
        }
        ensure!(seen.contains(&"x"), "the case has no input shape, such as x=1x1x9");
        draft.finish()
    }
}

/// Lower case, with single spaces between words and none inside them.
fn tidy(line: &str) -> String {
    let line = line.to_ascii_lowercase();
    let mut tidy = String::with_capacity(line.len());
    for word in line.split_whitespace() {
        let digit = |c: char| c.is_ascii_digit();
        let continues_shape = tidy.ends_with(digit)
            && word.strip_prefix('x').is_some_and(|rest| rest.starts_with(digit))
            || tidy.strip_suffix('x').is_some_and(|rest| rest.trim_end().ends_with(digit)) && word.starts_with(digit);
        if continues_shape && tidy.ends_with(" x") {
            tidy.remove(tidy.len() - 2);
        }
        let continues = tidy.ends_with(['=', ',', ':', '+', '[']) || word.starts_with(['=', ',', ':', '+', '[', ']']);
        if !continues && !continues_shape {
            tidy.push(' ');
        }
        tidy.push_str(word);
    }
    tidy
}

/// A case whose words have been read, but for those that depend on other words.
struct Draft<'a> {
    case: Case,
    fed: &'a str,
    quantisers: Vec<(&'a str, &'a str)>,
    incoming: Option<Vec<i64>>,
    data: Option<&'a str>,
}

impl<'a> Draft<'a> {
    fn read(&mut self, key: &'a str, value: Option<&'a str>) -> Result<()> {
        let case = &mut self.case;
        match (key, value) {
            ("indices", None) => case.node.indices = true,
            ("channels_last", None) => case.channels_last = true,
            ("prefer_nchw", None) => case.prefers_nchw = true,
            (_, None) => match Hint::named(key) {
                Some(hint) => drop(case.hints.insert(hint)),
                None => {
                    let flags = || format!("indices, channels_last, prefer_nchw, {}", join(Hint::ALL, ", "));
                    case.dtype = key.parse().with_context(|| format!("expected KEY=VALUE, {} or a type", flags()))?
                }
            },
            ("qx" | "qw" | "qb" | "qy", Some(value)) => self.quantisers.push((key, value)),
            ("opset", Some(value)) => case.opset = number(value)?,
            ("x", Some(value)) => case.x = shape(value)?,
            ("w", Some(value)) => case.node.weights = Some(Operand::stored(shape(value)?)),
            ("b", Some(value)) => case.node.bias = Some(Operand::stored(shape(value)?)),
            ("before", Some(value)) => case.before = neighbours::read(value)?,
            ("after", Some(value)) => case.after = neighbours::read(value)?,
            ("backward", Some(value)) => {
                case.backward = Some(Backward::of(value.split(',').map(str::parse).collect::<Result<Vec<_>>>()?))
            }
            (INCOMING, Some(value)) => self.incoming = Some(shape(value)?),
            ("fed", Some(value)) => self.fed = value,
            ("dynamic", Some(value)) => case.dynamic = value.parse()?,
            ("isa", Some(value)) => case.isa = value.parse()?,
            ("data", Some(value)) => self.data = Some(value),
            (_, Some(value)) => {
                let attr: Attr = key.parse().context(
                    "expected opset, x, w, b, before, after, qx, qw, qb, qy, backward, dy, fed, dynamic, isa, data or an attribute",
                )?;
                let value = match attr.value_type() {
                    AttrType::Int => Value::Int(number(value)?),
                    AttrType::Ints => Value::Ints(numbers(value, "none")?),
                    AttrType::Text => Value::Text(text(value)?),
                };
                case.node.set(attr, value);
            }
        }
        Ok(())
    }

    fn finish(self) -> Result<Case> {
        let mut case = self.case;
        case.quantisation = quantisation::read(&self.quantisers, &case)?.map(Box::new);
        self.fed.split(',').filter(|name| !name.is_empty()).try_for_each(|name| feed(&mut case, name))?;
        if let Some(shape) = self.incoming {
            // The output's shape can be worked out only within the limits.
            case.check_limits()?;
            ensure!(shape.len() == case.x.len(), "{INCOMING} has as many axes as x");
            let excess = shape.iter().zip(case.node_output()).map(|(own, right)| own.saturating_sub(right)).collect();
            case.backward.as_mut().context("dy needs backward, such as backward=x")?.set_excess(excess);
        }
        if let Some(value) = self.data {
            case.data = data(value, &case).context("in data")?;
        }
        case.check_limits()?;
        Ok(case)
    }
}

/// Reads one item of `fed=`.
fn feed(case: &mut Case, text: &str) -> Result<()> {
    let (name, dynamic) = text.split_once(':').unwrap_or((text, "none"));
    match (name, &mut case.node.weights, &mut case.node.bias, &mut case.quantisation) {
        ("w", Some(operand), ..) | ("b", _, Some(operand), _) => {
            (operand.fed, operand.dynamic) = (true, dynamic.parse()?)
        }
        ("scales", .., Some(quantisation)) if name == text => quantisation.fed = true,
        ("constants", ..) if name == text => case.feeds_constants = true,
        _ => bail!("fed names `{}`, which is not this node's w or b, or its constants or scales", abridge(text, 20)),
    }
    Ok(())
}

fn number(text: &str) -> Result<i64> {
    text.parse().map_err(|_| anyhow!("`{}` is not a 64-bit integer", abridge(text, 30)))
}

fn numbers(text: &str, empty: &str) -> Result<Vec<i64>> {
    if text == empty {
        return Ok(vec![]);
    }
    text.trim_start_matches('[').trim_end_matches(']').split([',', 'x']).map(number).collect()
}

/// Reads `1x3x8`.
fn shape(text: &str) -> Result<Vec<i64>> {
    numbers(text, "scalar")
}

fn text(value: &str) -> Result<String> {
    if value == "%" {
        return Ok(String::new());
    }
    let mut parts = value.split('%');
    let mut bytes = parts.next().unwrap_or("").to_ascii_uppercase().into_bytes();
    for part in parts {
        let escape = part.split_at_checked(2).and_then(|(hex, rest)| Some((u8::from_str_radix(hex, 16).ok()?, rest)));
        let (byte, rest) = escape.context("% must be followed by two hexadecimal digits")?;
        bytes.push(byte);
        bytes.extend(rest.to_ascii_uppercase().bytes());
    }
    String::from_utf8(bytes).context("the text is not UTF-8")
}

fn data(text: &str, case: &Case) -> Result<Data> {
    let Some(lists) = text.strip_prefix('[') else {
        let (recipe, seed) = text.split_once(':').unwrap_or((text, "0"));
        let seed = seed.parse().map_err(|_| anyhow!("the seed `{}` is not a 32-bit number", abridge(seed, 30)))?;
        return Ok(Data::Recipe(recipe.parse()?, seed));
    };
    // The neighbours' constants have the node's type. Their shapes are not known to be sound yet.
    let types: Vec<DType> = case.operands().iter().map(|tensor| tensor.dtype).collect();
    let element = |slot: usize, text: &str| match (text.parse::<f64>(), *types.get(slot).unwrap_or(&case.node_type())) {
        (_, DType::I64) => Ok(number(text)?.clamp(-MAX_ELEMENTS, MAX_ELEMENTS) as f64),
        (Ok(value), dtype) if dtype.is_float() || dtype.round(value) == value => Ok(dtype.round(value)),
        (_, dtype) => bail!("`{}` is not a {dtype} value", abridge(text, 30)),
    };
    let lists = lists.strip_suffix(']').context("the last list has no closing ]")?.split("][").enumerate();
    let lists = lists.map(|(slot, list)| list.split_terminator(',').map(|text| element(slot, text)).collect());
    let lists = lists.collect::<Result<Vec<_>>>()?;
    Ok(Data::Literal(Literal::new(lists)))
}

impl serde::Serialize for Case {
    fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(self)
    }
}

impl<'de> serde::Deserialize<'de> for Case {
    fn deserialize<D: serde::Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        String::deserialize(deserializer)?.parse().map_err(|error| serde::de::Error::custom(format!("{error:#}")))
    }
}
