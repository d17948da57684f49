//! The shapes of a model's inputs: what `--shape` gives, and guesses for the rest.

use super::network::{Network, dimensions, fixed};
use anyhow::{Context, Result, bail, ensure};
use convict_core::case::{MAX_ELEMENTS, MAX_RANK};
use convict_core::onnx::proto::{INT64, Tensor, ValueInfo};
use convict_core::{abridge, join};
use std::collections::BTreeMap;
use std::ops::RangeInclusive;

/// The most sizes that are tried. Each takes about as long as a scan of one.
const MOST: usize = 256;
/// A range is tried this far at least, for the remainders of vector widths.
const LEAST: i64 = 16;
/// The extents that are tried for an open axis, until the model accepts one.
const GUESSES: [i64; 14] = [224, 32, 48, 64, 96, 128, 256, 288, 384, 512, 640, 1024, 4096, 16000];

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
#[derive(Clone, PartialEq)]
pub struct Size {
    /// The value of each range and of each open extent, such as `h=32`. Empty if there is none.
    pub label: String,
    pub shapes: Vec<Vec<i64>>,
}

/// A value for each open extent.
pub type Guess = BTreeMap<String, i64>;

/// What an open extent is taken to be.
#[derive(Clone, Copy)]
enum Open {
    /// A batch, or an image's channels.
    Usually(i64),
    /// It has this default. The last axis of an input is a length for sure, where another could be a batch.
    Length { default: i64, is_last: bool },
}

pub struct Sizes {
    /// Of each axis of each input.
    symbols: Vec<Vec<String>>,
    /// What the model, the user or a sample says.
    ranges: Ranges,
    open: BTreeMap<String, Open>,
    period: i64,
}

/// What an extent is called: its symbol, or its input and axis.
fn symbol(input: &ValueInfo, axis: usize) -> String {
    let own =
        dimensions(input).and_then(|all| all[axis].dim_param.clone()).filter(|name| !["", "?"].contains(&&**name));
    own.unwrap_or(format!("{}[{axis}]", input.name))
}

/// A batch of 1, of images with 224 pixels a side. The channels are those that the first convolution takes, or 3.
fn open(network: &Network, input: &ValueInfo, axis: usize, rank: usize) -> Open {
    let of_conv = |&nth: &usize| {
        let node = Some(network.node(nth)).filter(|node| node.is("Conv"))?;
        network.stored.get(node.input.get(1)?)?.dims.get(1)?.checked_mul(node.int("group").unwrap_or(1))
    };
    // A recurrent model's further input, whose batch is its second axis.
    let has_features = dimensions(input).and_then(|all| fixed(all.last()?)).is_some();
    let is_state = rank == 3 && has_features && network.inputs[0].name != input.name;
    // One token may become thousands of samples.
    let has_ids = input.tensor_type().is_some_and(|own| own.elem_type == INT64);
    let default = if rank == 4 {
        224
    } else if has_ids {
        16
    } else {
        32
    };
    match (axis, rank, network.readers(&input.name).iter().find_map(of_conv)) {
        (0, ..) => Open::Usually(1),
        _ if is_state => Open::Usually(1),
        (1, _, Some(channels @ 1..)) => Open::Usually(channels),
        (1, 4.., _) => Open::Usually(3),
        _ => Open::Length { default, is_last: axis + 1 == rank },
    }
}

type Ranges = BTreeMap<String, RangeInclusive<i64>>;

