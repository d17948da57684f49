//! Small nodes that are valid by construction, aimed at the edges of each axis.

use super::dice::Dice;
use super::{Narrowing, calls, quantised, transposed};
use crate::edit::{AxisParams, Edit};
use crate::oracle::{Axis, Plan};
use crate::schema::{Form, LATEST};
use crate::{Attr, AutoPad, Case, DType, Data, Dynamic, Hint, Isa, Op, Operand, Recipe};

/// Around the widths of vectors and tiles.
pub const WIDTHS: &[i64] = &[3, 4, 5, 7, 8, 9, 15, 16, 17, 24, 31, 32, 33, 63, 64, 65];
/// Limits that keep a case cheaper to judge than to run.
const MOST_ELEMENTS: i64 = 1_600;
const MOST_TERMS: i64 = 8_000;

/// What a run of cases has in common. Switching features off lets the others meet without common bugs in the way,
/// and a shared opset and instruction set lets the cases share a model.
pub struct Swarm {
    opset: i64,
    isa: Isa,
    dilations: bool,
    pads: bool,
    auto_pad: bool,
    ceil_mode: bool,
    indices: bool,
    other_types: bool,
    special_values: bool,
    dynamic: bool,
    /// Most counts of channels and filters are 1.
    single_channels: bool,
    /// Most kernels are 1.
    point_kernels: bool,
    /// Most pads of a convolution reach past its kernel, and some of a pool's do.
    wide_pads: bool,
    /// The share of nodes whose pads are the same at both ends, so that libtorch can run them.
    symmetric_percent: i64,
    /// The weights of one, two and three spatial axes.
    ranks: [(usize, i64); 3],
    pub quantised: bool,
    /// The factor on the share of cases that have each option. At 2, a given four of them meet 16 times as often.
    pub crowding: i64,
}

impl Swarm {
    pub fn roll(dice: &mut Dice, ops: &[Op], quantised_percent: i64) -> Self {
        let (op, quantised) = (dice.pick(ops), quantised_percent == 100 || dice.percent(quantised_percent));
        let crowding = dice.weighted(&[(1, 3), (2, 2)]);
        Self {
            quantised,
            crowding,
            symmetric_percent: 50,
            ranks: [(1, 3), (2, 5), (3, 2 * crowding)],
            opset: match () {
                () if quantised => dice.pick(quantised::OPSETS),
                () if dice.percent(45) => dice.pick(op.schema().versions),
                () => LATEST,
            },
            isa: match quantised {
                true => {
                    dice.weighted(&[(Isa::Native, 9), (Isa::Avx512, 2), (Isa::Avx2, 3), (Isa::Sse41, 2 * crowding)])
                }
                false => dice.weighted(&[(Isa::Native, 12), (Isa::Avx2, crowding), (Isa::Sse41, 2 * crowding)]),
            },
            dilations: !dice.percent(25),
            pads: !dice.percent(15),
            auto_pad: !dice.percent(35),
            ceil_mode: !dice.percent(25),
            indices: !dice.percent(25),
            other_types: !dice.percent(30),
            special_values: !dice.percent(25),
            dynamic: dice.percent(crowding * 35),
            single_channels: dice.percent(crowding * 25),
            point_kernels: dice.percent(25),
            wide_pads: dice.percent(crowding * 25),
        }
    }

    /// A call has no opset and no auto_pad. Its kernels differ most between AVX2 and AVX-512, and those for
    /// one axis are mostly those for two.
    pub fn for_calls(self, dice: &mut Dice) -> Self {
        let isa = dice.weighted(&[(Isa::Native, 9), (Isa::Avx2, 4), (Isa::Avx512, 1), (Isa::Sse41, 1)]);
        Self { opset: LATEST, isa, auto_pad: false, symmetric_percent: 85, ranks: [(1, 2), (2, 4), (3, 4)], ..self }
    }

    /// A small number that is the same for all its cases.
    fn key(&self) -> usize {
        let coins = [self.dynamic, self.auto_pad, self.other_types, self.single_channels, self.wide_pads];
        coins.iter().fold(0, |key, &coin| 2 * key + usize::from(coin)) ^ usize::from(self.indices)
    }
}

