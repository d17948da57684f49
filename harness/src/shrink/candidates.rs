//! The simpler cases that a shrink tries, in order.

use crate::edit::{AxisParams, Edit};
use crate::features::{Feature, of_axis};
use convict_core::backward::Gradient;
use convict_core::case::Value;
use convict_core::data::Source;
use convict_core::oracle::Plan;
use convict_core::quantisation::Quantiser;
use convict_core::recipe::Literal;
use convict_core::schema::Form;
use convict_core::{Attr, AutoPad, Case, DType, Data, Dynamic, Isa, Operand, Recipe};

/// Features that a candidate may gain, because any smaller or plainer case is likely to have them.
pub const FREE: &[Feature] = &[Feature::UnevenPads, Feature::SeveralWindows];

/// Each pass is repeated for as long as one of its candidates fails.
pub const PASSES: [fn(&Case) -> Vec<Case>; 11] = [
    super::neighbours::candidates,
    gradients,
    super::quantisation::candidates,
    data,
    axes,
    counts,
    presentation,
    flags,
    dtype,
    opset,
    numbers,
];

/// From here up, a number is left to the search for a boundary. It is three times the widest of the generator's `WIDTHS`.
pub const HUGE: i64 = 200;

/// Everything that seldom matters at once, for each axis alone. One run usually replaces a dozen.
pub fn leaps(case: &Case, opset: i64) -> Vec<Case> {
    let Ok(plan) = Plan::new(case) else { return vec![] };
    let plain = case.with(|case| {
        plain_presentation(case);
        case.x[0] = 1;
        case.set_channels(1, 1, 1);
        (case.node.bias, case.opset) = (None, opset);
        if case.op().schema().integer {
            case.quantise(DType::U8)
        } else {
            case.set_type(DType::F32)
        }
        (case.data, case.before, case.after) = (Data::CANONICAL, vec![], vec![]);
    });
    if plan.is_large() {
        // A bug that has nothing to do with size shows in a small node too, and is far cheaper to shrink there.
        return vec![case.with(|case| super::boundary::miniature(case, &plan))];
    }
    let mut order: Vec<usize> = (0..case.rank()).collect();
    order.sort_by_key(|&axis| std::cmp::Reverse(of_axis(&plan.axes[axis]).essential().len()));
    let alone = |keep: usize| {
        plain.with(|case| (0..case.rank()).rev().filter(|&a| a != keep).for_each(|a| case.remove_axis(a)))
    };
    order
        .into_iter()
        .map(alone)
        .chain([plain.clone()])
        .chain(if case.quantisation.is_some() { two_products(case) } else { one_product(case) })
        .chain([case.with(plain_presentation)])
        .collect()
}

/// A weight that is not finite, halved so that no finite one could give the same product. Only some seeds of a recipe
/// give such weights, and each smaller node gets other ones, so step by step a shrink would stop at any size.
fn one_product(case: &Case) -> Option<Case> {
    let weights = Source::of(case, case.node.weights.as_ref().map(|_| 1)?);
    let special =
        [f64::INFINITY, f64::NAN].into_iter().find(|special| weights.any(|w| w.classify() == special.classify()))?;
    let data = Data::Literal(Literal::new(vec![vec![0.5], vec![special]]));
    Some(Case { opset: case.opset, dtype: case.dtype, data, ..Case::plain(case.op(), 1) })
}

/// The least sum that can saturate, with a scale that shows it. Step by step, a plainer scale would hide it.
fn two_products(case: &Case) -> Option<Case> {
    let mut small =
        Case { opset: case.opset, isa: case.isa, data: Data::Recipe(Recipe::Highest, 0), ..Case::plain(case.op(), 1) };
    small.set_channels(1, 2, 1);
    small.quantise(DType::U8);
    small.quantisation.as_mut()?.y.iter_mut().for_each(|y| *y = Quantiser::new(DType::U8, 512.0, 0));
    Some(small).filter(|_| case.node.weights.is_some() && matches!(case.data, Data::Recipe(Recipe::Highest, _)))
}

fn plain_presentation(case: &mut Case) {
    case.drop_redundant_attrs();
    (case.dynamic, case.channels_last, case.prefers_nchw, case.isa) = (Dynamic::None, false, false, Isa::Native);
    [&mut case.node.weights, &mut case.node.bias].into_iter().flatten().for_each(store);
    case.hints.clear();
    case.feeds_constants = false;
}

