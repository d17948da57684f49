//! What the session of a case with [`Hint::Rerun`] runs first.

use crate::geometry::Plan;
use crate::schema::Form;
use crate::tensor::{Filling, Role};
use crate::{Attr, Case, Data, Hint, Recipe};

/// By how much a network's spatial axes grow: a multiple of the strides on any way through a few blocks.
const GROWTH: i64 = 8;

impl Case {
    /// A case for the same model with other inputs, of another shape if the model allows that. Only its inputs are used.
    pub fn earlier_run(&self) -> Option<Self> {
        let mut growths = [(1, 1), (1, 0), (0, 1), (0, 0)].into_iter().filter(|_| self.hints.contains(&Hint::Rerun));
        growths.find_map(|(images, steps)| {
            let other = self.grown(images, steps).filter(|other| other.check_limits().is_ok())?;
            ((images, steps) == (0, 0) || self.is_as_good_as(&other)).then_some(other)
        })
    }

    /// With other data, more `images` in its batch, and each spatial axis longer by so many `steps`.
    fn grown(&self, images: i64, steps: i64) -> Option<Self> {
        let Some(network) = &self.network else {
            let seed = if let Data::Recipe(_, seed) = self.data { seed.wrapping_add(1) } else { 1 };
            let (mut other, strides) =
                (Self { data: Data::Recipe(Recipe::Ints, seed), ..self.clone() }, self.node.ints(Attr::Strides));
            let stride =
                |nth: usize| strides.and_then(|all| all.get(nth)).filter(|_| self.op().schema().form == Form::Sliding);
            other.x.iter_mut().take(1).for_each(|batch| *batch += images);
            let axes = other.x.iter_mut().skip(2).enumerate();
            axes.for_each(|(nth, size)| *size = size.saturating_add(steps * stride(nth).copied().unwrap_or(1).max(1)));
            return Some(other).filter(|_| !self.is_large());
        };
        let mut graph = network.graph.clone();
        for input in graph.tensors.iter_mut().filter(|tensor| tensor.fed) {
            if let Role::Given(Filling::Random(random)) = &mut input.role {
                random.seed = random.seed.wrapping_add(1);
            }
            let growth = [images, 0].into_iter().chain(std::iter::repeat(steps * GROWTH));
            input.shape.to_mut().iter_mut().zip(growth).for_each(|(extent, more)| *extent += more);
        }
        self.with_graph(graph).ok()
    }

    /// Whether `other` fits its model, and gives a runtime no more cause to refuse or to falter.
    fn is_as_good_as(&self, other: &Self) -> bool {
        let declared = |case: &Self| {
            Vec::from_iter(case.graph().tensors.iter().map(|tensor| tensor.dynamic.declared(&tensor.shape)))
        };
        let is_settled = |window: &Self| {
            let is_plain = |plan: Plan| {
                !plan.is_empty()
                    && !plan.is_large()
                    && plan.unsettled.is_none()
                    && window.other_plans(&plan, |_, _| true).is_empty()
            };
            window.plan().is_ok_and(is_plain)
                && !window.has_undefined()
                && window.node.ints(Attr::OutputShape).is_none()
        };
        self.plan().is_ok() && other.windows().iter().all(is_settled) && declared(self) == declared(other)
    }
}
