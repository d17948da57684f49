//! The cases that differ from one in a single thing, for testing the words of a trigger.

use super::candidates::PASSES;
use crate::edit::{AxisParams, Edit};
use crate::features::{Feature, Features, Profile, of_axis};
use crate::judge::Subject;
use crate::signature::{Qualifier, Trigger, Word};
use convict_core::backward::Backward;
use convict_core::neighbour::Kind;
use convict_core::oracle::{Axis, Plan};
use convict_core::{Attr, AutoPad, Case, DType, Data, Dynamic, Isa, Neighbour, Operand, Recipe};

/// The valid cases nearest to `subject` that lack `word`, best first. They keep as much of `keep` as they can.
pub fn without(subject: &Subject, word: Word, keep: &Trigger, most: usize) -> Vec<Case> {
    let (case, Ok(oracle)) = (&subject.case, &subject.oracle) else { return vec![] };
    if case.network.is_some() {
        let lacks_it = |own: &Case| matches!(word, Word::Feature(feature) if !Profile::of(own).all.has(feature));
        let all = super::network::PASSES.iter().flat_map(|pass| pass(case));
        return all.filter(|own| own.network.is_some() && lacks_it(own)).take(most).collect();
    }
    if oracle.is_large() {
        // Any other change would cost another large run.
        return super::candidates::leaps(case, case.opset);
    }
    let on_axes = |has: &dyn Fn(&Axis) -> bool| redrawn_axes(case, &oracle.node.plan.axes, has, keep.features);
    let mut changed = match word {
        Word::Feature(feature) if oracle.node.plan.axes.iter().any(|axis| of_axis(axis).has(feature)) => {
            [on_axes(&|axis| of_axis(axis).has(feature)), super::candidates::flags(case)].concat()
        }
        Word::Feature(_) => PASSES.iter().flat_map(|pass| pass(case)).chain(swaps(case)).collect(),
        Word::Qualifier(Qualifier::PadOverHalf) => on_axes(&|axis| 2 * axis.pad_begin.max(axis.pad_end) > axis.kernel),
        Word::Qualifier(qualifier) => negations(case, qualifier),
    };
    // An empty tensor is a bug's trigger by itself, so no other word is tested by making or unmaking one.
    let empty = oracle.node.plan.is_empty() && word != Qualifier::EmptyInput.into();
    changed.retain(|case| small_plan(case).is_some_and(|plan| plan.is_empty() == empty));
    let distance = |case: Case| {
        let subject = Subject::new(case);
        let (own, words) = (subject.profile.all, Trigger::of(&subject));
        let lost = keep.words().filter(|&word| !words.has(word)).count();
        (!words.has(word)).then_some((lost, own, subject.case))
    };
    let (all, mut ranked) = (subject.profile.all, changed.into_iter().filter_map(distance).collect::<Vec<_>>());
    // Another non-finite value is nearer to −inf than another negative one is.
    let kept = keep.features - [Feature::Negative].into_iter().collect();
    ranked.sort_by_key(|&(lost, own, _)| (lost, (kept - own).len(), (own - all).len(), (all - own).len()));
    ranked.dedup_by_key(|(_, own, _)| *own);
    // One that loses further words says nothing about this one. One that gains others may meet another bug, so
    // after the nearest, only swaps for a like feature count.
    let (least, nearest) = ranked.first().map_or((0, all), |&(lost, own, _)| (lost, own));
    let is_like = |gained: Feature| matches!(word, Word::Feature(feature) if feature.is_like(gained));
    ranked.retain(|&(lost, own, _)| lost == least && (own - all - nearest).essential().iter().all(is_like));
    ranked.into_iter().take(most).map(|(.., case)| case).collect()
}

