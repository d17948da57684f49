//! Turns bytes into cases. The same bytes always give the same case, and any bytes give one.

mod calls;
mod dice;
mod hostile;
mod invalid;
mod large;
mod layers;
mod long;
mod mutate;
mod narrowing;
mod neighbours;
mod networks;
mod quantised;
mod small;
mod substitute;
mod target;
mod transposed;
mod uniform;

pub use layers::{Window, usual_windows};
pub use narrowing::{Cell, Narrowing, Qdq, cell_of};
pub use quantised::output_step;
pub use substitute::substitutions;
pub use target::FuzzTarget;

use crate::neighbour::Kind;
use crate::oracle::Rule;
use crate::random::{bytes, mix};
use crate::schema::{Form, Reduce};
use crate::{Case, Hint, Isa, Op};
use arbitrary::{Arbitrary, Unstructured};
use dice::Dice;

crate::named_enum! {
    pub enum Tier {
        Small = "small",
        Layers = "layers",
        Networks = "networks",
        /// What no ONNX model can express.
        Calls = "calls",
        Large = "large",
        /// Small cases, with some layers and networks, and calls for the backends that take them.
        Mixed = "mixed",
    }
}

impl Tier {
    /// The one that generates cases like this one.
    pub fn of(case: &Case) -> Self {
        match case.plan() {
            _ if case.network.is_some() => Self::Networks,
            _ if !case.is_onnx() || case.engine().is_some() => Self::Calls,
            Ok(plan) if plan.is_large() => Self::Large,
            Ok(plan) if plan.is_layer() => Self::Layers,
            _ => Self::Small,
        }
    }

    pub fn has_small_cases(self) -> bool {
        matches!(self, Self::Small | Self::Calls | Self::Mixed)
    }
}

/// Any case of a run with no `--tier`.
impl<'a> Arbitrary<'a> for Case {
    fn arbitrary(bytes: &mut Unstructured<'a>) -> arbitrary::Result<Self> {
        Ok(Generator::new(Op::ALL, Tier::Mixed).with_neighbours().roll_bytes(bytes.bytes(bytes.len().min(DICE))?))
    }
}

crate::named_enum! {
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

/// In a mix, one case in so many is a layer, and twice as many are networks. Each costs as much as dozens of small ones.
const MIX: i64 = 64;
/// The shares of cases that are judged on a second run, and of layers and networks that get every core.
const SMALL_RERUN_PERCENT: i64 = 4;
const RERUN_PERCENT: i64 = 20;
const THREADS_PERCENT: i64 = 25;
/// The bytes that a case is rolled from. A network takes the most.
const DICE: usize = 384;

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
    /// Which cases the backend runs, if it takes calls.
    pub takes: Option<fn(&Case) -> bool>,
    /// Its streams make every rare choice far more often, so that several of them meet.
    pub is_flat: bool,
}

impl Generator {
    /// Nodes by themselves. Only small cases have MaxUnpool, the integer operators and the adaptive pools by themselves.
    pub fn new(ops: &[Op], tier: Tier) -> Self {
        let ops: Vec<Op> = ops.iter().copied().filter(|op| tier.has_small_cases() || can_grow(op)).collect();
        let tier = if tier.has_small_cases() && !ops.iter().any(|op| op.is_onnx()) { Tier::Calls } else { tier };
        Self { ops, neighbours: vec![], tier, narrowing: Narrowing::default(), takes: None, is_flat: false }
    }

    /// Those of its operators that its own tier has.
    fn own_ops(&self) -> Vec<Op> {
        self.ops.iter().copied().filter(|op| op.is_onnx() || self.tier == Tier::Calls).collect()
    }

    /// With every kind of neighbour, and with DequantizeLinear and QuantizeLinear around some nodes.
    pub fn with_neighbours(mut self) -> Self {
        let is_bare = matches!(self.tier, Tier::Layers | Tier::Large);
        self.narrowing.qdq = if is_bare { Qdq::Never } else { Qdq::Sometimes };
        Self { neighbours: if is_bare { vec![] } else { Kind::ALL.into() }, ..self }
    }

