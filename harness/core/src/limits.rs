//! What convict can represent and compute with.

use crate::case::{MAX_ELEMENTS, MAX_RANK, Value};
use crate::geometry::Plan;
use crate::neighbour::{FIRST_OPSET, Fill, Kind, MOST, Number};
use crate::schema::{Form, NEWEST_KNOWN, Reduce};
use crate::tensor::Tensor;
use crate::{Attr, Case, Data, Neighbour, volume};
use anyhow::{Result, bail, ensure};

impl Case {
    /// Refuses what convict cannot represent or compute with. An invalid node passes.
    pub fn check_limits(&self) -> Result<()> {
        let (op, node) = (self.op(), &self.node);
        let first = op.schema().versions[0];
        ensure!(
            (first..=NEWEST_KNOWN).contains(&self.opset),
            "opset {} is outside {first} to {NEWEST_KNOWN} for {op}",
            self.opset
        );
        if op.schema().weighted() {
            ensure!(node.weights.is_some(), "{op} needs weights, such as w=1x1x3");
        } else {
            ensure!(node.weights.is_none() && node.bias.is_none(), "{op} takes no weights or bias");
        }
        for Tensor { name, shape, .. } in &self.operands() {
            ensure!(shape.len() <= MAX_RANK, "{name} has more than {MAX_RANK} axes");
            ensure!(shape.iter().all(|&extent| extent >= 0), "{name} has a negative extent");
            let extents: Vec<i64> = shape.iter().map(|&extent| extent.max(1)).collect();
            ensure!(volume(&extents) <= MAX_ELEMENTS, "{name} is too large: the limit is 2^40 elements");
        }
        for (attr, value) in &node.attrs {
            let numbers = match value {
                Value::Int(number) => std::slice::from_ref(number),
                Value::Ints(numbers) => numbers,
                Value::Text(_) => &[],
            };
            ensure!(numbers.len() <= 2 * MAX_RANK, "{attr} has more than {} values", 2 * MAX_RANK);
            let limit = -MAX_ELEMENTS..=MAX_ELEMENTS;
            ensure!(numbers.iter().all(|number| limit.contains(number)), "{attr} is too large: the limit is 2^40");
        }
        let kernel = node.kernel().unwrap_or(&[]);
        ensure!(volume(kernel) <= MAX_ELEMENTS, "the kernel is too large: the limit is 2^40 elements");
        for (&extent, &dilation) in kernel.iter().zip(node.ints(Attr::Dilations).unwrap_or(&[])) {
            let span = volume(&[extent.abs(), dilation.abs()]);
            ensure!(span <= MAX_ELEMENTS, "the dilated kernel is too large: the limit is 2^40");
        }
        ensure!((1..=64).contains(&node.p()), "p is outside 1 to 64");
        if op.schema().form == Form::Transposed {
            let mut steps =
                [Attr::Strides, Attr::Dilations].into_iter().flat_map(|attr| node.ints(attr).unwrap_or(&[]));
            ensure!(steps.all(|step| step.abs() <= 4096), "a step of {op} is too large: the limit is 4096");
        }
        let small = volume(&self.x) <= 1 << 20 && !self.is_large();
        ensure!(small || op.schema().reduce != Reduce::Scatter, "{op} is too large: the limit is 2^20 elements");
        self.check_neighbours()?;
        if let Data::Literal(literal) = &self.data {
            let tensors = self.tensors();
            let (given, wanted) = (literal.0.len(), tensors.len());
            ensure!(given == wanted, "the model reads {wanted} tensors, but there is data for {given}");
            for (Tensor { name, shape, .. }, values) in tensors.iter().zip(literal.0.iter()) {
                let (given, wanted) = (values.len() as i64, volume(shape));
                ensure!(given == wanted, "{name} has {wanted} elements, but its data has {given}");
            }
        }
        if let Ok(plan) = self.plan() {
            let extents: Vec<i64> = plan.shape.iter().map(|&extent| extent.max(1)).collect();
            ensure!(volume(&extents) <= MAX_ELEMENTS, "the output is too large: the limit is 2^40 elements");
        }
        Ok(())
    }

