//! The outputs of a case that is more than a bare node.

use super::Step;
use crate::data::Source;
use crate::evaluate::{Evaluation, Fair, Flow, Manner, Setting, WindowNode};
use crate::expected::Expected;
use crate::geometry::Plan;
use crate::graph::Graph;
use crate::{Case, DType, operators};
use anyhow::Result;
use std::sync::{Arc, Mutex, OnceLock};

/// `graph` is that of `case`, whose data fills it.
pub fn evaluate(case: &Case, graph: &Graph, plan: Option<&(usize, Plan)>, manner: Manner) -> Result<Evaluation> {
    let (own, tensors) = (case.clone(), graph.tensors.clone());
    let source = Arc::new(move |slot: usize| Source::of_tensor(&own, slot, &tensors[slot]));
    Evaluation::new(graph, source, &Setting { operators: &operators::ALL, opset: case.opset, manner, plan })
}

pub(super) struct GraphOracle {
    pub case: Case,
    /// The type and the shape of each output.
    pub types: Vec<(DType, Vec<i64>)>,
    /// The node, if its indices are judged.
    pub pool: Option<Arc<WindowNode>>,
    /// Once an output is asked for, all are computed and the rest is dropped: thousands of cases wait at a time.
    pending: Mutex<Option<Evaluation>>,
    outputs: OnceLock<Vec<Flow>>,
    plan: Option<(usize, Plan)>,
    manner: Manner,
    lenient: OnceLock<Box<Self>>,
}

impl GraphOracle {
    /// With its last window node. `plan` may not fit the nodes after that one: no answer then has the outputs' shape.
    pub fn new(case: &Case, plan: Option<(usize, Plan)>, manner: Manner) -> (Self, Option<Arc<WindowNode>>) {
        let evaluation = evaluate(case, &case.graph(), plan.as_ref(), manner).ok();
        let node = evaluation.as_ref().and_then(|own| own.windows.last().cloned());
        let types = match &evaluation {
            Some(own) => own.outputs.iter().map(|flow| (flow.dtype, flow.shape.clone())).collect(),
            None => case.outputs().into_iter().map(|(_, dtype)| (dtype, vec![-1])).collect(),
        };
        let (pool, pending) = (node.clone().filter(|_| case.node.indices), evaluation.into());
        let (outputs, lenient) = Default::default();
        (Self { case: case.clone(), types, pool, pending, outputs, plan, manner, lenient }, node)
    }

    fn evaluation(&self) -> Option<Evaluation> {
        evaluate(&self.case, &self.case.graph(), self.plan.as_ref(), self.manner).ok()
    }

    fn element(&self, output: usize, position: i64) -> Fair {
        let compute = || {
            let evaluation =
                self.pending.lock().ok().and_then(|mut pending| pending.take()).inspect(Evaluation::compute);
            let kept = |output: &Flow| if self.manner.is_lazy { output.clone() } else { output.detached() };
            evaluation.iter().flat_map(|own| &own.outputs).map(kept).collect()
        };
        self.outputs.get_or_init(compute).get(output).map_or(Fair::UNJUDGED, |flow| flow.at(position))
    }

    /// The same graph for a backend that is taken to do something else.
    pub fn in_manner(&self, change: impl FnOnce(&mut Manner)) -> Self {
        let mut manner = self.manner;
        change(&mut manner);
        Self::new(&self.case, self.plan.clone(), manner).0
    }

    pub fn is_lazy(&self) -> bool {
        self.manner.is_lazy
    }

    pub fn lenient(&self) -> &Self {
        self.lenient.get_or_init(|| self.in_manner(|manner| manner.is_lenient = true).into())
    }

    pub fn windows(&self) -> Vec<Arc<WindowNode>> {
        self.evaluation().map_or(vec![], |evaluation| evaluation.windows)
    }

    pub fn at(&self, output: usize, position: i64) -> Expected {
        let dtype = self.types[output].0;
        self.element(output, position).expected(dtype, self.manner.precision_of(dtype))
    }

    /// Whether `actual` is a fair value there. `None` if nothing bounds those.
    pub fn admits(&self, output: usize, position: i64, actual: f64) -> Option<bool> {
        self.element(output, position).admits(self.manner.precision_of(self.types[output].0), actual)
    }

    pub fn steps(&self) -> Vec<Step> {
        let tensors = self.evaluation().inspect(Evaluation::compute).map_or(vec![], |own| own.tensors);
        let step = |(name, flow): (String, Flow)| Step {
            name,
            dtype: flow.dtype,
            shape: flow.shape.clone(),
            values: flow.source(true),
        };
        tensors.into_iter().map(step).collect()
    }
}