    /// Without the operators that `narrowing` leaves no case of. `None` if that is all of them.
    pub fn narrowed(&self, narrowing: Narrowing) -> Option<Self> {
        let ops: Vec<Op> = self.ops.iter().copied().filter(|&op| !narrowing.opsets_of(op).is_empty()).collect();
        Some(Self { ops, narrowing, ..self.clone() }).filter(|own| !own.own_ops().is_empty())
    }

    /// Whether `case` is within its narrowing. At an old opset, a large case may have an attribute too many.
    pub fn allows(&self, case: &Case) -> bool {
        let fits = match self.tier {
            Tier::Small | Tier::Calls | Tier::Mixed => true,
            Tier::Networks => {
                case.network.is_some() && case.windows().iter().any(|window| self.ops.contains(&window.op()))
            }
            Tier::Layers => Tier::of(case) == Tier::Layers,
            Tier::Large => case.plan().is_ok(),
        };
        fits && self.narrowing.allows(case)
    }

    /// An operator, the more often the more it has to get wrong. Runtimes have many kernels for Conv.
    fn op(&self, dice: &mut Dice, swarm: &small::Swarm) -> Op {
        let weight = |op: Op| match (op.schema().form, op.schema().reduce) {
            _ if op.schema().integer && !swarm.quantised => 0,
            _ if !op.is_onnx() && self.tier != Tier::Calls => 0,
            _ if op == Op::Conv => CONV_WEIGHT,
            _ if op == Op::ConvInteger => 2,
            (Form::Global, _) | (_, Reduce::Scatter) => 1,
            (_, Reduce::Norm) => 2,
            _ => 4,
        };
        let mut rounds =
            (0..CONV_WEIGHT).flat_map(|round| self.ops.iter().copied().filter(move |&op| weight(op) > round));
        let nth = dice.range(0..=rounds.clone().count() as i64 - 1);
        rounds.nth(nth as usize).unwrap_or_else(|| self.own_ops()[0])
    }

    /// The case that libFuzzer's bytes describe: a one-line case is itself, and other bytes are rolled as dice.
    pub fn decode(&self, bytes: &[u8]) -> Case {
        if let Some(case) = str::from_utf8(bytes).ok().and_then(|line| line.parse().ok()) {
            return case;
        }
        self.roll_bytes(bytes)
    }

    fn roll_bytes(&self, bytes: &[u8]) -> Case {
        let dice = &mut Dice::new(bytes);
        let part = self.part(dice);
        let own = part.as_ref().unwrap_or(self);
        let swarm = own.swarm(dice);
        own.roll(dice, &swarm)
    }

    /// The generator of the layers or the networks of a mix, if it is the turn of either. A network has any operator,
    /// so there are none where the operators have been narrowed.
    fn part(&self, dice: &mut Dice) -> Option<Self> {
        let has_all = Kind::ALL.iter().all(|kind| self.neighbours.contains(kind)) && self.narrowing.dtypes.is_empty();
        let tier = match Some(()).filter(|()| self.tier == Tier::Mixed).map(|()| dice.range(0..=MIX - 1))? {
            1 if self.narrowing.qdq != Qdq::Always => Tier::Layers,
            2 | 3 if has_all => Tier::Networks,
            _ => return None,
        };
        let qdq = if tier == Tier::Layers { Qdq::Never } else { self.narrowing.qdq };
        Self::new(&self.ops, tier).narrowed(Narrowing { qdq, ..self.narrowing.clone() })
    }

    /// Case `index` of the stream `seed`.
    pub fn nth(&self, seed: u64, index: u64) -> Case {
        self.alternative(seed, index, 0)
    }

