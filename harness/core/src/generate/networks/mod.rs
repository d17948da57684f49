//! Small networks, made as people make them: blocks of float layers, which are then calibrated and quantised.

mod blocks;
mod forms;
mod quantiser;

use super::dice::Dice;
use super::{Narrowing, present_as_programs_do};
use crate::tensor::Random;
use crate::{Case, Dynamic};
use anyhow::Result;

/// The share of networks whose last Conv has weights of the wrong rank.
const INVALID_PERCENT: i64 = 2;

/// One float node.
struct Layer {
    name: String,
    op: &'static str,
    inputs: Vec<String>,
    weights: Option<Weights>,
    /// Its other arguments, as a one-line case writes them.
    arguments: String,
}

#[derive(Clone)]
struct Weights {
    shape: Vec<i64>,
    values: Random,
    bias: Option<Random>,
    filters: i64,
}

struct FloatNetwork {
    opset: i64,
    input: (Vec<i64>, Random),
    dynamic: Dynamic,
    layers: Vec<Layer>,
    outputs: Vec<String>,
}

/// The error is that of a choice which does not fit the others, and is rare.
pub fn case(dice: &mut Dice, narrowing: &Narrowing) -> Result<Case> {
    let opset = dice.pick(if narrowing.opsets.is_empty() { &[17, 17, 13, 18, 21, 21, 22] } else { &narrowing.opsets });
    let rank = dice.weighted(&[(2, 16), (1, 3), (3, 1)]);
    let (form, rank) = (forms::Form::roll(dice, narrowing), narrowing.rank(dice, rank));
    let is_invalid = dice.percent(INVALID_PERCENT) && !narrowing.valid_only;
    let float = blocks::network(dice, opset, rank, form.is_quantised(), is_invalid);
    let mut case = Case::of_graph(form.write(dice, &float)?, opset)?;
    present_as_programs_do(dice, &mut case);
    Ok(case)
}
