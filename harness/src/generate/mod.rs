//! Turns bytes into cases. The same bytes always give the same case, and any bytes give one.

mod dice;
mod invalid;
mod large;
mod mutate;
mod small;
mod uniform;

use convict_core::random::{bytes, mix};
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
        /// Aimed, with mutants of the cases that reached something new, and fewer whose result is sure.
        Guided = "guided",
        Aimed = "aimed",
        Uniform = "uniform",
    }
}

/// Consecutive cases that share their swarm: an opset, an instruction set, and the features that are switched off.
pub const BLOCK: u64 = 64;

#[derive(Clone, Debug)]
pub struct Generator {
    pub ops: Vec<Op>,
    pub tier: Tier,
}

impl Generator {
    /// The case that libFuzzer's bytes describe: a one-line case is itself, and other bytes are rolled as dice.
    pub fn decode(&self, bytes: &[u8]) -> Case {
        if let Some(case) = str::from_utf8(bytes).ok().and_then(|line| line.parse().ok()) {
            return case;
        }
        let dice = &mut Dice::new(bytes);
        let swarm = small::Swarm::roll(dice, &self.ops);
        self.roll(dice, &swarm)
    }

    /// Case `index` of the stream `seed`.
    pub fn nth(&self, seed: u64, index: u64) -> Case {
        let swarm = small::Swarm::roll(&mut Dice::new(&bytes::<32>(mix(!mix(seed, 0), index / BLOCK))), &self.ops);
        self.roll(&mut Dice::new(&bytes::<160>(mix(mix(seed, 0), index))), &swarm)
    }

    /// Case `index` of the stream `seed`, before any guide has had its say.
    pub fn nth_by(&self, strategy: Strategy, seed: u64, index: u64) -> Case {
        let uniform = strategy == Strategy::Uniform && self.tier == Tier::Small;
        if uniform { self.uniform(seed, index) } else { self.nth(seed, index) }
    }

    fn roll(&self, dice: &mut Dice, swarm: &small::Swarm) -> Case {
        let op = dice.pick(&self.ops);
        match self.tier {
            Tier::Large => large::case(dice, op),
            Tier::Small if dice.percent(invalid::PERCENT) => {
                let valid = small::case(dice, op, swarm);
                invalid::break_one_rule(dice, valid)
            }
            Tier::Small => small::case(dice, op, swarm),
        }
    }
}
