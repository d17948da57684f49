//! Greedy structural shrinking.
//!
//! A candidate is strictly simpler than the case, and its kernel, stride and dilation seldom grow. Most may add no
//! feature either, because a shrink would then slide into another bug. [`Shrinker::may_have`] lists the exceptions.

mod boundary;
mod candidates;
mod geometry;
mod grow;
mod neighbours;
mod network;
mod quantisation;
mod variations;

pub use boundary::Boundary;
pub use grow::grown;
pub use variations::{resized, without};

use crate::edit::{AxisParams, Edit};
use crate::explain::is_shortened;
use crate::features::{Feature, Features, Profile, Threshold};
use anyhow::Result;
use convict_core::case::FAR;
use convict_core::oracle::{Plan, Rule};
use convict_core::schema::LATEST;
use convict_core::{Attr, Case, Data, Neighbour, Recipe};
use std::collections::{HashMap, HashSet};

/// What a candidate did.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Step {
    FailsTheSameWay,
    Agrees,
    Unsupported,
    /// It is large, and had not failed when its time or its memory ran out.
    TooDear,
    Other,
}

/// How far a candidate may stray from the case. The more a symptom says, the less a shrink can slide into another bug.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Freedom {
    None,
    /// It may gain features.
    AnyFeatures,
    /// Besides, its pads are evened out at the end.
    EvenPads,
}

/// Orders cases from simple to complicated.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct Complexity {
    /// Maintainers close reports about invalid or empty models, so any other case is the better one.
    pub degenerate: bool,
    /// So is one that passes ONNX's checker.
    shortened: bool,
    /// Any chain is simpler than any network.
    network: Option<(usize, i64, usize)>,
    neighbours: usize,
    features: usize,
    op: convict_core::Op,
    rank: usize,
    numbers: i64,
    /// Sparse and literal data come last.
    data: (bool, Recipe, u32),
    opset: i64,
}

impl Complexity {
    pub fn of(case: &Case) -> Self {
        Self::new(case, Profile::of(case).all)
    }

    fn new(case: &Case, features: Features) -> Self {
        let all_params = (0..case.rank()).map(|axis| geometry::weight(&case.axis_params(axis))).sum::<i64>();
        let extents = case.operands().iter().flat_map(|tensor| tensor.shape.iter().take(2)).sum::<i64>();
        let others = [Attr::OutputPadding, Attr::OutputShape, Attr::OutputSize]
            .into_iter()
            .flat_map(|attr| case.node.ints(attr).unwrap_or(&[]));
        let others = others
            .map(|number| number.saturating_abs().min(FAR))
            .chain(case.neighbours().map(neighbours::weight))
            .sum::<i64>()
            + case.node.p()
            + quantisation::weight(case)
            + case.hints.len() as i64
            + case.isa as i64;
        Self {
            degenerate: !Plan::new(case).is_ok_and(|plan| !plan.is_empty()),
            shortened: is_shortened(case),
            network: network::weight(case),
            neighbours: case.neighbours().count(),
            features: features.len(),
            op: case.op(),
            rank: case.x.len(),
            numbers: all_params + extents + others + case.node.attrs.len() as i64,
            data: match case.data {
                Data::Recipe(recipe, seed) => (recipe == Recipe::Sparse, recipe, seed),
                Data::Literal(_) => (true, Recipe::Subnormal, u32::MAX),
            },
            opset: (case.opset - LATEST).abs(),
        }
    }
}

pub struct Shrinker<'a> {
    /// The simplest case so far that fails.
    pub case: Case,
    /// The candidates made from `case` that agreed.
    passing: Vec<Case>,
    /// Those that were not taken and did not agree, but may lie just below its threshold.
    beside: Vec<Case>,
    /// The thresholds of each that was too dear, if those are fewer than the case's.
    below: Vec<Features>,
    features: Features,
    rule: Option<Rule>,
    freedom: Freedom,
    tried: HashMap<Case, Step>,
    run: &'a mut dyn FnMut(&Case) -> Result<Step>,
}

impl<'a> Shrinker<'a> {
    pub fn new(case: Case, freedom: Freedom, run: &'a mut dyn FnMut(&Case) -> Result<Step>) -> Self {
        let (features, rule) = (Profile::of(&case).all, Plan::new(&case).err());
        Self {
            case,
            passing: vec![],
            beside: vec![],
            below: vec![],
            features,
            rule,
            freedom,
            tried: HashMap::new(),
            run,
        }
    }

    /// Shrinks until no candidate fails.
    pub fn shrink(&mut self) -> Result<()> {
        self.shrink_network()?;
        if self.case.network.is_some() {
            return Ok(());
        }
        // A backend may lack the newest opset. The others are not tried in vain if it does.
        let newest = self.first_of(candidates::leaps(&self.case, LATEST).into_iter().take(1).collect())?;
        let opset = if self.tried.values().any(|&step| step == Step::Unsupported) { self.case.opset } else { LATEST };
        if !newest {
            self.first_of(candidates::leaps(&self.case, opset))?;
        }
        loop {
            let before = self.case.clone();
            for pass in candidates::PASSES {
                while self.first_of(pass(&self.case))? {}
            }
            if self.case == before {
                self.first_of(geometry::alternatives(&self.case, self.freedom >= Freedom::AnyFeatures))?;
            }
            if self.case == before {
                self.first_of(candidates::lengthened(&self.case))?;
            }
            if self.case == before {
                self.find_boundaries()?;
            }
            if self.case == before {
                return self.even_out_pads();
            }
        }
    }