pub fn case(dice: &mut Dice, op: Op, swarm: &Swarm, narrowing: &Narrowing) -> Case {
    let rank = dice.weighted(&swarm.ranks);
    let rank = narrowing.rank(dice, rank);
    let mut case = Case::plain(op, rank);
    (case.opset, case.isa) = (swarm.opset.max(op.schema().versions[0]), swarm.isa);
    let is_quantised = op.schema().integer || swarm.quantised && op.is_onnx() && narrowing.allows_qdq(case.opset);
    if is_quantised {
        case.dtype = dice.weighted(&[(DType::U8, 3), (DType::I8, 2)]);
    } else if swarm.other_types && dice.percent(45) {
        case.dtype = dice.pick(&types(op, case.opset)[1..]);
    }
    narrowing.settle(dice, &mut case, swarm.key());
    if is_quantised && case.dtype.is_8_bit() {
        case.quantise(case.dtype);
    }
    flags(dice, &mut case, swarm);
    channels(dice, &mut case, swarm.single_channels);
    // Some nodes repeat one axis, as real models do.
    let (symmetric, square) = (dice.percent(swarm.symmetric_percent), dice.percent(20));
    for axis in 0..rank {
        let params =
            if square && axis > 0 { case.axis_params(0) } else { roll_axis(dice, &case, swarm, symmetric, axis) };
        case.set_axis_params(axis, params);
    }
    calls::size_adaptive_axes(dice, &mut case);
    if op.schema().form == Form::Transposed {
        transposed::lengthen(dice, &mut case);
    }
    if dice.percent(1) && case.quantisation.is_none() {
        let emptied = case.with(|case| case.x[dice.pick(&[0, 0, 2])] = 0);
        case = if Plan::new(&emptied).is_ok() { emptied } else { case };
    }
    fit(&mut case);
    spell_out_defaults(dice, &mut case);
    present(dice, &mut case, swarm);
    case.data = data(dice, if swarm.special_values { swarm.crowding * 25 } else { 0 });
    quantised::roll(dice, &mut case);
    case
}

/// The types that the opset allows, float32 first.
pub fn types(op: Op, opset: i64) -> Vec<DType> {
    DType::ALL.iter().copied().filter(|&dtype| op.has_type(dtype, opset)).collect()
}

fn flags(dice: &mut Dice, case: &mut Case, swarm: &Swarm) {
    let (op, opset) = (case.op(), case.opset);
    case.node.indices = swarm.indices && op.has_indices(opset) && dice.percent(50);
    for (attr, percent) in [
        (Attr::CeilMode, if swarm.ceil_mode { 45 } else { 0 }),
        (Attr::CountIncludePad, 50),
        (Attr::StorageOrder, if case.node.indices { 30 } else { 3 }),
    ] {
        if op.has_attr(attr, opset) && dice.percent(percent) {
            case.node.set(attr, 1);
        }
    }
    if op.has_attr(Attr::P, opset) && dice.percent(60) {
        case.node.set(Attr::P, dice.pick(&[1, 3, 4]));
    }
    if swarm.auto_pad && op.has_attr(Attr::AutoPad, opset) && dice.percent(35) {
        case.node.set(Attr::AutoPad, dice.pick(&[AutoPad::SameUpper, AutoPad::SameLower, AutoPad::Valid]));
    }
}

fn count(dice: &mut Dice, ones: bool) -> i64 {
    match dice.weighted(&[(1, if ones { 28 } else { 4 }), (2, 2), (0, 5)]) {
        0 => dice.pick(WIDTHS),
        few => few,
    }
}

fn channels(dice: &mut Dice, case: &mut Case, ones: bool) {
    let count = |dice: &mut Dice| count(dice, ones);
    case.x[0] = if dice.percent(3) { dice.pick(&WIDTHS[..9]) } else { dice.weighted(&[(1, 7), (2, 2), (3, 1)]) };
    if case.op().has_bias() && dice.percent(50) {
        case.node.bias = Some(Operand::stored(vec![1]));
    }
    let (groups, channels, filters) = match dice.weighted(&[(0, 11), (1, 4), (2, 5)]) {
        _ if case.node.weights.is_none() => (1, count(dice), 1),
        0 => (1, count(dice), count(dice)),
        1 => (dice.range(2..=4), count(dice), count(dice)),
        _ => (count(dice).max(2), 1, dice.weighted(&[(1, 4), (2, 1), (3, 1)])),
    };
    case.set_channels(groups, channels, filters);
}