fn store(operand: &mut Operand) {
    (operand.fed, operand.dynamic) = (false, Dynamic::None);
}

/// The forward pass, and then each gradient by itself, and then all but one.
fn gradients(case: &Case) -> Vec<Case> {
    let Some(backward) = &case.backward else { return vec![] };
    let forward = case.with(|case| {
        case.backward = None;
        case.forget_literal();
    });
    let keeping = |keeps: &dyn Fn(&Gradient) -> bool| {
        case.with(|case| case.backward.iter_mut().for_each(|own| own.gradients.retain(keeps)))
    };
    let alone = backward.gradients.iter().map(|one| keeping(&|own| own == one));
    let without = backward.gradients.iter().map(|one| keeping(&|own| own != one));
    [forward].into_iter().chain(alone).chain(without).collect()
}

fn data(case: &Case) -> Vec<Case> {
    if case.is_large() {
        // Dense data would cost gigabytes.
        let Data::Recipe(recipe, _) = case.data else { return vec![] };
        let recipes = [if recipe == Recipe::Sparse { recipe } else { Recipe::Ramp }, recipe];
        return recipes.map(|recipe| case.with(|case| case.data = Data::Recipe(recipe, 0))).into();
    }
    let mut recipes = vec![(Recipe::Ramp, 0), (Recipe::Falling, 0), (Recipe::Negative, 0)];
    match case.data {
        // Its zeros are uint8's lowest value.
        Data::Recipe(Recipe::Sparse, _) => recipes.extend([(Recipe::Lowest, 0), (Recipe::Sparse, 0)]),
        Data::Recipe(recipe, _) => recipes.push((recipe, 0)),
        Data::Literal(_) => recipes.extend(Recipe::ALL.iter().map(|&recipe| (recipe, 0))),
    }
    recipes.into_iter().map(|(recipe, seed)| case.with(|case| case.data = Data::Recipe(recipe, seed))).collect()
}

fn axes(case: &Case) -> Vec<Case> {
    let rank = case.rank();
    let removed = (0..rank).filter(|_| rank > 1).map(|axis| case.with(|case| case.remove_axis(axis)));
    removed.chain((0..rank).map(|axis| case.with(|case| case.set_axis_params(axis, AxisParams::PLAIN)))).collect()
}

/// Smaller values for a count: the least first, then the widths of vectors, then the nearest.
fn below(count: i64, least: i64) -> Vec<i64> {
    let mut values = vec![least, least + 1];
    if count < HUGE {
        values.extend([4, 8, 16, 17, count / 2, count - 1]);
    }
    values.retain(|value| (least..count).contains(value));
    values
}

fn counts(case: &Case) -> Vec<Case> {
    let [batch, all_channels, ..] = case.x[..] else { return vec![] };
    let groups = case.node.group().clamp(1, all_channels.max(1));
    let (channels, filters) = (all_channels / groups, case.filters() / groups);
    let set = |groups, channels, filters| case.with(|case| case.set_channels(groups, channels, filters));
    let mut candidates = vec![set(1, 1, 1), set(1, channels, filters), set(1, all_channels, case.filters())];
    candidates.extend(below(batch, 1).into_iter().map(|batch| case.with(|case| case.x[0] = batch)));
    candidates.extend(below(groups, 2).into_iter().map(|groups| set(groups, channels, filters)));
    candidates.extend(below(channels, 1).into_iter().map(|channels| set(groups, channels, filters)));
    if case.node.weights.is_some() {
        candidates.extend(below(filters, 1).into_iter().map(|filters| set(groups, channels, filters)));
    }
    if Plan::new(case).is_err() {
        // The rule that is broken may be the very one that `set_channels` mends, so break it again each way.
        for base in [set(1, 1, 1), set(2, 1, 1)] {
            candidates.push(base.with(|small| small.node.bias.iter_mut().for_each(|bias| bias.shape[0] += 1)));
            candidates.push(base.with(|small| small.node.bias.iter_mut().for_each(|bias| bias.shape.push(1))));
            candidates.push(base.with(|small| small.x[1] += 1));
            candidates.push(base.with(|small| small.node.set(Attr::Group, case.node.group())));
            let widen = |small: &mut Case| {
                small.node.weights.iter_mut().flat_map(|w| w.shape.first_mut()).for_each(|m| *m += 1)
            };
            candidates.push(base.with(widen));
        }
    }
    candidates
}

