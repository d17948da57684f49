//! `convict generate`

use super::{Found, print_if_read, values};
use crate::generate::{Generator, Narrowing, Qdq, Tier};
use anyhow::{Context, Result, bail, ensure};
use convict_core::neighbour::Kind;
use convict_core::quantisation::{DEQUANTIZE, QUANTIZE};
use convict_core::schema::NEWEST_KNOWN;
use convict_core::{DType, Op, join};
use std::collections::BTreeSet;
use std::ops::RangeInclusive;
use std::path::PathBuf;

/// Which cases are generated.
#[derive(clap::Args)]
pub struct Scope {
    /// The operators to generate, with commas between, and any neighbours for them, such as Conv,Pad,Relu,QuantizeLinear. Default: all
    #[arg(long, value_delimiter = ',', value_parser = values::parse::<Name>)]
    ops: Vec<Name>,
    /// small, layers, networks, calls for what ONNX cannot express, or large for sizes around 2^24, 2^31 and 2^32. `mixed` has all but the last
    #[arg(long, default_value = "mixed", value_parser = values::parse::<Tier>)]
    tier: Tier,
    /// Only these element types, such as float32,float16
    #[arg(long, value_delimiter = ',', value_parser = values::parse::<DType>)]
    dtypes: Vec<DType>,
    /// Only these opsets, such as 11,13..17
    #[arg(long, value_delimiter = ',', value_parser = |text: &str| values::range(text, 1..=NEWEST_KNOWN))]
    opsets: Vec<RangeInclusive<i64>>,
    /// Only these numbers of spatial axes, from 1 to 3
    #[arg(long, value_delimiter = ',', value_parser = |text: &str| values::range(text, 1..=3))]
    ranks: Vec<RangeInclusive<i64>>,
    /// No invalid nodes
    #[arg(long)]
    valid_only: bool,
}

/// What `--ops` can name.
#[derive(Clone, Copy, PartialEq)]
enum Name {
    Op(Op),
    Neighbour(Kind),
    Qdq,
}

impl std::str::FromStr for Name {
    type Err = anyhow::Error;

    fn from_str(text: &str) -> Result<Self> {
        let neighbours = join(Kind::ALL.iter().filter(|kind| **kind != Kind::MaxPool), ", ");
        match (text.parse(), text.parse()) {
            (Ok(op), _) => Ok(Self::Op(op)),
            (_, Ok(kind)) => Ok(Self::Neighbour(kind)),
            _ if [QUANTIZE, DEQUANTIZE].iter().any(|name| name.eq_ignore_ascii_case(text.trim())) => Ok(Self::Qdq),
            (Err(error), _) => bail!("{error}, of the neighbours {neighbours}, or {QUANTIZE} or {DEQUANTIZE}"),
        }
    }
}

impl Scope {
    /// Whether it leaves out some of the small tier's cases.
    pub fn is_narrowed(&self) -> bool {
        !(self.ops.is_empty() && self.dtypes.is_empty() && self.opsets.is_empty() && self.ranks.is_empty())
    }

    fn names(&self, name: Name) -> bool {
        self.ops.is_empty() || self.ops.contains(&name)
    }

    /// With no float operator beside it, QuantizeLinear stands for every float node that it can follow.
    fn qdq(&self) -> Qdq {
        match self.names(Name::Qdq) && !matches!(self.tier, Tier::Layers | Tier::Large) {
            true if self.ops.is_empty()
                || self.ops.iter().any(|name| matches!(name, Name::Op(op) if !op.schema().integer)) =>
            {
                Qdq::Sometimes
            }
            true => Qdq::Always,
            false => Qdq::Never,
        }
    }

    pub fn generator(&self) -> Result<Generator> {
        let wanted = |op: &Op| self.names(Name::Op(*op)) || self.qdq() == Qdq::Always && !op.schema().integer;
        let mut generator =
            Generator::new(&Op::ALL.iter().copied().filter(wanted).collect::<Vec<_>>(), self.tier).with_neighbours();
        // A MaxPool is only ever the neighbour of a MaxUnpool.
        generator.neighbours.retain(|&kind| match kind {
            Kind::MaxPool => wanted(&Op::MaxPool) && wanted(&Op::MaxUnpool),
            _ => self.names(Name::Neighbour(kind)),
        });
        let all = Generator::new(Op::ALL, self.tier).ops;
        ensure!(
            !generator.ops.is_empty(),
            "--ops names none of the {} tier's operators: {}",
            self.tier,
            join(all, ", ")
        );
        let narrowing = self.narrowing();
        let tier = if self.tier == Tier::Mixed { Tier::Small } else { self.tier };
        let none = format!("no {} case of {} fits{narrowing}", tier, join(&generator.ops, ", "));
        generator.narrowed(narrowing).filter(|narrowed| narrowed.allows(&narrowed.nth(0, 0))).context(none)
    }

    fn narrowing(&self) -> Narrowing {
        let sorted =
            |ranges: &[RangeInclusive<i64>]| ranges.iter().cloned().flatten().collect::<BTreeSet<_>>().into_iter();
        Narrowing {
            dtypes: DType::ALL.iter().copied().filter(|dtype| self.dtypes.contains(dtype)).collect(),
            opsets: sorted(&self.opsets).collect(),
            ranks: sorted(&self.ranks).map(|rank| rank as usize).collect(),
            valid_only: self.valid_only,
            qdq: self.qdq(),
            lacking: BTreeSet::new(),
        }
    }
}

#[derive(clap::Args)]
pub struct Arguments {
    #[command(flatten)]
    scope: Scope,
    #[arg(long, value_name = "N", default_value_t = 10)]
    cases: u64,
    #[arg(long, value_name = "N", default_value_t = 0)]
    seed: u64,
    /// Also write each as a backend-test folder in here, named by its number
    #[arg(long, value_name = "DIR")]
    to: Option<PathBuf>,
}

pub fn run(arguments: &Arguments) -> Result<Found> {
    let generator = arguments.scope.generator()?;
    for number in 0..arguments.cases {
        let case = generator.nth(arguments.seed, number);
        if let Some(folder) = &arguments.to {
            crate::export::write(&folder.join(format!("{number:06}")), crate::export::backend_test(&[&case]))?;
        }
        if !print_if_read(&format!("{case}\n"))? && arguments.to.is_none() {
            break;
        }
    }
    Ok(Found::NothingNew)
}