/// Valid cases like `case`, with other sizes. The last has the most windows.
pub fn resized(case: &Case) -> Vec<Case> {
    if case.network.is_some() || case.plan().is_ok_and(|plan| plan.is_layer()) {
        return vec![];
    }
    let each_axis = |change: fn(&mut AxisParams)| {
        case.with(|case| {
            for axis in 0..case.rank() {
                let mut params = case.axis_params(axis);
                change(&mut params);
                case.set_axis_params(axis, params);
            }
        })
    };
    let changes: [fn(&mut AxisParams); 9] = [
        |axis| axis.size += 1,
        |axis| axis.size += 2 * axis.stride,
        |axis| (axis.stride, axis.size) = (axis.stride + 1, axis.size + 3),
        |axis| (axis.kernel, axis.pad_begin, axis.size) = (axis.kernel + 1, axis.pad_begin + 1, axis.size + 2),
        |axis| (axis.kernel, axis.pad_end, axis.size) = (axis.kernel + 1, axis.pad_end + 1, axis.size + 3),
        |axis| axis.size += 7,
        |axis| (axis.kernel, axis.size) = (axis.kernel + 1, axis.size + axis.dilation),
        |axis| (axis.kernel, axis.size) = (axis.kernel + 2, axis.size + 2 * axis.dilation + axis.stride),
        |axis| axis.size += 16 * axis.stride,
    ];
    let (groups, channels, filters) = counts(case);
    let wider = [(2, 1), (3, 2), (1, 4), (16, 16)].map(|(more_channels, more_filters)| {
        case.with(|case| case.set_channels(groups, channels * more_channels, filters * more_filters))
    });
    let all = wider.into_iter().chain(changes.map(each_axis));
    let empty = case.x.contains(&0);
    all.filter(|other| other != case && small_plan(other).is_some_and(|plan| plan.is_empty() == empty)).collect()
}

fn small_plan(case: &Case) -> Option<Plan> {
    case.check_limits().ok()?;
    case.plan().ok().filter(|plan| !plan.is_large())
}

/// The groups, and the channels and filters of each.
pub(super) fn counts(case: &Case) -> (i64, i64, i64) {
    let groups = case.node.group();
    (groups, case.x[1] / groups, case.filters() / groups)
}

/// Changes that a shrink never makes, because they are no simpler.
fn swaps(case: &Case) -> Vec<Case> {
    let seed = if let Data::Recipe(_, seed) = case.data { seed } else { 0 };
    let (groups, channels, filters) = counts(case);
    let data = Recipe::ALL.iter().flat_map(|&recipe| [seed, 0].map(|seed| Data::Recipe(recipe, seed)));
    let mut swaps: Vec<Case> = data.map(|data| case.with(|case| case.data = data)).collect();
    swaps.extend(DType::ALL.iter().map(|&dtype| case.with(|case| case.set_type(dtype))));
    swaps.push(case.with(|case| case.set_channels(groups, channels + 1, filters)));
    swaps.extend((0..case.rank()).map(|keep| {
        case.with(|case| (0..case.rank()).rev().filter(|&axis| axis != keep).for_each(|axis| case.remove_axis(axis)))
    }));
    let multiply = |neighbour: &mut Neighbour| {
        if let Neighbour::Binary(kind @ Kind::Add, _) = neighbour {
            *kind = Kind::Mul;
        }
    };
    swaps.push(case.with(|case| case.before.iter_mut().for_each(multiply)));
    swaps.push(case.with(|case| case.after.iter_mut().for_each(multiply)));
    if case.backward.is_some() {
        swaps.extend(
            case.possible_gradients()
                .into_iter()
                .map(|own| case.with(|case| case.backward = Some(Backward::of([own])))),
        );
    }
    if case.node.has_same_pads() {
        swaps.push(case.with(|case| case.node.set(Attr::AutoPad, AutoPad::SameUpper)));
    }
    swaps
}

/// The ways to make `qualifier` false.
fn negations(case: &Case, qualifier: Qualifier) -> Vec<Case> {
    let (rank, (groups, channels, filters)) = (case.rank(), counts(case));
    let spelt_out = |attr, values: Vec<i64>| vec![case.with(|case| case.node.set(attr, values))];
    let with_counts = |channels, filters| vec![case.with(|case| case.set_channels(groups, channels, filters))];
    match qualifier {
        Qualifier::Large | Qualifier::PadOverHalf => vec![],
        Qualifier::EmptyInput => {
            vec![case.with(|case| case.x.iter_mut().for_each(|extent| *extent = (*extent).max(1)))]
        }
        Qualifier::ScaledBefore => vec![case.with(|case| case.before.retain(|one| !one.is_mul_or_add()))],
        Qualifier::ScaledAfter => vec![case.with(|case| case.after.retain(|one| !one.is_mul_or_add()))],
        Qualifier::OneAxis => vec![case.with(Case::add_axis)],
        Qualifier::OneImage => vec![case.with(|case| case.x[0] = 2)],
        // An odd number, so that a bug of odd counts is not taken for one of a single channel.
        Qualifier::OneChannel => with_counts(3, filters),
        Qualifier::ChannelMultiple => with_counts(channels + 1, filters),
        Qualifier::ChannelRemainder => with_counts((channels / 4 + 1) * 4, filters),
        Qualifier::FilterRemainder => with_counts(channels, (filters / 4 + 1) * 4),
        Qualifier::WidthRemainder => {
            let last = case.axis_params(rank - 1);
            // Whole strides, so that the last window ends where it did.
            let widen = |steps| AxisParams { size: last.size + steps * last.stride, ..last };
            (1..4).map(|steps| case.with(|case| case.set_axis_params(rank - 1, widen(steps)))).collect()
        }
        Qualifier::NoBias => vec![case.with(|case| case.node.bias = Some(Operand::stored(vec![case.filters()])))],
        Qualifier::NoIndices => vec![case.with(|case| case.node.indices = true)],
        Qualifier::StridesAbsent => spelt_out(Attr::Strides, vec![1; rank]),
        Qualifier::DilationsAbsent => spelt_out(Attr::Dilations, vec![1; rank]),
        Qualifier::PadsAbsent => spelt_out(Attr::Pads, vec![0; 2 * rank]),
        Qualifier::KernelShapeAbsent => spelt_out(Attr::KernelShape, case.node.kernel().unwrap_or(&[]).to_vec()),
        Qualifier::Float32 => vec![case.with(|case| case.dtype = DType::F16)],
        Qualifier::WholeIsa => vec![case.with(|case| case.isa = Isa::Avx2)],
        Qualifier::StaticShape => vec![case.with(|case| case.dynamic = Dynamic::Batch)],
    }
}

