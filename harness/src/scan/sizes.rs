//! The shapes of a model's inputs: what `--shape` gives, and a default for the rest.

use super::network::{Network, dimensions, fixed};
use anyhow::{Context, Result, bail, ensure};
use convict_core::case::{MAX_ELEMENTS, MAX_RANK};
use convict_core::onnx::proto::{Tensor, ValueInfo};
use convict_core::{abridge, join};
use std::collections::BTreeMap;
use std::ops::RangeInclusive;

/// The most sizes that are tried. Each takes about as long as a scan of one.
const MOST: usize = 256;
/// A range is tried this far at least, for the remainders of vector widths.
const LEAST: i64 = 16;

/// `--shape NAME=1x3x224x224` for an input, or `--shape NAME=8` for a symbolic dimension. Any extent may be a range.
#[derive(Clone)]
pub struct Given {
    name: String,
    extents: Vec<RangeInclusive<i64>>,
}

impl std::str::FromStr for Given {
    type Err = anyhow::Error;

    fn from_str(text: &str) -> Result<Self> {
        let (name, shape) = text.rsplit_once('=').context("expected NAME=SHAPE, such as input=1x3x224x224")?;
        let number = |text: &str| text.trim().parse().ok().filter(|number| (1..=MAX_ELEMENTS).contains(number));
        let range = |text: &str| {
            let (first, last) = text.split_once("..").unwrap_or((text, text));
            Some(number(first)?..=number(last)?).filter(|range| !range.is_empty())
        };
        let extents: Option<Vec<_>> = shape.split(['x', 'X', '×', ',']).map(range).collect();
        let expected = "a shape is up to 8 positive numbers or ranges, such as 1x3x224x224 or 31..34";
        Ok(Self { name: name.trim().into(), extents: extents.filter(|all| all.len() <= MAX_RANK).context(expected)? })
    }
}

/// One shape for each of the network's inputs.
#[derive(Clone)]
pub struct Size {
    /// The value of each range, such as `h=32`. Empty if there is none.
    pub label: String,
    pub shapes: Vec<Vec<i64>>,
}

pub struct Sizes {
    pub each: Vec<Size>,
    /// What was assumed, or left out.
    pub notes: Vec<String>,
    /// The user has given one whole size, so the model may be fixed to it.
    pub are_pinned: bool,
}

/// What an extent is called: its symbol, or its input and axis.
fn symbol(input: &ValueInfo, axis: usize) -> String {
    let own =
        dimensions(input).and_then(|all| all[axis].dim_param.clone()).filter(|name| !["", "?"].contains(&&**name));
    own.unwrap_or(format!("{}[{axis}]", input.name))
}

/// A batch of 1, of images with 3 channels and 224 pixels a side.
fn default(axis: usize, rank: usize) -> i64 {
    match (axis, rank) {
        (0, _) => 1,
        (1, 4..) => 3,
        (_, 4) => 224,
        _ => 32,
    }
}

type Ranges = BTreeMap<String, RangeInclusive<i64>>;

/// Adds what `given` says to `ranges`. Returns the input that it names, if it is not about a symbol.
fn bind<'a>(inputs: &[&'a ValueInfo], given: &Given, ranges: &mut Ranges) -> Result<Option<&'a str>> {
    let Given { name, extents } = given;
    let Some(input) = inputs.iter().find(|input| input.name == *name) else {
        let axes =
            inputs.iter().flat_map(|input| (0..dimensions(input).map_or(0, <[_]>::len)).map(move |axis| (input, axis)));
        let open = axes.filter(|&(input, axis)| dimensions(input).is_some_and(|all| fixed(&all[axis]).is_none()));
        let mut symbols: Vec<String> = open.map(|(input, axis)| symbol(input, axis)).collect();
        symbols.sort();
        symbols.dedup();
        let ([extent], true) = (&extents[..], symbols.contains(name)) else {
            let names = join(inputs.iter().map(|input| &input.name).chain(&symbols), ", ");
            bail!("the model has no input or single dimension `{name}`; it has {}", abridge(&names, 400))
        };
        ranges.insert(name.clone(), extent.clone());
        return Ok(None);
    };
    let rank = dimensions(input).map_or(extents.len(), <[_]>::len);
    ensure!(rank == extents.len(), "input `{name}` has {rank} axes, and --shape gives {}", extents.len());
    for (axis, extent) in extents.iter().enumerate() {
        let earlier = ranges.insert(symbol(input, axis), extent.clone());
        ensure!(earlier.is_none_or(|earlier| earlier == *extent), "`{}` is given two sizes", symbol(input, axis));
    }
    Ok(Some(&input.name))
}

