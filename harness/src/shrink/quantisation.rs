//! Drops the quantisation that a failure does not need, and makes its numbers plain.

use crate::edit::Edit;
use convict_core::neighbour::Number;
use convict_core::quantisation::{Bias, Quantisation, Quantiser};
use convict_core::{Case, DType};

pub fn candidates(case: &Case) -> Vec<Case> {
    let Some(own) = case.quantisation.as_deref() else { return vec![] };
    let base = case.with(Case::forget_literal);
    let mut all = vec![
        Quantisation { y: None, ..own.clone() },
        Quantisation { b: Bias::Product, ..own.clone() },
        Quantisation { fed: false, ..own.clone() },
    ];
    // A pool's two ends often have to stay alike.
    let count = own.quantisers().count();
    for change in CHANGES {
        for chosen in std::iter::once(0..count).chain((0..count).map(|nth| nth..nth + 1)) {
            let mut changed = own.clone();
            changed.quantisers_mut().take(chosen.end).skip(chosen.start).for_each(change);
            all.push(changed);
        }
    }
    let (mut signed_weights, mut one_type) = (own.clone(), own.clone());
    signed_weights.w.iter_mut().for_each(|w| retype(w, DType::I8));
    one_type.y.iter_mut().for_each(|y| retype(y, case.dtype));
    let changed = all.into_iter().chain([signed_weights, one_type]).filter(|one| one != own);
    let plain = [base.with(|case| case.set_type(DType::F32)), base.with(|case| case.quantise(case.dtype))];
    plain.into_iter().chain(changed.map(|one| Case { quantisation: Some(one.into()), ..base.clone() })).collect()
}

const CHANGES: [fn(&mut Quantiser); 9] = [
    |one| *one = Quantiser::plain(one.dtype),
    |one| {
        (one.per_channel, one.scales, one.zero_points) =
            (false, one.scales[..1].into(), one.zero_points.iter().take(1).copied().collect())
    },
    |one| one.zero_points = vec![0],
    |one| one.zero_points.truncate(1),
    |one| one.scales = vec![Number::new(1.0)],
    |one| rescale(one, |scale, first| scale / first.abs()),
    |one| rescale(one, |scale, _| scale.abs()),
    |one| rescale(one, |scale, first| if first.abs() > 1.0 { scale / 2.0 } else { scale * 2.0 }),
    |one| one.zero_points.iter_mut().for_each(|zero| *zero = (*zero).clamp(-10, 10)),
];

/// `change` gets each scale, and the first.
fn rescale(quantiser: &mut Quantiser, change: fn(f64, f64) -> f64) {
    let first = quantiser.scale(0);
    quantiser.scales.iter_mut().for_each(|scale| *scale = Number::new(change(scale.get(), first) as f32));
}

fn retype(quantiser: &mut Quantiser, dtype: DType) {
    if std::mem::replace(&mut quantiser.dtype, dtype) != dtype {
        quantiser.zero_points.iter_mut().for_each(|zero| *zero = zero.abs().min(10));
    }
}

/// Orders quantisations from simple to complicated.
pub fn weight(case: &Case) -> i64 {
    let one = |(_, quantiser): (&str, &Quantiser)| {
        let scales: f64 = quantiser
            .scales
            .iter()
            .map(|scale| 1.0 + scale.get().abs().log2().abs().ceil() + f64::from(scale.get() < 0.0))
            .sum();
        let zero_points: i64 = quantiser.zero_points.iter().map(|zero| zero.abs()).sum();
        scales as i64 + zero_points + i64::from(quantiser.per_channel) + i64::from(quantiser.zero_points.len() != 1)
    };
    case.quantisation.iter().flat_map(|quantisation| quantisation.quantisers()).map(one).sum()
}