    /// Another case that could stand at `index`. It has the same tier and swarm, and so fits the same model.
    pub fn alternative(&self, seed: u64, index: u64, nth: u64) -> Case {
        let part = self.part(&mut Dice::new(&bytes::<8>(mix(!seed, index))));
        let of_part = part.and_then(|part| part.attempts(seed, index, nth).take(8).find(|case| part.allows(case)));
        let own = || {
            self.attempts(seed, index, nth)
                .find(|case| self.allows(case))
                .or_else(|| self.attempts(seed, index, nth).next())
        };
        let case = of_part.or_else(own).expect("there is an attempt");
        self.call_in_place_of(&case, seed.wrapping_add(nth), index).unwrap_or(case)
    }

    fn attempts(&self, seed: u64, index: u64, alternative: u64) -> impl Iterator<Item = Case> {
        let of_block = bytes::<32>(mix(!mix(seed, 0), index / BLOCK));
        let swarm = self.swarm(&mut Dice::new(&of_block).flat_if(self.is_flat));
        let dice = (alternative * ATTEMPTS..).map(move |nth| bytes::<DICE>(mix(mix(seed, nth), index)));
        dice.take(ATTEMPTS as usize).map(move |own| self.roll(&mut Dice::new(&own).flat_if(self.is_flat), &swarm))
    }

    /// Case `index` of the stream `seed`, before any guide has had its say.
    pub fn nth_by(&self, strategy: Strategy, seed: u64, index: u64) -> Case {
        let uniform = strategy == Strategy::Uniform && matches!(self.tier, Tier::Small | Tier::Mixed);
        if uniform { self.uniform(seed, index) } else { self.nth(seed, index) }
    }

    fn swarm(&self, dice: &mut Dice) -> small::Swarm {
        let ops = self.own_ops();
        let integer = ops.iter().filter(|op| op.schema().integer).count();
        let percent = match (self.narrowing.qdq, integer) {
            _ if integer == ops.len() => 100,
            (Qdq::Always, _) => 100,
            (Qdq::Never, 0) => 0,
            _ => QUANTISED_PERCENT,
        };
        let swarm = small::Swarm::roll(dice, &ops, percent);
        if self.tier == Tier::Calls { swarm.for_calls(dice) } else { swarm }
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
        match self.tier {
            Tier::Large => large::case(dice, op, &self.narrowing),
            Tier::Layers => layers::case(dice, op, &self.narrowing),
            Tier::Networks => networks::case(dice, &self.narrowing).unwrap_or_else(|_| Case::plain(op, 1)),
            Tier::Calls => self.call(dice, op, swarm),
            Tier::Small | Tier::Mixed => self.small(dice, op, swarm),
        }
    }

    fn small(&self, dice: &mut Dice, op: Op, swarm: &small::Swarm) -> Case {
        let is_invalid = dice.percent(invalid::PERCENT) && !self.narrowing.valid_only;
        let valid = small::case(dice, op, swarm, &self.narrowing);
        let case = match () {
            () if is_invalid => self.break_rule(dice, valid, Rule::OF_ONNX),
            () if dice.percent(hostile::PERCENT) => hostile::extreme(dice, valid),
            () if dice.percent(long::PERCENT) => long::lengthen(dice, valid),
            () => self.surround(dice, valid, swarm.crowding * neighbours::PERCENT),
        };
        let mut case = Case { prefers_nchw: dice.percent(NCHW_PERCENT), ..case };
        case.hints.extend((dice.percent(SMALL_RERUN_PERCENT) && !is_invalid).then_some(Hint::Rerun));
        case
    }
}

fn can_grow(op: &Op) -> bool {
    op.schema().reduce != Reduce::Scatter && !op.schema().integer && op.is_onnx()
}

/// For a layer or a network.
fn present_as_programs_do(dice: &mut Dice, case: &mut Case) {
    let hints = [(Hint::Rerun, RERUN_PERCENT), (Hint::Threads, THREADS_PERCENT)];
    case.hints.extend(hints.into_iter().filter(|&(_, percent)| dice.percent(percent)).map(|(hint, _)| hint));
    case.isa = dice.weighted(&[(Isa::Native, 14), (Isa::Avx2, 2)]);
}