/// How many other geometries an axis gets. The nearest often differ only in where the pad is.
const REDRAWS: usize = 4;

/// `case` with other numbers on every axis that `has` something, so that none has it.
fn redrawn_axes(case: &Case, axes: &[Axis], has: &dyn Fn(&Axis) -> bool, keep: Features) -> Vec<Case> {
    let choices = |(nth, axis): (usize, &Axis)| match has(axis) {
        true => nearest_axes(case.axis_params(nth), axis, has, keep, case.node.has_explicit_pads()),
        false => vec![],
    };
    let choices: Vec<Vec<AxisParams>> = axes.iter().enumerate().map(choices).collect();
    let redrawn = |rank: usize| {
        case.with(|case| {
            for (nth, choices) in choices.iter().enumerate() {
                choices.get(rank).or(choices.first()).into_iter().for_each(|&params| case.set_axis_params(nth, params));
            }
        })
    };
    (0..REDRAWS).map(redrawn).collect()
}

/// Most features of an axis hang on a relation between several numbers, so all nearby ones are looked through.
fn nearest_axes(
    own: AxisParams,
    axis: &Axis,
    has: &dyn Fn(&Axis) -> bool,
    keep: Features,
    pads: bool,
) -> Vec<AxisParams> {
    let (present, widest) = (of_axis(axis), own.pad_begin.max(own.pad_end));
    let near = |values: &[i64], least: i64| {
        let mut values: Vec<i64> = values.iter().copied().filter(|&value| value >= least).collect();
        values.sort_unstable();
        values.dedup();
        values
    };
    let pad_choices = if pads { near(&[0, 1, 2, own.pad_begin, own.pad_end], 0) } else { vec![0] };
    let mut ranked = Vec::new();
    for size in near(&[1, 2, 3, 4, own.size - 1, own.size, own.size + 1, own.span(), own.span() + own.stride + 1], 1) {
        for kernel in near(&[1, 2, 3, own.kernel, own.kernel + 1, widest + 1, 2 * widest], 1) {
            for stride in near(&[1, 2, own.stride, own.stride + 1], 1) {
                for dilation in near(&[1, own.dilation], 1) {
                    for (&pad_begin, &pad_end) in
                        pad_choices.iter().flat_map(|a| pad_choices.iter().map(move |b| (a, b)))
                    {
                        let params = AxisParams { size, kernel, stride, dilation, pad_begin, pad_end };
                        let other = params.is_within_reach(axis.transposed).then(|| params.axis(axis));
                        if let Some(other) = other.filter(|other| other.out > 0 && !has(other)) {
                            ranked.push((rank_axis(of_axis(&other), present, keep), own.distance(&params), params));
                        }
                    }
                }
            }
        }
    }
    ranked.sort_by_key(|&(rank, distance, _)| (rank, distance));
    ranked.dedup_by_key(|(rank, ..)| *rank);
    ranked.into_iter().take(REDRAWS).map(|(.., params)| params).collect()
}

/// Lower is nearer to an axis that has `present`. A new empty window comes last, since it changes the verdict.
fn rank_axis(features: Features, present: Features, keep: Features) -> (bool, usize, usize, usize, Features) {
    let (lost, gained) = (present - features, features - present);
    (
        gained.has(Feature::EmptyWindow),
        (lost & keep.essential()).len(),
        (lost & keep).len(),
        gained.len(),
        lost | gained,
    )
}
