//! The oracle: what the ONNX specification says that a case gives. It shares no code with any backend.
//!
//! A bare node is worked out window by window, at any size. Any other case is a graph, which is evaluated node by node.

mod alternatives;
mod graph;

pub use crate::expected::Expected;
pub use crate::geometry::{Axis, Padding, Plan, Reading, Rule, Taps, Window};
pub use crate::window::{Adjoint, Routed, Term, WindowOracle};
pub(crate) use graph::evaluate;

use crate::backward::Gradient;
use crate::data::Source;
use crate::evaluate::{Manner, broadcast_offset};
use crate::{Case, DType, volume};
use graph::GraphOracle;
use std::sync::Arc;

/// One output of a valid case, ready to be evaluated.
#[derive(Clone)]
pub struct Oracle {
    /// The case's window node on its operands, without what follows it. In a network its operands are 0.
    pub node: Arc<WindowOracle>,
    pub shape: Vec<i64>,
    pub output_type: DType,
    /// Some output is [`Expected::Undefined`].
    pub has_undefined: bool,
    /// Absent for a bare node.
    graph: Option<Arc<GraphOracle>>,
    /// One for each output of a backward pass.
    gradients: Arc<[Adjoint]>,
    /// Which of [`Case::outputs`] it is.
    output: usize,
}

/// A tensor of a graph, for a reader.
pub struct Step {
    pub name: String,
    pub dtype: DType,
    pub shape: Vec<i64>,
    pub values: Source,
}

impl Oracle {
    pub fn new(case: &Case) -> Result<Self, Rule> {
        Ok(Self::of(case, case.plan()?, None, Manner::default()))
    }

    /// For an answer of which only a few elements are judged: it works out nothing else.
    pub fn probing(case: &Case) -> Result<Self, Rule> {
        Ok(Self::of(case, case.plan()?, None, Manner { is_lazy: true, ..Manner::default() }))
    }

    /// Evaluates `case` with a geometry for its node that need not be its own.
    pub fn with_plan(case: &Case, plan: Plan) -> Self {
        let subject = case.windows().len() - 1 + usize::from(case.feeder().is_some());
        Self::of(case, plan.clone(), Some((subject, plan)), Manner::default())
    }

    /// `other` is the number of a window node in the graph, and the geometry that it gets.
    fn of(case: &Case, plan: Plan, other: Option<(usize, Plan)>, manner: Manner) -> Self {
        let has_undefined = case.windows().iter().any(Case::has_undefined);
        if case.is_bare() {
            let mut sources = Source::all(case);
            let incoming = case.backward.as_ref().zip(sources.pop_if(|_| case.backward.is_some()));
            let node = Arc::new(WindowOracle::new(case, plan, sources));
            let gradients: Arc<[Adjoint]> = incoming.map_or_else(Arc::default, |(backward, incoming)| {
                let shape = |own: Gradient| case.operands()[own as usize].shape.to_vec();
                backward
                    .gradients
                    .iter()
                    .map(|&own| Adjoint::new(node.clone(), incoming.clone(), own, shape(own)))
                    .collect()
            });
            let shape = gradients.first().map_or(&node.plan.shape, |own| &own.shape).clone();
            return Self { node, shape, output_type: case.dtype, has_undefined, graph: None, gradients, output: 0 };
        }
        let (graph, node) =
            GraphOracle::new(case, other, Manner { is_lazy: manner.is_lazy || plan.is_large(), ..manner });
        // The operands of a network's last node would take the whole network to compute, and say little.
        let node = node.filter(|_| case.network.is_none()).and_then(|node| node.oracle().cloned());
        let blank =
            || WindowOracle::new(&case.windows()[case.windows().len() - 1], plan, vec![Source::Sparse([].into()); 2]);
        let ((output_type, shape), node) = (graph.types[0].clone(), node.unwrap_or_else(|| blank().into()));
        Self {
            node,
            shape,
            output_type,
            has_undefined,
            graph: Some(graph.into()),
            gradients: Arc::default(),
            output: 0,
        }
    }

    /// The oracle of each of [`Case::outputs`] that has an answer of its own. A node's indices go with its values.
    pub fn of_each_output(&self) -> Vec<Self> {
        if self.adjoint().is_some() {
            let of = |(output, own): (usize, &Adjoint)| Self { shape: own.shape.clone(), output, ..self.clone() };
            return self.gradients.iter().enumerate().map(of).collect();
        }
        let Some(graph) = &self.graph else { return vec![self.clone()] };
        let own = graph.types.iter().cloned().enumerate().filter(|&(nth, _)| nth != 1 || !graph.case.node.indices);
        own.map(|(output, (output_type, shape))| Self { shape, output_type, output, ..self.clone() }).collect()
    }

    /// What computes its output, if that is a gradient.
    pub fn adjoint(&self) -> Option<&Adjoint> {
        self.gradients.get(self.output)
    }

    /// Its place among [`Case::outputs`].
    pub fn place(&self) -> usize {
        self.output
    }

    pub fn outputs(&self) -> i64 {
        volume(&self.shape)
    }

    pub fn is_large(&self) -> bool {
        self.node.plan.is_large()
    }

    /// Whether [`Self::at`] works each output out when it is asked for.
    pub fn is_on_demand(&self) -> bool {
        self.adjoint().is_none() && self.graph.as_ref().is_none_or(|graph| graph.is_lazy())
    }

    /// The output at row-major offset `position`.
    pub fn at(&self, position: i64) -> Expected {
        match (&self.graph, self.adjoint()) {
            (Some(graph), _) => graph.at(self.output, position),
            (_, Some(adjoint)) => adjoint.at(position),
            _ => self.node.at(position),
        }
    }

    /// True only if all `outputs` are right. It is quick on a big layer, and false says nothing.
    pub fn confirms(&self, outputs: &[f64]) -> bool {
        self.graph.is_none() && self.adjoint().is_none() && !self.has_undefined && self.node.confirms(outputs)
    }

    /// The node's output that element-wise nodes turn into the one at `position`, if the shapes allow that.
    pub fn node_position(&self, position: i64) -> Option<i64> {
        let own = &self.node.plan.shape;
        let fits = own.len() == self.shape.len() && own.iter().zip(&self.shape).all(|(a, b)| *a == 1 || a == b);
        (fits && self.adjoint().is_none()).then(|| broadcast_offset(position, &self.shape, own))
    }

    /// Every index that is right at `position`. Empty where the window has no maximum.
    pub fn indices_of(&self, position: i64) -> Vec<i64> {
        let of_graph = self.graph.as_ref().and_then(|graph| graph.pool.as_ref()?.indices_of(position));
        of_graph.unwrap_or_else(|| self.node.indices_of(position))
    }

    pub fn allows_index(&self, position: i64, index: i64) -> bool {
        self.node.index_at(position) == Some(index) || self.indices_of(position).contains(&index)
    }

    /// Each tensor of its graph. A bare node has none.
    pub fn steps(&self) -> Vec<Step> {
        self.graph.as_ref().map_or(vec![], |graph| graph.steps())
    }
}