fn presentation(case: &Case) -> Vec<Case> {
    let edits: [fn(&mut Case); 13] = [
        plain_presentation,
        Case::drop_redundant_attrs,
        |case| case.channels_last = false,
        |case| case.prefers_nchw = false,
        |case| case.isa = Isa::Native,
        |case| case.isa = case.isa.min(Isa::Avx512),
        |case| case.isa = case.isa.min(Isa::Avx2),
        |case| case.feeds_constants = false,
        |case| case.dynamic = Dynamic::None,
        |case| case.dynamic = case.dynamic.min(Dynamic::Batch),
        |case| case.dynamic = case.dynamic.min(Dynamic::All),
        |case| case.node.weights.iter_mut().for_each(store),
        |case| case.node.bias.iter_mut().for_each(store),
    ];
    // A runtime may copy an input of static shape, which would put a large case over the memory cap.
    let least = if case.is_large() { case.dynamic.min(Dynamic::Batch) } else { Dynamic::None };
    let edited = edits.into_iter().map(|edit| case.with(edit).with(|case| case.dynamic = case.dynamic.max(least)));
    edited.chain(case.hints.iter().map(|hint| case.with(|case| case.hints.retain(|other| other != hint)))).collect()
}

pub fn flags(case: &Case) -> Vec<Case> {
    let without = |attr: Attr| case.with(|case| drop(case.node.attrs.remove(&attr)));
    let mut candidates = vec![
        without(Attr::StorageOrder).with(|case| case.node.indices = false),
        case.with(|case| case.node.bias = None),
    ];
    if let Some(plan) = case.plan().ok().filter(|_| case.op().has_attr(Attr::AutoPad, case.opset)) {
        // The same geometry with the pads spelt out, which leaves ceil_mode nothing to do.
        candidates.push(without(Attr::AutoPad).with(|explicit| {
            explicit.node.attrs.remove(&Attr::OutputShape);
            if !case.node.has_explicit_pads() {
                explicit.node.attrs.remove(&Attr::CeilMode);
            }
            plan.axes.iter().enumerate().for_each(|(nth, axis)| explicit.set_axis_params(nth, AxisParams::of(axis)));
        }));
    }
    candidates.extend(case.node.attrs.keys().copied().map(without));
    candidates.extend(tamer(case));
    candidates
        .extend([1, 3].into_iter().filter(|&p| p < case.node.p()).map(|p| case.with(|case| case.node.set(Attr::P, p))));
    if let Some(sizes) = case.node.ints(Attr::OutputSize) {
        // With an input as long, windows stay as plain as they were.
        let each = (0..sizes.len()).flat_map(|nth| below(sizes[nth], 1).into_iter().map(move |size| (nth, size)));
        for (nth, size) in each {
            let fewer =
                case.with(|case| case.node.set(Attr::OutputSize, [&sizes[..nth], &[size], &sizes[nth + 1..]].concat()));
            candidates.push(fewer.with(|case| case.x.iter_mut().skip(2 + nth).take(1).for_each(|own| *own = size)));
            candidates.push(fewer);
        }
    }
    for attr in [Attr::OutputPadding, Attr::OutputShape] {
        let numbers = case.node.ints(attr).unwrap_or(&[]);
        for nth in (0..numbers.len()).filter(|&nth| (1..1 << 20).contains(&numbers[nth])) {
            let less = [&numbers[..nth], &[numbers[nth] - 1], &numbers[nth + 1..]].concat();
            candidates.push(case.with(|case| case.node.set(attr, less)));
        }
    }
    if case.node.auto_pad() == Some(AutoPad::SameLower) {
        candidates.push(case.with(|case| case.node.set(Attr::AutoPad, AutoPad::SameUpper)));
    }
    candidates
}