fn roll_axis(dice: &mut Dice, case: &Case, swarm: &Swarm, symmetric: bool, axis: usize) -> AxisParams {
    let (form, innermost) = (case.op().schema().form, axis + 1 == case.rank());
    if matches!(form, Form::Global | Form::Adaptive) {
        return AxisParams {
            size: if dice.percent(35) { dice.pick(WIDTHS) } else { dice.range(1..=4) },
            ..AxisParams::PLAIN
        };
    }
    let mut params = AxisParams {
        kernel: dice.weighted(&[
            (1, if swarm.point_kernels { 100 } else { 20 }),
            (2, 32),
            (3, 32),
            (4, 7),
            (5, 5),
            (7, 2),
            (9, 1),
            (16, 1),
        ]),
        stride: dice.weighted(&[(1, 45), (2, 33), (3, 14), (4, 5), (7, 3)]),
        ..AxisParams::PLAIN
    };
    if swarm.dilations && case.op().has_attr(Attr::Dilations, case.opset) {
        params.dilation = dice.weighted(&[(1, 66), (2, 22), (3, 9), (5, 3)]);
    }
    let (kernel, span) = (params.kernel, params.span());
    let widely = swarm.wide_pads && case.node.weights.is_some() && form == Form::Sliding;
    if case.node.has_explicit_pads() && (widely || swarm.pads && dice.percent(60)) {
        // From `kernel` up, most pools are refused or have undefined outputs. A Conv is still well defined.
        let wide = if widely {
            24
        } else if case.node.weights.is_some() {
            4
        } else {
            2 * i64::from(swarm.wide_pads)
        };
        let pad = |dice: &mut Dice| {
            let usual = [(0, 14), (1.min(kernel - 1), 16), (kernel / 2, 16), (kernel - 1, 12), (span / 2, 3)];
            let edges = [(kernel, wide), (kernel + 1, wide), (span - 1, wide), (span, wide), (span + 1, wide)];
            dice.weighted(&[usual, edges].concat())
        };
        params.pad_begin = pad(dice);
        params.pad_end = if symmetric { params.pad_begin } else { pad(dice) };
    }
    if form == Form::Transposed {
        return transposed::size(dice, params, innermost);
    }
    // The last window ends exactly at the border, one before it, one past it, or anywhere within a stride.
    let windows = if dice.percent(if innermost { 25 } else { 4 }) { dice.pick(WIDTHS) } else { dice.range(1..=4) };
    let anywhere = dice.range(0..=params.stride - 1);
    let slack = dice.pick(&[0, 0, 1, -1, anywhere, anywhere]);
    params.size = match case.node.auto_pad() {
        Some(AutoPad::SameUpper | AutoPad::SameLower) => (windows - 1) * params.stride + 1 + slack,
        _ => (windows - 1) * params.stride + span - params.pad_begin - params.pad_end + slack,
    }
    .max(1);
    // A kernel that does not fit has an output with ceil_mode only. Without, it is kept now and then: size 0.
    let short = span - (params.size + params.pad_begin + params.pad_end);
    let rounds_up = case.node.flag(Attr::CeilMode) && case.node.has_explicit_pads() && short < params.stride;
    let kept = short <= 0 || case.node.has_same_pads() || rounds_up || short == 1 && dice.percent(25);
    if !kept {
        params.size += short;
    }
    params
}