impl Sizes {
    /// `samples` are the inputs of a data set beside the model, whose shapes come before the defaults.
    pub fn new(network: &Network, given: &[Given], samples: &[Tensor]) -> Result<Self> {
        let (mut ranges, mut ranks, mut defaults) = (Ranges::new(), BTreeMap::new(), Vec::new());
        for one in given {
            ranks.extend(bind(&network.inputs, one, &mut ranges)?.map(|name| (name, one.extents.len())));
        }
        let mut symbols: Vec<Vec<String>> = Vec::new();
        for (nth, input) in network.inputs.iter().enumerate() {
            let (name, declared, sample) = (&input.name, dimensions(input), samples.get(nth).map(|one| &one.dims));
            let rank = declared.map(<[_]>::len).or(ranks.get(&**name).copied()).or(sample.map(Vec::len));
            // What is no tensor has no shape to give.
            let rank = rank.or(input.tensor_type().is_none().then_some(0));
            let rank =
                rank.with_context(|| format!("input `{name}` declares no shape; give it with --shape {name}=AxBx…"))?;
            symbols.push((0..rank).map(|axis| symbol(input, axis)).collect());
            for (axis, symbol) in symbols[nth].iter().enumerate() {
                let own = declared.and_then(|all| fixed(&all[axis]));
                let extent = own.or(sample.and_then(|dims| dims.get(axis).copied())).unwrap_or(default(axis, rank));
                defaults.extend((own.is_none() && !ranges.contains_key(symbol)).then(|| format!("{symbol}={extent}")));
                ranges.entry(symbol.clone()).or_insert(extent..=extent);
            }
        }
        let source = if samples.is_empty() { "By default" } else { "As in test_data_set_0" };
        let assumed = format!("{source}: {}. --shape sets other sizes, or ranges.", abridge(&defaults.join(", "), 400));
        let mut notes = Vec::from_iter((!defaults.is_empty()).then_some(assumed));
        let size = |values: BTreeMap<&String, i64>| Size {
            label: join(values.iter().map(|(symbol, value)| format!("{symbol}={value}")), " "),
            shapes: symbols
                .iter()
                .map(|own| own.iter().map(|one| *values.get(one).unwrap_or(ranges[one].start())).collect())
                .collect(),
        };
        let each: Vec<Size> = combinations(&ranges, network.period(), &mut notes).into_iter().map(size).collect();
        Ok(Self { are_pinned: defaults.is_empty() && each.len() == 1, each, notes })
    }
}

/// The values of the ranges that are worth trying together.
fn combinations<'a>(ranges: &'a Ranges, period: i64, notes: &mut Vec<String>) -> Vec<BTreeMap<&'a String, i64>> {
    // The first period may be too small for some windows, so there are two.
    let enough = period.saturating_mul(2).clamp(LEAST, MOST as i64 - 1) as usize;
    let mut tried: Vec<(&String, Vec<i64>)> = Vec::new();
    for (symbol, range) in ranges.iter().filter(|(_, range)| range.start() != range.end()) {
        let mut values: Vec<i64> = range.clone().take(enough).chain([*range.end()]).collect();
        values.dedup();
        if values.len() < range.size_hint().0 {
            notes.push(format!(
                "Of {symbol}, the first {enough} sizes and the last are tried. The strides multiply to {period}."
            ));
        }
        tried.push((symbol, values));
    }
    let lengths = || tried.iter().map(|(_, values)| values.len());
    let all = lengths().fold(1, usize::saturating_mul);
    if all > MOST {
        notes.push("Each size of each range is tried, but not each combination of them.".into());
    }
    let one = |mut nth: usize| {
        let mut pick = |values: &[i64]| {
            let value = values[nth % values.len()];
            nth /= if all > MOST { 1 } else { values.len() };
            value
        };
        tried.iter().map(|(symbol, values)| (*symbol, pick(values))).collect()
    };
    (0..if all > MOST { lengths().max().unwrap_or(1) } else { all }).map(one).collect()
}