/// With each hostile number in turn made the plainest that is as far out of range.
fn tamer(case: &Case) -> Vec<Case> {
    let tame = |number: i64| if number < 0 { -1 } else { number.min(1 << 31) };
    let one = |(&attr, value): (&Attr, &Value)| match value {
        Value::Int(number) => Some(case.with(|case| case.node.set(attr, tame(*number)))),
        Value::Ints(numbers) => {
            Some(case.with(|case| case.node.set(attr, Vec::from_iter(numbers.iter().copied().map(tame)))))
        }
        Value::Text(_) => None,
    };
    case.node.attrs.iter().filter(|_| !case.is_large()).filter_map(one).collect()
}

fn dtype(case: &Case) -> Vec<Case> {
    [DType::F32, DType::F16, DType::U8].map(|dtype| case.with(|case| case.set_type(dtype))).into()
}

/// The newest version that still fails.
fn opset(case: &Case) -> Vec<Case> {
    case.versions().into_iter().rev().map(|opset| case.with(|case| case.opset = opset)).collect()
}

fn numbers(case: &Case) -> Vec<Case> {
    let plan = Plan::new(case);
    let mut candidates = Vec::new();
    for axis in 0..case.rank() {
        let params = case.axis_params(axis);
        let AxisParams { size, kernel, stride, dilation, pad_begin, pad_end } = params;
        let mut all_params = Vec::new();
        // Fewer windows, with the last one where it was.
        let sliding = case.op().schema().form == Form::Sliding;
        let windows = plan.as_ref().ok().filter(|_| sliding).map_or(1, |plan| plan.axes[axis].out);
        all_params.extend(
            below(windows, 1).into_iter().take(2).map(|n| AxisParams { size: size - (windows - n) * stride, ..params }),
        );
        all_params.extend([AxisParams { pad_begin: 0, pad_end: 0, ..params }]);
        // A smaller reach, with the input cut by as much, so that the windows end where they did.
        let refit = |new: AxisParams| {
            let [old, reach] = [params, new]
                .map(|s| (windows - 1).saturating_mul(s.stride).saturating_add(s.span()) - s.pad_begin - s.pad_end);
            if sliding { AxisParams { size: (size - old + reach).max(1), ..new } } else { new }
        };
        let shorter = [kernel / 2, kernel - kernel / 8].into_iter().filter(|_| kernel >= HUGE && !case.is_large());
        let smaller = (below(dilation, 1).into_iter().map(|dilation| AxisParams { dilation, ..params }))
            .chain(below(stride, 1).into_iter().map(|stride| AxisParams { stride, ..params }))
            .chain(below(kernel, 1).into_iter().chain(shorter).map(|kernel| AxisParams { kernel, ..params }))
            .chain(below(pad_begin, 0).into_iter().map(|pad_begin| AxisParams { pad_begin, ..params }))
            .chain(below(pad_end, 0).into_iter().map(|pad_end| AxisParams { pad_end, ..params }));
        all_params.extend(smaller.map(refit));
        if pad_begin == pad_end {
            all_params.extend(
                below(pad_end, 1).into_iter().map(|pad| refit(AxisParams { pad_begin: pad, pad_end: pad, ..params })),
            );
        }
        all_params.extend(below(size, 1).into_iter().map(|size| AxisParams { size, ..params }));
        let sized = all_params.into_iter().filter(|new| new.size > 0 || new.size == size);
        candidates.extend(sized.map(|params| case.with(|case| case.set_axis_params(axis, params))));
    }
    candidates
}

/// A ConvTranspose whose `output_shape` is shorter than its input, as one that crops as much because its kernel is longer.
pub fn lengthened(case: &Case) -> Vec<Case> {
    let Some(plan) = case.plan().ok().filter(|_| crate::explain::is_shortened(case)) else { return vec![] };
    let lengthen = |case: &mut Case| {
        let mut outs = Vec::new();
        for (nth, axis) in plan.axes.iter().enumerate() {
            let (params, steps) =
                (case.axis_params(nth), ((axis.size - axis.out).max(0) + axis.dilation - 1) / axis.dilation);
            case.set_axis_params(nth, AxisParams { kernel: params.kernel + steps, ..params });
            outs.push(axis.out + steps * axis.dilation);
        }
        case.node.set(Attr::OutputShape, outs);
    };
    vec![case.with(lengthen)]
}