    /// A neighbour is always valid: only the node is ever tested for what it refuses.
    fn check_neighbours(&self) -> Result<()> {
        if !self.has_neighbours() {
            return Ok(());
        }
        let plan = self.plan().ok().filter(|plan| !plan.is_large() && !plan.is_empty());
        let Some(Plan { shape, axes, .. }) = plan else {
            bail!("only a valid, small and non-empty node can have neighbours")
        };
        ensure!(
            self.opset >= FIRST_OPSET && self.dtype.is_float(),
            "neighbours need a float type, and opset {FIRST_OPSET} or later"
        );
        ensure!(self.before.len().max(self.after.len()) <= MOST, "there can be {MOST} neighbours on each side");
        let unpools = self.op().schema().reduce == Reduce::Scatter;
        for neighbour in &self.before {
            let (numbers, each) = match neighbour {
                Neighbour::Pad { pads, .. } if !unpools => (pads, 2),
                Neighbour::MaxPool { dilations } if unpools && self.before.len() == 1 => (dilations, 1),
                Neighbour::Mul(_) | Neighbour::Add(_) if !unpools => continue,
                _ => bail!("{} cannot come before {} here", neighbour.kind(), self.op()),
            };
            let fits =
                numbers.len() == each * axes.len() && numbers.iter().all(|number| (-4096..=4096).contains(number));
            ensure!(fits, "{} needs {} numbers of at most 4096", neighbour.kind(), each * axes.len());
        }
        for (nth, neighbour) in self.before.iter().enumerate() {
            neighbour.check(&self.shape_before(nth))?;
            ensure!(volume(&self.shape_before(nth)) <= 1 << 20, "the input of {} is too large", neighbour.kind());
        }
        for neighbour in &self.after {
            ensure!(!matches!(neighbour.kind(), Kind::Pad | Kind::MaxPool), "{} cannot come after", neighbour.kind());
            neighbour.check(&shape)?;
        }
        let normalisations = self.after.iter().filter(|neighbour| neighbour.kind() == Kind::BatchNormalization);
        ensure!(normalisations.count() <= 1, "there can be one BatchNormalization");
        let gives_x = |plan: Plan| plan.shape == self.x && !plan.axes.iter().any(|axis| axis.has_empty_window());
        ensure!(
            self.feeder().is_none_or(|pool| pool.plan().is_ok_and(gives_x)),
            "a MaxPool of the output's shape does not give x"
        );
        Ok(())
    }
}

impl Neighbour {
    fn check(&self, input: &[i64]) -> Result<()> {
        let (kind, rank) = (self.kind(), input.len() - 2);
        let finite = |numbers: &[Option<Number>]| numbers.iter().flatten().all(|number| number.get().is_finite());
        ensure!(input.iter().all(|&extent| extent > 0), "nothing is left of the input of {kind}");
        let sound = match self {
            Self::Pad { pads, fill: Fill::Constant(value) } => {
                finite(&[*value])
                    && (0..rank).all(|axis| input[2 + axis] + pads[axis].min(0) + pads[rank + axis].min(0) > 0)
            }
            Self::Pad { pads, fill } => {
                let most = |nth: usize| if *fill == Fill::Reflect { input[2 + nth % rank] } else { i64::MAX };
                pads.iter().enumerate().all(|(nth, pad)| (0..most(nth)).contains(pad))
            }
            Self::Mul(broadcast) | Self::Add(broadcast) => broadcast.0.len() <= input.len(),
            Self::BatchNormalization { epsilon } => finite(&[Some(*epsilon)]) && epsilon.get() >= 0.0,
            Self::Clip { min, max } => {
                finite(&[*min, *max]) && min.zip(*max).is_none_or(|(min, max)| min.get() <= max.get())
            }
            Self::Relu | Self::MaxPool { .. } => true,
        };
        ensure!(sound, "the numbers of {kind} do not fit its input");
        Ok(())
    }
}
