//! Makes a new case out of an old one, by taking one aspect from a fresh case or nudging one number.

use super::dice::Dice;
use super::{Generator, Tier, quantised, small};
use crate::edit::Edit;
use crate::oracle::{Plan, Rule};
use crate::random::{bytes, mix};
use crate::{Attr, Case, Data};

impl Generator {
    /// `case` with one of `rules` broken, if it is a valid, small node by itself that allows it.
    pub fn spoil(&self, case: Case, rules: &[Rule], seed: u64) -> Case {
        let fits = !case.has_neighbours() && case.plan().is_ok() && Tier::of(&case) == Tier::Small;
        if fits { self.break_rule(&mut Dice::new(&bytes::<128>(seed)), case, rules) } else { case }
    }

    /// A valid neighbour of `case`, or a fresh case: one time in four, and where there is no neighbour.
    pub fn mutate(&self, case: &Case, seed: u64) -> Case {
        let random = bytes::<128>(mix(seed, 1));
        let dice = &mut Dice::new(&random);
        // Any change moves a large case off its boundary.
        if !self.tier.has_small_cases() || !self.ops.contains(&case.op()) || dice.percent(25) {
            return self.nth(seed, 0);
        }
        let tier = if case.op().is_onnx() { self.tier } else { Tier::Calls };
        let fresh = Self { ops: vec![case.op()], tier, ..self.clone() }.nth(seed, 0);
        if [case, &fresh].iter().any(|case| case.plan().is_err() || !Tier::of(case).has_small_cases()) {
            return self.nth(seed, 0);
        }
        let mut mutant = case.clone();
        if matches!(mutant.data, Data::Literal(_)) {
            mutant.data = fresh.data.clone();
        }
        for _ in 0..dice.range(1..=4) {
            let changed = mutant.with(|case| change(dice, case, &fresh));
            mutant = if changed.check_limits().is_ok() && Plan::new(&changed).is_ok_and(|plan| !plan.is_empty()) {
                changed
            } else {
                mutant
            };
        }
        small::fit(&mut mutant);
        if mutant == *case || mutant.check_limits().is_err() || !self.allows(&mutant) { fresh } else { mutant }
    }
}

fn change(dice: &mut Dice, case: &mut Case, donor: &Case) {
    let axis = dice.range(0..=case.rank() as i64 - 1) as usize;
    match dice.range(0..=9) {
        0 if donor.has_neighbours() => (case.before, case.after) = (donor.before.clone(), donor.after.clone()),
        0 => case.data = donor.data.clone(),
        1 if case.quantisation.is_some() => quantised::roll(dice, case),
        1 => case.dtype = dice.pick(&small::types(case.op(), case.opset)),
        2 => case.opset = donor.opset,
        3 => {
            (case.dynamic, case.channels_last, case.isa) = (donor.dynamic, donor.channels_last, donor.isa);
            case.hints = donor.hints.clone();
        }
        4 => {
            let groups = donor.node.group();
            case.x[0] = donor.x[0];
            case.node.bias = donor.node.bias.clone();
            case.set_channels(groups, donor.x[1] / groups, donor.filters() / groups);
        }
        5 => {
            let attr = dice.pick(&[Attr::CeilMode, Attr::CountIncludePad, Attr::StorageOrder]);
            case.node.set(attr, i64::from(!case.node.flag(attr)));
        }
        6 if donor.prefers_nchw != case.prefers_nchw => case.prefers_nchw = donor.prefers_nchw,
        6 => case.node.indices = !case.node.indices,
        7 => case.set_axis_params(axis, donor.axis_params(donor.rank() - 1)),
        _ => {
            let mut params = case.axis_params(axis);
            let numbers = [
                &mut params.size,
                &mut params.kernel,
                &mut params.stride,
                &mut params.dilation,
                &mut params.pad_begin,
                &mut params.pad_end,
            ];
            *numbers[dice.range(0..=5) as usize] += dice.pick(&[1, -1]);
            case.set_axis_params(axis, params);
        }
    }
}
