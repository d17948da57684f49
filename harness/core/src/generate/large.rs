//! Cheap nodes in which one derived quantity lands just under or just over a boundary.
//!
//! A family of nodes grows with one knob, and the knob is found by bisection. Inputs are sparse and strides are
//! huge wherever the quantity allows it, so that a tensor of many gigabytes has a handful of outputs.

use super::Narrowing;
use super::dice::Dice;
use super::small::types;
use crate::edit::{AxisParams, Edit};
use crate::features::{Quantity, Threshold, Unit};
use crate::oracle::Plan;
use crate::schema::Form;
use crate::{Attr, Case, DType, Data, Dynamic, Hint, Op, Operand, Recipe};

pub fn case(dice: &mut Dice, op: Op, narrowing: &Narrowing) -> Case {
    let (mut base, threshold) = base(dice, op, narrowing);
    if op.schema().form == Form::Global {
        return global(dice, base);
    }
    let mut family = family(dice, &mut base, threshold);
    // A kernel works on one group of one image at a time, so it may take that part alone to pass the boundary.
    let one_part = base.with(|part| {
        part.x[0] = 1;
        part.set_channels(1, base.x[1] / base.node.group(), base.filters() / base.node.group());
    });
    let first = family.first_reaching(
        if threshold.quantity == Quantity::Im2col && dice.percent(50) { &one_part } else { &base },
        threshold,
    );
    // An offset overflows only once the size is past the boundary, and a row's offset only a row later.
    let margin = dice.weighted(&[(-1, 7), (0, 2), (1, 4), (2, 3), (2 + first / 64, 4)]);
    let case = family.node(&base, (first + margin).max(1));
    if case.check_limits().is_ok() {
        return case;
    }
    // The outermost axis grew too, although it adds nothing to a step along an inner one.
    family.axes[0] = Grows::Nothing;
    family.node(&base, (family.first_reaching(&base, threshold) + margin).max(1))
}

/// A global pool over millions of elements. The oracle reads them all, so it stays far below 2³¹.
fn global(dice: &mut Dice, mut case: Case) -> Case {
    let elements = dice.pick(&[1.1, 2.0, 4.1, 16.1, 24.0]) * f64::from(1 << 20);
    let (rank, size) = (case.rank(), elements.powf(1.0 / case.rank() as f64) as i64 + dice.range(1..=2));
    (0..rank).for_each(|axis| case.x[2 + axis] = size);
    case.x[1] = if elements < 3e6 { dice.pick(&[1, 2, 8]) } else { 1 };
    case.data =
        Data::Recipe(dice.pick(&[Recipe::Positive, Recipe::Positive, Recipe::Sparse]), dice.range(0..=255) as u32);
    case
}

