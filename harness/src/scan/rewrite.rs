//! Other ways to write a node that give the same outputs.

use super::bare::trials;
use crate::edit::Edit;
use convict_core::neighbour::{Fill, Number};
use convict_core::oracle::{Axis, Oracle};
use convict_core::schema::{Form, Reduce};
use convict_core::{Attr, Case, Dynamic, Neighbour, join, probes};

/// Two forms are compared at this many of their first outputs and of their last, and at the probes.
const COMPARED: i64 = 512;

#[derive(Clone, Copy, PartialEq)]
pub enum Change {
    ExplicitPads,
    SeparatePad,
    /// The node's input, or its output, is a graph output too. Runtimes then fuse nothing across it.
    ExposeInput,
    ExposeOutput,
}

#[derive(Clone, Copy, PartialEq)]
pub struct Rewrite {
    pub change: Option<Change>,
    /// The model's inputs get a static shape.
    pub is_static: bool,
}

impl Rewrite {
    /// Those that change the least come first.
    pub fn all() -> impl Iterator<Item = Self> {
        let [pads, pad, input, output] =
            [Change::ExplicitPads, Change::SeparatePad, Change::ExposeInput, Change::ExposeOutput].map(Some);
        let open = [pads, pad, input, output].map(|change| Self { change, is_static: false });
        open.into_iter().chain([None, pads, pad].map(|change| Self { change, is_static: true }))
    }

    /// `None` unless it changes `case`, and keeps its outputs at every size that the model admits.
    pub fn of(self, case: &Case) -> Option<Case> {
        self.applied(case).filter(|new| gives_the_same(case, new))
    }

    fn applied(self, case: &Case) -> Option<Case> {
        let case = if self.is_static {
            Some(case.with(|case| case.dynamic = Dynamic::None)).filter(|new| new != case)?
        } else {
            case.clone()
        };
        let Some(change) = self.change else { return Some(case) };
        let new = change.of(&case)?;
        // SAME pads and the reach of ceil_mode can depend on the size, which an open axis leaves to the caller.
        let is_open = |axis: usize| case.dynamic.declared(&case.x).is_none_or(|all| all[2 + axis].is_none());
        let holds = |axis: usize, more: i64| {
            let other = change.of(&case.with(|case| case.x[2 + axis] += more));
            other.is_some_and(|other| (other.node, other.before) == (new.node.clone(), new.before.clone()))
        };
        let holds_along = |axis: usize| (1..=case.axis_params(axis).stride.min(64)).all(|more| holds(axis, more));
        (0..case.rank()).filter(|&axis| is_open(axis)).all(holds_along).then_some(new)
    }

    /// In words. `new` is what it made of the node.
    pub fn describe(self, new: &Case) -> String {
        let listed = |attr: Attr| Some(format!("{attr}={}", join(new.node.ints(attr)?, ",")));
        let change = self.change.map(|change| match (change, new.before.last()) {
            (Change::SeparatePad, Some(Neighbour::Pad { pads, fill })) => {
                let value = if *fill == Fill::Constant(None) { "zeros" } else { "the lowest finite value" };
                format!("a Pad of its own, of {} with {value}, and no pads in the node", join(pads, ","))
            }
            (Change::ExposeInput, _) => "its input as one more graph output, which stops the fusion".into(),
            (Change::ExposeOutput, _) => "its output as one more graph output, which stops the fusion".into(),
            _ => {
                format!("explicit {}", join([Attr::Pads, Attr::OutputPadding].into_iter().filter_map(listed), " and "))
            }
        });
        join(self.is_static.then(|| "a static input shape".to_owned()).into_iter().chain(change), ", with ")
    }
}

impl Change {
    fn of(self, case: &Case) -> Option<Case> {
        let new = match self {
            Self::ExplicitPads => explicit_pads(case)?,
            Self::SeparatePad => separate_pad(&explicit_pads(case)?)?,
            Self::ExposeInput => case.with(|case| case.before.push(Neighbour::Output)),
            Self::ExposeOutput => case.with(|case| case.after.insert(0, Neighbour::Output)),
        };
        Some(new).filter(|new| new != case && new.check_limits().is_ok() && new.plan().is_ok())
    }
}

/// With `pads` in place of `auto_pad` and `output_shape`, and of `ceil_mode` where an end pad does the same.
fn explicit_pads(case: &Case) -> Option<Case> {
    let (axes, schema) = (case.plan().ok()?.axes, case.op().schema());
    if schema.form == Form::Global || schema.reduce == Reduce::Scatter {
        return None;
    }
    let keeps_ceiling = case.node.flag(Attr::CountIncludePad) && axes.iter().any(Axis::has_overhang);
    let end = |axis: &Axis| match axis.has_overhang() && !keeps_ceiling || axis.dropped {
        true => axis.start(axis.out - 1) + axis.span() - axis.size,
        false => axis.pad_end,
    };
    let mut new = case.clone();
    new.node.attrs.retain(|attr, _| {
        ![Attr::AutoPad, Attr::OutputShape].contains(attr) && (*attr != Attr::CeilMode || keeps_ceiling)
    });
    new.node.set(
        Attr::Pads,
        Vec::from_iter(axes.iter().map(|axis| axis.pad_begin).chain(axes.iter().map(|axis| end(axis).max(0)))),
    );
    if axes.iter().any(|axis| axis.transposed && axis.pad_end < 0) {
        new.node.set(
            Attr::OutputPadding,
            Vec::from_iter(axes.iter().map(|axis| axis.output_padding - axis.pad_end.min(0))),
        );
    }
    Some(new)
}

fn separate_pad(case: &Case) -> Option<Case> {
    let pads = case.node.ints(Attr::Pads).filter(|pads| pads.iter().any(|&pad| pad > 0))?.to_vec();
    let lowest = Number::new(case.node_type().lowest().max(f32::MIN.into()) as f32);
    let fill = Fill::Constant((case.op().schema().reduce == Reduce::Max).then_some(lowest));
    let mut new = Some(case.clone()).filter(|case| !case.node.indices && case.op().schema().form == Form::Sliding)?;
    new.node.attrs.retain(|attr, _| ![Attr::Pads, Attr::CountIncludePad].contains(attr));
    (0..case.rank()).for_each(|axis| new.x[2 + axis] += pads[axis] + pads[case.rank() + axis]);
    new.before.push(Neighbour::Pad { pads, fill });
    Some(new)
}

/// Whether the oracle gives both the same outputs.
fn gives_the_same(old: &Case, new: &Case) -> bool {
    let [old, new] = [old, new].map(|case| trials(case).swap_remove(0));
    let (Ok(one), Ok(other)) = (Oracle::new(&old), Oracle::new(&new)) else { return false };
    let outputs = one.outputs();
    let ends = (0..COMPARED.min(outputs)).flat_map(|at| [at, outputs - 1 - at]);
    let is_same =
        |at: i64| one.at(at).value().is_none_or(|_| other.at(at).value().is_some_and(|value| one.at(at).allows(value)));
    one.shape == other.shape && ends.chain(probes::positions(&old, &one.node.plan)).all(is_same)
}
