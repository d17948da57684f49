//! Breaks exactly one rule of a valid node.

use super::dice::Dice;
use crate::data::Source;
use crate::edit::{AxisParams, Edit};
use crate::oracle::{Plan, Rule};
use crate::recipe::Literal;
use crate::schema::{Form, Reduce};
use crate::{Attr, AutoPad, Case, DType, Data, Operand, volume};

/// The share of small cases that are invalid. It is small because each needs a model of its own.
pub const PERCENT: i64 = 5;

/// `valid` as it is, if it gives no way to break one of `rules`.
pub fn break_one_rule(dice: &mut Dice, valid: Case, rules: &[Rule]) -> Case {
    // Not every rule can be broken on every node, so go round from a random one.
    let first = dice.range(0..=rules.len() as i64 - 1) as usize;
    for &rule in rules[first..].iter().chain(&rules[..first]) {
        let mut case = valid.clone();
        if break_rule(dice, &mut case, rule).is_some() && case.check_limits().is_ok() && Plan::new(&case) == Err(rule) {
            return case;
        }
    }
    valid
}

/// `None` where the node gives no way to break this rule alone.
fn break_rule(dice: &mut Dice, case: &mut Case, rule: Rule) -> Option<()> {
    let (op, opset, rank) = (case.op(), case.opset, case.rank());
    let axis = dice.range(0..=rank as i64 - 1) as usize;
    let (params, groups) = (case.axis_params(axis), case.node.group());
    let explicit = (case.node.has_explicit_pads()).then_some(());
    let dilates = op.has_attr(Attr::Dilations, opset).then_some(());
    let mut misfit = |case: &mut Case, attr: Attr, default: i64, len: usize| {
        let mut list = case.node.ints(attr).map_or(vec![default; len], <[i64]>::to_vec);
        // An empty list reads as an absent attribute to many runtimes, which is fair.
        list.resize(if len > 1 && dice.percent(50) { len - 1 } else { len + 1 }, default);
        case.node.set(attr, list);
    };
    match rule {
        Rule::PaddingModeSize | Rule::GradientShape => return None,
        Rule::Type if case.quantisation.is_some() => return None,
        Rule::Type => case.dtype = [DType::BF16, DType::I8, DType::U8].into_iter().find(|&t| !op.has_type(t, opset))?,
        Rule::Attribute => match op.schema().attrs.iter().find(|(_, since)| *since > opset)?.0 {
            Attr::Dilations => case.node.set(Attr::Dilations, vec![1; rank]),
            flag => case.node.set(flag, 0),
        },
        Rule::Indices => case.node.indices = op.schema().indices.is_some(),
        Rule::InputRank => {
            // The attributes still describe one axis: a node with none at all would break several rules.
            (1..rank).for_each(|_| case.remove_axis(0));
            case.x.truncate(2);
        }
        Rule::KernelMissing => drop(case.node.attrs.remove(&Attr::KernelShape)),
        Rule::KernelLength => {
            case.node.set(Attr::KernelShape, case.node.kernel()?.to_vec());
            misfit(case, Attr::KernelShape, 1, rank);
        }
        Rule::StridesLength => misfit(case, Attr::Strides, 1, rank),
        Rule::DilationsLength => dilates.map(|()| misfit(case, Attr::Dilations, 1, rank))?,
        Rule::PadsLength => explicit.map(|()| misfit(case, Attr::Pads, 0, 2 * rank))?,
        Rule::KernelSize => {
            let kernel = if case.node.weights.is_some() { 0 } else { dice.pick(&[0, -1]) };
            case.set_axis_params(axis, AxisParams { kernel, ..params });
        }
        Rule::StrideSize => case.set_axis_params(axis, AxisParams { stride: dice.pick(&[0, 0, -1]), ..params }),
        Rule::DilationSize => {
            dilates.map(|()| case.set_axis_params(axis, AxisParams { dilation: dice.pick(&[0, 0, -1]), ..params }))?
        }
        Rule::NegativePad => {
            explicit?;
            let (pad_begin, pad_end) = dice.pick(&[(-1, -1), (-1, params.pad_end), (params.pad_begin, -1)]);
            case.set_axis_params(
                axis,
                AxisParams { pad_begin, pad_end, size: params.size.max(params.span()) + 2, ..params },
            );
        }
        Rule::UnknownAutoPad => {
            case.node.ints(Attr::Pads).is_none().then_some(())?;
            case.node.set(Attr::AutoPad, dice.pick(&["SAME", "FULL"]));
        }
        Rule::PadsWithAutoPad => {
            let pads = case.node.ints(Attr::Pads).map_or(vec![0; 2 * rank], <[i64]>::to_vec);
            case.node.set(Attr::Pads, pads);
            if explicit.is_some() {
                case.node.set(Attr::AutoPad, dice.pick(&[AutoPad::SameUpper, AutoPad::SameLower]));
            }
        }
        Rule::WeightRank => case.node.weights.as_mut()?.shape.push(1),
        Rule::KernelMismatch => {
            let mut kernel = case.node.weights.as_ref()?.shape[2..].to_vec();
            kernel[axis] += if kernel[axis] > 1 { dice.pick(&[1, -1]) } else { 1 };
            case.node.set(Attr::KernelShape, kernel);
        }
        Rule::GroupSize => case.node.weights.is_some().then(|| case.node.set(Attr::Group, dice.pick(&[0, -1])))?,
        Rule::Channels => case.node.weights.as_mut()?.shape[usize::from(op.schema().form != Form::Transposed)] += 1,
        Rule::Filters => {
            (groups > 1).then_some(())?;
            case.node.weights.as_mut()?.shape[0] += 1;
            case.node.bias.iter_mut().for_each(|bias| bias.shape[0] += 1);
        }
        Rule::Bias => {
            let filters = case.filters();
            let shapes = [vec![filters + 1], vec![1], vec![filters, 1], vec![2 * filters]];
            case.node.weights.as_ref()?;
            case.node.bias.get_or_insert(Operand::stored(vec![])).shape = shapes[dice.range(0..=3) as usize].clone();
        }
        Rule::OutputPaddingLength => misfit(case, Attr::OutputPadding, 0, rank),
        Rule::OutputPaddingSize => {
            let extra = dice.pick(&[params.stride.max(params.dilation), -1]);
            case.node
                .set(Attr::OutputPadding, (0..rank).map(|own| if own == axis { extra } else { 0 }).collect::<Vec<_>>());
        }
        Rule::OutputShapeLength => {
            // One too few, because some exporters write the batch and the channels too.
            let sizes = case.plan().ok()?.shape.split_off(3);
            (rank > 1).then(|| case.node.set(Attr::OutputShape, sizes))?;
        }
        Rule::OutputOverflow => {
            explicit?;
            case.set_axis_params(axis, AxisParams { stride: 1, pad_begin: i64::MAX, pad_end: i64::MAX, ..params });
        }
        Rule::IndexRange => {
            (op.schema().reduce == Reduce::Scatter).then_some(())?;
            let values = |source: Source| (0..volume(&case.x)).map(|at| source.at(at)).collect();
            let mut tensors: Vec<Vec<f64>> = Source::all(case).into_iter().map(values).collect();
            *tensors.get_mut(1)?.last_mut()? = dice.pick(&[case.plan().ok()?.outputs(), -1]) as f64;
            (volume(&case.x) <= 32).then(|| case.data = Data::Literal(Literal::new(tensors)))?;
        }
        Rule::NegativeOutput if op.schema().form == Form::Transposed => {
            let pad_end = params.pad_end + case.plan().ok()?.axes[axis].out + 1;
            explicit.map(|()| case.set_axis_params(axis, AxisParams { pad_end, ..params }))?;
        }
        Rule::NegativeOutput => {
            let kernel = params.size + params.pad_begin + params.pad_end + 2 * params.stride + 1;
            (kernel < 40).then(|| case.set_axis_params(axis, AxisParams { kernel, ..params }))?;
        }
    }
    Some(())
}