/// A node of the right form with every extent still small, and what it is to reach.
fn base(dice: &mut Dice, op: Op, narrowing: &Narrowing) -> (Case, Threshold) {
    use Quantity::*;
    let own = match op {
        Op::Conv => (Im2col, 8),
        Op::MaxPool => (Indices, 4),
        _ => (Input, 0),
    };
    let quantity = dice.weighted(&[
        own,
        (Input, 2),
        (Plane, 2),
        (BatchOffset, 2),
        (Axis, 2),
        (StrideStep, 2),
        (DilationStep, 2),
        (Output, 1),
    ]);
    // The input of a ConvTranspose is no larger than its output.
    let quantity = if op == Op::ConvTranspose { dice.weighted(&[(Im2col, 3), (Output, 1)]) } else { quantity };
    let mut unit = dice.weighted(&[(Unit::Elements, 3), (Unit::Bytes, 2)]);
    let mut bits = dice.weighted(&[(31, 6), (24, 2), (32, 2)]);
    let rank = dice.weighted(&[(2, 5), (1, 3), (3, 2)]).max(if quantity == Plane { 2 } else { 1 });
    let mut case = Case::plain(op, rank);
    if dice.percent(35) {
        case.dtype = dice.pick(&types(op, case.opset)[1..]);
    }
    narrowing.settle(dice, &mut case, rank + bits as usize);
    case.node.indices = quantity == Indices || op == Op::MaxPool && quantity != Output && dice.percent(20);
    if quantity == Indices && unit == Unit::Bytes && dice.percent(70) {
        unit = Unit::Elements;
    }
    // A huge output is counted in bytes, which for uint8 are its elements, and seldom goes to 4 GiB.
    if fills_an_output(quantity, unit) && bits > 24 {
        (unit, bits) = (Unit::Bytes, if dice.percent(70) { 31 } else { bits });
    }
    for attr in [Attr::CeilMode, Attr::CountIncludePad, Attr::StorageOrder] {
        if op.has_attr(attr, case.opset) && (attr != Attr::StorageOrder || case.node.indices) && dice.percent(15) {
            case.node.set(attr, 1);
        }
    }
    if op.schema().weighted() && dice.percent(50) {
        case.node.bias = Some(Operand::stored(vec![1]));
    }
    // OpenVINO copies an input of static shape.
    case.dynamic = dice.weighted(&[(Dynamic::Batch, 7), (Dynamic::All, 2), (Dynamic::None, 1)]);
    case.channels_last = dice.percent(30);
    case.hints.extend((op.schema().weighted() && dice.percent(30)).then_some(Hint::NoOneDnn));
    let recipe = if quantity == Im2col { Recipe::Positive } else { Recipe::Sparse };
    case.data = Data::Recipe(recipe, dice.range(0..=255) as u32);
    (case, Threshold { quantity, unit, bits })
}

/// What the knob sets on one axis.
#[derive(Clone, Copy, PartialEq)]
enum Grows {
    Nothing,
    /// The stride between a fixed number of windows, the last of which ends at the border.
    Stride {
        windows: i64,
    },
    Dilation,
    /// The number of windows.
    Windows,
}

struct Family {
    batch: bool,
    axes: Vec<Grows>,
}

/// Whether reaching it takes an output of that size, which cannot be sparse.
fn fills_an_output(quantity: Quantity, unit: Unit) -> bool {
    quantity == Quantity::Output || quantity == Quantity::Indices && unit == Unit::Bytes
}