/// Cuts the largest extents until the case is within the limits. It stays valid.
pub fn fit(case: &mut Case) {
    while let Ok(plan) = Plan::new(case) {
        let largest = plan.inputs().max(plan.outputs()).max(plan.filters.saturating_mul(plan.terms()));
        if largest <= MOST_ELEMENTS && plan.outputs() * plan.terms() <= MOST_TERMS {
            return;
        }
        let groups = case.node.group();
        let (channels, filters) = (case.x[1] / groups, case.filters() / groups);
        // A window of a transposed or a global node is one element of its input.
        let sliding = case.op().schema().form == Form::Sliding;
        let count = |axis: &Axis| if sliding { axis.out } else { axis.size };
        let (axis, widest) = plan.axes.iter().enumerate().max_by_key(|(_, axis)| count(axis)).expect("a spatial axis");
        let size = widest.size - count(widest) / 2 * if sliding { widest.stride } else { 1 };
        let shorter = case.with(|case| case.set_axis_params(axis, AxisParams { size, ..case.axis_params(axis) }));
        if case.x[0] > 2 {
            case.x[0] = 2;
        } else if count(widest) > 3
            && size > 0
            && count(widest) * 2 > channels.max(filters).max(groups)
            && shorter.plan().is_ok()
        {
            *case = shorter;
        } else if case.rank() > 1 && plan.taps() > 27 {
            case.remove_axis(0);
        } else if channels.max(filters).max(groups) > 2 {
            // 33 becomes 17 and 32 becomes 16: still around a vector width.
            let most = channels.max(filters).max(groups);
            let cut = |count: i64| if count == most { (count + 1) / 2 } else { count };
            case.set_channels(cut(groups), cut(channels), cut(filters));
        } else if case.rank() > 1 {
            case.remove_axis(0);
        } else {
            return;
        }
    }
}

fn spell_out_defaults(dice: &mut Dice, case: &mut Case) {
    let (rank, kernel) = (case.rank(), case.node.kernel().unwrap_or(&[]).to_vec());
    if !dice.percent(40) {
        return;
    }
    for &(attr, since) in case.op().schema().attrs {
        if since > case.opset || case.node.attrs.contains_key(&attr) || !dice.percent(50) {
            continue;
        }
        match attr {
            Attr::KernelShape => case.node.set(attr, kernel.clone()),
            Attr::Strides | Attr::Dilations => case.node.set(attr, vec![1; rank]),
            Attr::Pads if case.node.has_explicit_pads() => case.node.set(attr, vec![0; 2 * rank]),
            Attr::Pads | Attr::OutputShape | Attr::OutputSize | Attr::DivisorOverride | Attr::PaddingMode => {}
            Attr::OutputPadding => case.node.set(attr, vec![0; rank]),
            Attr::P => case.node.set(attr, 2),
            Attr::AutoPad => case.node.set(attr, AutoPad::NotSet),
            Attr::Group => case.node.set(attr, 1),
            Attr::CeilMode | Attr::CountIncludePad | Attr::StorageOrder => case.node.set(attr, 0),
        }
    }
}

fn present(dice: &mut Dice, case: &mut Case, swarm: &Swarm) {
    if swarm.dynamic {
        let some = Dynamic::Axes(dice.range(2..=(1 << case.x.len()) - 1) as u8).declared(&case.x);
        let rare = [(Dynamic::of(some.as_deref()), 2), (Dynamic::Rank, 1)];
        case.dynamic =
            dice.weighted(&[&[(Dynamic::None, 6), (Dynamic::Batch, 6), (Dynamic::All, 11)][..], &rare].concat());
    }
    for operand in [&mut case.node.weights, &mut case.node.bias].into_iter().flatten() {
        operand.fed = dice.percent(swarm.crowding * 20);
    }
    case.channels_last = dice.percent(swarm.crowding * 25);
    if case.quantisation.is_none() && dice.percent(30) {
        let applies =
            |hint: &Hint| case.node.weights.is_some() || matches!(hint, Hint::InputGaps | Hint::InputFreeStrides);
        case.hints = Hint::ALL
            .iter()
            .copied()
            .filter(|hint| *hint <= Hint::WeightFreeStrides && applies(hint))
            .filter(|_| dice.percent(35))
            .collect();
    }
}

pub fn data(dice: &mut Dice, special_percent: i64) -> Data {
    use Recipe::*;
    let plain = [(Ints, 50), (Ramp, 3), (Falling, 3), (Positive, 4), (Negative, 10), (Ties, 8), (Real, 14)];
    let recipe = if dice.percent(special_percent) {
        dice.pick(&[Lowest, Highest, NegInf, PosInf, Nan, Subnormal])
    } else {
        dice.weighted(&plain)
    };
    Data::Recipe(
        recipe,
        if matches!(recipe, Ramp | Falling) || dice.percent(10) { 0 } else { dice.range(1..=255) as u32 },
    )
}