/// Adds what `given` says to `ranges`. Returns the input that it names, if it is not about a symbol.
fn bind<'a>(inputs: &'a [ValueInfo], given: &Given, ranges: &mut Ranges) -> Result<Option<&'a str>> {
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
    /// `samples` are the user's inputs, whose shapes hold where `--shape` says nothing.
    pub fn new(network: &Network, given: &[Given], samples: &[Tensor]) -> Result<Self> {
        let (mut ranges, mut ranks, mut opens) = (Ranges::new(), BTreeMap::new(), BTreeMap::new());
        for one in given {
            ranks.extend(bind(&network.inputs, one, &mut ranges)?.map(|name| (name, one.extents.len())));
        }
        let mut symbols: Vec<Vec<String>> = Vec::new();
        for (nth, input) in network.inputs.iter().enumerate() {
            let (name, declared) = (&input.name, dimensions(input));
            let sample = samples.iter().find(|sample| sample.name == *name).map(|sample| &sample.dims);
            let rank = declared.map(<[_]>::len).or(ranks.get(&**name).copied()).or(sample.map(Vec::len));
            // What is no tensor has no shape to give.
            let rank = rank.or(input.tensor_type().is_none().then_some(0));
            let rank =
                rank.with_context(|| format!("input `{name}` declares no shape; give it with --shape {name}=AxBx…"))?;
            symbols.push((0..rank).map(|axis| symbol(input, axis)).collect());
            for (axis, symbol) in symbols[nth].iter().cloned().enumerate() {
                match declared.and_then(|all| fixed(&all[axis])).or(sample.and_then(|dims| dims.get(axis).copied())) {
                    Some(extent) => _ = ranges.entry(symbol).or_insert(extent..=extent),
                    None => _ = opens.entry(symbol).or_insert(open(network, input, axis, rank)),
                }
            }
        }
        opens.retain(|symbol, _| !ranges.contains_key(symbol));
        Ok(Self { symbols, ranges, open: opens, period: network.period() })
    }

    /// The user has given one whole size, so the model may be fixed to it.
    pub fn are_pinned(&self) -> bool {
        self.open.is_empty() && self.ranges.values().all(|range| range.start() == range.end())
    }

    /// The likeliest comes first.
    pub fn guesses(&self) -> Vec<Guess> {
        let guess = |(length, only_last): (Option<i64>, bool)| {
            let extent = |open: Open| match open {
                Open::Usually(extent) => extent,
                Open::Length { is_last: false, .. } if only_last => 1,
                Open::Length { default, .. } => length.unwrap_or(default),
            };
            self.open.iter().map(|(symbol, &open)| (symbol.clone(), extent(open))).collect()
        };
        let lengths = [None].into_iter().chain(GUESSES.map(Some));
        let mut all: Vec<Guess> = Vec::new();
        for one in lengths.flat_map(|length| [(length, false), (length, true)]).map(guess) {
            all.extend((!all.contains(&one)).then_some(one));
        }
        all
    }

    fn is_length(&self, symbol: &str, extent: i64) -> bool {
        extent > 1 && matches!(self.open[symbol], Open::Length { .. })
    }

    /// The longest of the lengths in `guess`.
    pub fn length(&self, guess: &Guess) -> Option<i64> {
        guess.iter().filter(|&(symbol, &extent)| self.is_length(symbol, extent)).map(|(_, &extent)| extent).max()
    }

    /// `guess` with each length longer by `more`.
    pub fn longer(&self, guess: &Guess, more: i64) -> Guess {
        let more = |symbol: &str, extent: i64| if self.is_length(symbol, extent) { more } else { 0 };
        guess.iter().map(|(symbol, &extent)| (symbol.clone(), extent + more(symbol, extent))).collect()
    }

    /// The sizes of the user's ranges, with `guess` for the rest. `notes` gets what is left out.
    pub fn each(&self, guess: &Guess, notes: &mut Vec<String>) -> Vec<Size> {
        let size = |ranged: BTreeMap<&String, i64>| {
            let lengths = guess.iter().filter(|&(symbol, &extent)| self.is_length(symbol, extent));
            let values = BTreeMap::from_iter(lengths.map(|(symbol, &extent)| (symbol, extent)).chain(ranged));
            let extent = |one: &String| *values.get(one).or(guess.get(one)).unwrap_or_else(|| self.ranges[one].start());
            let shapes = self.symbols.iter().map(|own| own.iter().map(extent).collect()).collect();
            Size { label: join(values.iter().map(|(symbol, value)| format!("{symbol}={value}")), " "), shapes }
        };
        combinations(&self.ranges, self.period, notes).into_iter().map(size).collect()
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
