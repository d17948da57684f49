//! Turns bytes into cases. The same bytes always give the same case, and any bytes give one.

mod dice;
mod hostile;
mod invalid;
mod large;
mod long;
mod mutate;
mod narrowing;
mod neighbours;
mod quantised;
mod small;
mod substitute;
mod target;
mod transposed;
mod uniform;

pub use narrowing::{Cell, Narrowing, Qdq, cell_of};
pub use substitute::substitutions;
pub use target::FuzzTarget;

use convict_core::neighbour::Kind;
use convict_core::oracle::Rule;
use convict_core::random::{bytes, mix};
use convict_core::schema::{Form, Reduce};
use convict_core::{Case, Op};
use dice::Dice;

convict_core::named_enum! {
    pub enum Tier {
        Small = "small",
        Large = "large",
    }
}

convict_core::named_enum! {
    /// How small cases are chosen.
    pub enum Strategy {
        /// Aimed, and steered by the results so far.
        Guided = "guided",
        Aimed = "aimed",
        Uniform = "uniform",
    }
}

/// The share of small cases that ask for NCHW.
const NCHW_PERCENT: i64 = 30;
/// The share of blocks that are quantised, where float cases are wanted too.
const QUANTISED_PERCENT: i64 = 30;
/// The highest weight of an operator. A global pool has 1.
const CONV_WEIGHT: u32 = 10;

/// How often a case that cannot be narrowed as it is built is rolled again.
const ATTEMPTS: u64 = 1000;

/// Consecutive cases that share their swarm: an opset, an instruction set, and the features that are switched off.
pub const BLOCK: u64 = 64;

#[derive(Clone, Debug)]
pub struct Generator {
    pub ops: Vec<Op>,
    /// The kinds of neighbour that small cases may get.
    pub neighbours: Vec<Kind>,
    pub tier: Tier,
    pub narrowing: Narrowing,
}

impl Generator {
    /// Nodes by themselves. The large tier leaves out MaxUnpool and the integer operators, whose inputs cannot be sparse.
    pub fn new(ops: &[Op], tier: Tier) -> Self {
        let can_grow = |op: &Op| op.schema().reduce != Reduce::Scatter && !op.schema().integer;
        let ops = ops.iter().copied().filter(|op| tier == Tier::Small || can_grow(op)).collect();
        Self { ops, neighbours: vec![], tier, narrowing: Narrowing::default() }
    }

    /// With every kind of neighbour, and with DequantizeLinear and QuantizeLinear around some nodes.
    pub fn with_neighbours(mut self) -> Self {
        self.narrowing.qdq = if self.tier == Tier::Small { Qdq::Sometimes } else { Qdq::Never };
        Self { neighbours: if self.tier == Tier::Small { Kind::ALL.into() } else { vec![] }, ..self }
    }

    /// Without the operators that `narrowing` leaves no case of. `None` if that is all of them.
    pub fn narrowed(&self, narrowing: Narrowing) -> Option<Self> {
        let ops: Vec<Op> = self.ops.iter().copied().filter(|&op| !narrowing.opsets_of(op).is_empty()).collect();
        (!ops.is_empty()).then(|| Self { ops, narrowing, ..self.clone() })
    }

    /// Whether `case` is within its narrowing. At an old opset, a large case may have an attribute too many.
    pub fn allows(&self, case: &Case) -> bool {
        self.narrowing.allows(case) && (self.tier == Tier::Small || case.plan().is_ok())
    }

    /// An operator, the more often the more it has to get wrong. Runtimes have many kernels for Conv.
    fn op(&self, dice: &mut Dice, swarm: &small::Swarm) -> Op {
        let weight = |op: Op| match (op.schema().form, op.schema().reduce) {
            _ if op.schema().integer && !swarm.quantised => 0,
            _ if op == Op::Conv => CONV_WEIGHT,
            _ if op == Op::ConvInteger => 2,
            (Form::Global, _) | (_, Reduce::Scatter) => 1,
            (_, Reduce::Norm) => 2,
            _ => 4,
        };
        let mut rounds =
            (0..CONV_WEIGHT).flat_map(|round| self.ops.iter().copied().filter(move |&op| weight(op) > round));
        let nth = dice.range(0..=rounds.clone().count() as i64 - 1);
        rounds.nth(nth as usize).unwrap_or(self.ops[0])
    }

    /// The case that libFuzzer's bytes describe: a one-line case is itself, and other bytes are rolled as dice.
    pub fn decode(&self, bytes: &[u8]) -> Case {
        if let Some(case) = str::from_utf8(bytes).ok().and_then(|line| line.parse().ok()) {
            return case;
        }
        let dice = &mut Dice::new(bytes);
        let swarm = self.swarm(dice);
        self.roll(dice, &swarm)
    }

    /// Case `index` of the stream `seed`.
    pub fn nth(&self, seed: u64, index: u64) -> Case {
        let swarm = self.swarm(&mut Dice::new(&bytes::<32>(mix(!mix(seed, 0), index / BLOCK))));
        let attempt = |nth: u64| self.roll(&mut Dice::new(&bytes::<320>(mix(mix(seed, nth), index))), &swarm);
        (0..ATTEMPTS).map(attempt).find(|case| self.allows(case)).unwrap_or_else(|| attempt(0))
    }

    /// Case `index` of the stream `seed`, before any guide has had its say.
    pub fn nth_by(&self, strategy: Strategy, seed: u64, index: u64) -> Case {
        let uniform = strategy == Strategy::Uniform && self.tier == Tier::Small;
        if uniform { self.uniform(seed, index) } else { self.nth(seed, index) }
    }

    fn swarm(&self, dice: &mut Dice) -> small::Swarm {
        let integer = self.ops.iter().filter(|op| op.schema().integer).count();
        let percent = match (self.narrowing.qdq, integer) {
            _ if integer == self.ops.len() => 100,
            (Qdq::Always, _) => 100,
            (Qdq::Never, 0) => 0,
            _ => QUANTISED_PERCENT,
        };
        small::Swarm::roll(dice, &self.ops, percent)
    }

    /// `valid` with one of `rules` broken, and now and then presented so that a runtime may skip its checks.
    fn break_rule(&self, dice: &mut Dice, valid: Case, rules: &[Rule]) -> Case {
        let case = invalid::break_one_rule(dice, valid, rules);
        let case = if case.plan().is_err() { hostile::hide_rank(dice, case) } else { case };
        self.surround(dice, case, neighbours::PERCENT)
    }

    fn surround(&self, dice: &mut Dice, case: Case, percent: i64) -> Case {
        let wanted = !self.neighbours.is_empty() && dice.percent(percent);
        if wanted { neighbours::surround(dice, case, &self.neighbours) } else { case }
    }

    fn roll(&self, dice: &mut Dice, swarm: &small::Swarm) -> Case {
        let op = self.op(dice, swarm);
        if self.tier == Tier::Large {
            return large::case(dice, op, &self.narrowing);
        }
        let is_invalid = dice.percent(invalid::PERCENT) && !self.narrowing.valid_only;
        let valid = small::case(dice, op, swarm, &self.narrowing);
        let case = match () {
            () if is_invalid => self.break_rule(dice, valid, Rule::ALL),
            () if dice.percent(hostile::PERCENT) => hostile::extreme(dice, valid),
            () if dice.percent(long::PERCENT) => long::lengthen(dice, valid),
            () => self.surround(dice, valid, swarm.crowding * neighbours::PERCENT),
        };
        Case { prefers_nchw: dice.percent(NCHW_PERCENT), ..case }
    }
}
