//! Scales and zero points, as quantisation tools write them and as the specification merely allows.
//!
//! Every scale is a power of two, so the value before the last rounding is exact.

use super::dice::Dice;
use crate::neighbour::Number;
use crate::oracle::Plan;
use crate::quantisation::{Bias, PER_CHANNEL_OPSET, Quantisation, Quantiser};
use crate::schema::Reduce;
use crate::{Case, DType, Op};

/// The opsets of quantised blocks: those in which the operators changed, and more often those that tools write.
pub const OPSETS: &[i64] = &[13, 13, 13, 10, 11, 12, 19, 19, 19, 21, 21, 21, 22, 22, 23, 24, 25, 28];

/// Replaces the numbers of a valid case, if it is quantised.
pub fn roll(dice: &mut Dice, case: &mut Case) {
    let (Some(_), Ok(plan)) = (&case.quantisation, case.plan()) else { return };
    let (op, qdq) = (case.op(), case.is_qdq());
    let by_channel = qdq && case.opset >= PER_CHANNEL_OPSET;
    let (scale, several) = (dice.pick(&[1.0, 1.0, 0.5, 0.25, 2.0]), by_channel && dice.percent(4));
    // Padding holds the zero point, and in ConvInteger an int8 input is the factor that must stay small.
    let zero_points = if (op, case.dtype) == (Op::ConvInteger, DType::I8) {
        &[0, -5, 10]
    } else {
        zero_points_of_activation(case.dtype)
    };
    let x = quantiser(dice, case, case.dtype, scale, several, zero_points);
    let w = op.schema().weighted().then(|| weights(dice, case, by_channel || !qdq));
    let b = match dice.weighted(&[(0, 14), (1, 4), (2, 2)]) {
        _ if !qdq || case.node.bias.is_none() => Bias::Product,
        0 if !x.per_channel => Bias::Product,
        2 => Bias::Float,
        _ => Bias::Own(Quantiser::new(DType::I32, dice.pick(&[4.0, 0.125, 1.0]), 0)),
    };
    let step = output_step(case, &plan, &x, w.as_ref()) * dice.pick(&[1.0, 0.5, 2.0]);
    let y = match () {
        () if op == Op::ConvInteger || qdq && dice.percent(15) => None,
        () if w.is_none() && !x.zero_points.is_empty() && dice.percent(50) => Some(x.clone()),
        () => Some(output(dice, case, step, by_channel)),
    };
    case.quantisation = Some(Quantisation { x, w, b, y, fed: dice.percent(4) }.into());
}

/// About a 64th of an ordinary output, so that few outputs saturate and few round to the zero point.
pub fn output_step(case: &Case, plan: &Plan, x: &Quantiser, w: Option<&Quantiser>) -> f32 {
    let growth = match case.op().schema().reduce {
        Reduce::Dot => 2.0 * (plan.terms() as f64).sqrt() * w.map_or(1.0, |w| w.scale(0).abs()),
        Reduce::Norm => (plan.terms() as f64).powf(1.0 / case.node.p() as f64) / 2.0,
        _ => 1.0,
    };
    (x.scale(0).abs() * growth).log2().round().exp2() as f32
}

fn zero_points_of_activation(dtype: DType) -> &'static [i64] {
    if dtype == DType::U8 { &[0, 0, 128, 128, 10, 3, 201, 255] } else { &[0, 0, 0, -128, -5, 10, 127] }
}

fn weights(dice: &mut Dice, case: &Case, by_channel: bool) -> Quantiser {
    let (dtype, scale) = (dice.weighted(&[(DType::I8, 7), (DType::U8, 3)]), dice.pick(&[1.0, 1.0, 0.5, 0.125]));
    let zero_points: &[i64] = if dtype == DType::I8 { &[0, 0, 0, 0, 0, 0, 2, -4] } else { &[0, 128, 128, 4] };
    let several = by_channel && dice.percent(40);
    quantiser(dice, case, dtype, scale, several, zero_points)
}

fn output(dice: &mut Dice, case: &Case, scale: f32, by_channel: bool) -> Quantiser {
    let dtype = if dice.percent(15) { dice.pick(&[DType::U8, DType::I8]) } else { case.dtype };
    let several = by_channel && dice.percent(4);
    let mut quantiser = quantiser(dice, case, dtype, scale, several, zero_points_of_activation(dtype));
    if dtype == DType::I8 && quantiser.zero_points.is_empty() {
        quantiser.zero_points.push(0);
    }
    quantiser
}

/// Around `scale` and one of `zero_points`.
fn quantiser(
    dice: &mut Dice,
    case: &Case,
    dtype: DType,
    scale: f32,
    per_channel: bool,
    zero_points: &[i64],
) -> Quantiser {
    // Three numbers do not repeat with the width of a vector.
    let factors: &[f32] =
        if per_channel { dice.pick(&[&[1.0, 2.0, 0.5][..], &[1.0, 0.25, 0.5], &[1.0]]) } else { &[1.0] };
    let (sign, zero) = (if dice.percent(2) { -1.0 } else { 1.0 }, dice.pick(zero_points));
    let mut scales: Vec<Number> = factors.iter().map(|factor| Number::new(sign * scale * factor)).collect();
    if case.op() == Op::ConvInteger {
        scales = vec![Number::new(1.0)];
    }
    let zero_points = match () {
        () if zero == 0 && case.op() != Op::QLinearConv && dice.percent(20) && (case.is_qdq() || !per_channel) => {
            vec![]
        }
        () if per_channel && dice.percent(25) => vec![zero, zero + if zero > 100 { -2 } else { 2 }],
        () => vec![zero],
    };
    Quantiser { dtype, scales, zero_points, per_channel }
}