fn family(dice: &mut Dice, case: &mut Case, Threshold { quantity, unit, .. }: Threshold) -> Family {
    use Quantity::*;
    let rank = case.rank();
    let dense_output = fills_an_output(quantity, unit);
    let pad = i64::from(dice.percent(20));
    let dilation = if case.op().has_attr(Attr::Dilations, case.opset) && dice.percent(35) { 2 } else { 1 };
    let with_kernel =
        |params: AxisParams, kernel| AxisParams { size: (kernel - 1) * dilation + 1, kernel, dilation, ..params };
    for axis in 0..rank {
        let kernel = dice.weighted(&[(2, 5), (1, if dense_output { 12 } else { 2 }), (3, 2)]);
        let pad = pad.min(kernel / 2);
        case.set_axis_params(
            axis,
            with_kernel(AxisParams { pad_begin: pad, pad_end: pad, ..AxisParams::PLAIN }, kernel),
        );
    }
    let strided = Grows::Stride { windows: dice.range(2..=4) };
    let one = dice.range(0..=rank as i64 - 1) as usize;
    let only = |grows: Grows, others: Grows| (0..rank).map(|axis| if axis == one { grows } else { others }).collect();
    // One channel is the cheapest: runtimes copy several into another layout.
    let is_weighted = case.node.weights.is_some();
    if dice.percent(if quantity == Input {
        60
    } else if is_weighted {
        45
    } else {
        10
    }) && !dense_output
    {
        let (groups, channels, filters) = dice.pick(&[
            (1, 2, 1),
            (1, 3, 2),
            (2, 1, 1),
            (2, 1, 1),
            (8, 1, 1),
            (1, 4, 1),
            (2, 2, 1),
            (2, 2, 1),
            (1, 8, 8),
        ]);
        case.set_channels(groups, if case.node.weights.is_some() { channels } else { groups * channels }, filters);
    }
    let axes = match quantity {
        Im2col => {
            let channels = dice.pick(&[8, 3, 4, 5, 16, 7, 32, 33, 1]);
            let (groups, filters) = dice.weighted(&[((1, 1), 5), ((1, 2), 1), ((2, 1), 3)]);
            let (groups, channels) = if dice.percent(25) { (channels.max(2), 1) } else { (groups, channels) };
            // The matrix of a ConvTranspose has a row for each filter, not for each channel.
            let (channels, filters) =
                if case.op() == Op::ConvTranspose { (filters, channels) } else { (channels, filters) };
            case.set_channels(groups, channels, filters);
            case.x[0] = dice.weighted(&[(1, 4), (2, 1)]);
            // Sums of so many terms are not exact in 16 bits, and could not be judged.
            case.dtype = if case.dtype.bytes() == 2 { DType::F32 } else { case.dtype };
            let kernel = dice.pick([&[256, 511, 1024][..], &[16, 21, 32], &[6, 7, 9]][rank - 1]);
            (0..rank).for_each(|axis| case.set_axis_params(axis, with_kernel(case.axis_params(axis), kernel)));
            vec![Grows::Windows; rank]
        }
        _ if dense_output => {
            if case.node.weights.is_some() {
                let (groups, channels) = dice.weighted(&[((1, 1), 2), ((2, 1), 1), ((2, 2), 1)]);
                case.set_channels(groups, channels, dice.pick(&[64, 16, 33]));
                case.data = Data::Recipe(Recipe::Positive, 0);
            }
            vec![Grows::Windows; rank]
        }
        BatchOffset if dice.percent(30) => {
            // Many small images, each with a single window.
            let size = [1 << 16, 1 << 8, 40][rank - 1];
            (0..rank).for_each(|axis| {
                case.set_axis_params(axis, AxisParams { size, stride: size, ..case.axis_params(axis) })
            });
            return Family { batch: true, axes: vec![Grows::Nothing; rank] };
        }
        BatchOffset => {
            case.x[0] = dice.pick(&[2, 3, 5, 17]);
            vec![strided; rank]
        }
        Axis => only(strided, Grows::Nothing),
        StrideStep => {
            let two = Grows::Stride { windows: 2 };
            only(two, if dice.percent(50) && one + 1 < rank { two } else { Grows::Nothing })
        }
        DilationStep => {
            case.set_axis_params(one, AxisParams { size: 2, kernel: 2, ..AxisParams::PLAIN });
            only(Grows::Dilation, if dice.percent(50) && one + 1 < rank { strided } else { Grows::Nothing })
        }
        Indices | Input | Plane | Output => vec![strided; rank],
    };
    Family { batch: false, axes }
}

impl Family {
    /// The least knob at which the node passes `threshold`.
    fn first_reaching(&self, base: &Case, threshold: Threshold) -> i64 {
        let reaches = |knob: i64| {
            let case = self.node(base, knob);
            Plan::new(&case).is_ok_and(|plan| threshold.is_passed_by(&case, &plan))
        };
        let mut high = 2;
        while !reaches(high) && high < 1 << 33 {
            high *= 2;
        }
        crate::least(high / 2, high, reaches)
    }
    fn node(&self, base: &Case, knob: i64) -> Case {
        let mut case = base.clone();
        if self.batch {
            case.x[0] = knob;
        }
        for (axis, grows) in self.axes.iter().enumerate() {
            let mut params = base.axis_params(axis);
            let pads = params.pad_begin + params.pad_end;
            match *grows {
                Grows::Nothing => {}
                Grows::Stride { windows } => {
                    (params.stride, params.size) = (knob, (windows - 1) * knob + params.span() - pads)
                }
                Grows::Dilation => (params.dilation, params.size) = (knob, knob + 2),
                Grows::Windows => params.size = knob - 1 + params.span() - pads,
            }
            case.set_axis_params(axis, AxisParams { size: params.size.max(1), ..params });
        }
        case
    }
}