    /// Until no candidate fails, or a chain does. A pass goes on from where it has got to, since a network has hundreds
    /// of candidates, and those before have mostly just been tried.
    fn shrink_network(&mut self) -> Result<()> {
        let mut passes = network::PASSES.iter().cycle();
        let mut idle = 0;
        while let Some(pass) = passes.next().filter(|_| idle < network::PASSES.len() && self.case.network.is_some()) {
            let (mut candidates, mut nth) = (pass(&self.case), 0);
            idle += 1;
            while let Some(candidate) = candidates.get(nth).cloned() {
                if !self.attempt(candidate)? {
                    nth += 1;
                } else if self.case.network.is_some() {
                    (candidates, idle) = (pass(&self.case), 0);
                } else {
                    break;
                }
            }
        }
        Ok(())
    }

    /// With even pads libtorch can run the case too, which is worth more than one number less.
    fn even_out_pads(&mut self) -> Result<()> {
        let mut even = self.case.clone();
        for axis in (0..even.rank()).filter(|_| self.freedom >= Freedom::EvenPads && self.rule.is_none()) {
            let params = even.axis_params(axis);
            let pad = params.pad_begin.max(params.pad_end);
            even.set_axis_params(axis, AxisParams { pad_begin: pad, pad_end: pad, ..params });
        }
        if even != self.case && even.check_limits().is_ok() && (self.run)(&even)? == Step::FailsTheSameWay {
            (self.features, self.case) = (Profile::of(&even).all, even);
        }
        Ok(())
    }

    /// The passing case that is most like the minimal one.
    pub fn control(&self) -> Option<Case> {
        let has_it =
            |control: &Case| Boundary::between(control, &self.case).and_then(|own| own.threshold()) == self.threshold();
        self.nearest(&self.passing).filter(has_it)
    }

    /// The threshold at which a large case starts to fail. The case below it need not have run to its end.
    pub fn threshold(&self) -> Option<Threshold> {
        Boundary::between(&self.nearest(&[&self.passing[..], &self.beside].concat())?, &self.case)?.threshold()
    }

    fn nearest(&self, others: &[Case]) -> Option<Case> {
        let words = |case: &Case| case.to_string().split(' ').map(String::from).collect::<HashSet<_>>();
        // A logarithm, so that a step in the input and a step in the work weigh alike.
        let size = |case: &Case| {
            Plan::new(case)
                .map_or(0.0, |plan| (plan.inputs() as f64 * plan.outputs() as f64 * plan.terms() as f64).ln_1p())
        };
        let (own, large) = (words(&self.case), self.case.is_large());
        let distance = |case: &&Case| {
            let (apart, differing) =
                ((size(case) - size(&self.case)).abs().to_bits(), words(case).symmetric_difference(&own).count());
            // Beside a large case, the same node just under the boundary says the most.
            let same_form =
                Profile::of(case).all.without_thresholds() == self.features.without_thresholds() && apart > 0;
            (large && !same_form, if large { apart } else { 0 }, differing, apart)
        };
        others.iter().min_by_key(distance).cloned()
    }

    fn first_of(&mut self, candidates: Vec<Case>) -> Result<bool> {
        for candidate in candidates {
            if self.attempt(candidate)? {
                return Ok(true);
            }
        }
        Ok(false)
    }

    /// Whether `candidate` may have these `features`.
    fn may_have(&self, candidate: &Case, features: Features) -> bool {
        // A neighbour changes what the node sees, so with fewer or plainer ones the features may differ.
        let barer = self.case.network.is_some()
            || self.case.quantisation.is_some() && candidate.quantisation.is_none()
            || !candidate.neighbours().map(Neighbour::kind).eq(self.case.neighbours().map(Neighbour::kind));
        let spelt_out = matches!(candidate.data, Data::Literal(_)).then_some(Feature::Real);
        let free = candidates::FREE.iter().copied().chain(spelt_out).collect();
        let lengthened = is_shortened(&self.case) && !is_shortened(candidate);
        self.freedom >= Freedom::AnyFeatures || barer || lengthened || (self.features | free).includes(features)
    }

    /// Takes `candidate` if it is simpler and fails the same way.
    fn attempt(&mut self, candidate: Case) -> Result<bool> {
        if candidate == self.case || candidate.check_limits().is_err() {
            return Ok(false);
        }
        if Plan::new(&candidate).err() != self.rule {
            return Ok(false);
        }
        let features = Profile::of(&candidate).all;
        let simpler = Complexity::new(&candidate, features) < Complexity::new(&self.case, self.features);
        if !simpler || !self.may_have(&candidate, features) {
            return Ok(false);
        }
        let [own, passed] = [self.features, features].map(|all| all - all.without_thresholds());
        let step = match self.tried.get(&candidate) {
            Some(&step) => step,
            // One run below a threshold stands for all, since each would take as long.
            None if candidate.is_large() && self.below.iter().any(|others| others.includes(passed)) => Step::TooDear,
            None => (self.run)(&candidate)?,
        };
        self.tried.insert(candidate.clone(), step);
        match step {
            Step::FailsTheSameWay if boundary::is_just_under(&self.case, &candidate) => self.beside.push(candidate),
            Step::FailsTheSameWay => {
                (self.case, self.features, self.passing, self.beside) = (candidate, features, vec![], vec![]);
                return Ok(true);
            }
            Step::Agrees => self.passing.push(candidate),
            Step::TooDear => {
                self.below.extend((!passed.includes(own)).then_some(passed));
                self.beside.push(candidate);
            }
            Step::Other if candidate.is_large() => self.beside.push(candidate),
            Step::Unsupported | Step::Other => {}
        }
        Ok(false)
    }
}
