//! Where a window with several equal maxima sends its gradient: whole to any one of them, or evenly to all.
//!
//! Bounds on each element would pass a kernel that sends it whole to each, or to none. So the choices are searched for.

use super::WindowOracle;
use super::value::Sum;
use crate::data::Source;
use crate::expected::Expected;
use std::collections::BTreeMap;

/// How many choices are tried in one plane.
const STEPS: usize = 100_000;
/// For the error of this search's own sums.
const SLACK: f64 = 1e-9;

#[derive(Debug, PartialEq)]
pub enum Routed {
    Fairly,
    /// No choice gives the plane of this element, which is not what the first maxima give.
    Wrongly(i64),
    /// There are too many choices to tell.
    Unknown,
}

struct Tie {
    gradient: f64,
    /// Numbers of [`Routing::shares`].
    maxima: Vec<usize>,
}

/// An element that is one of several maxima of some window.
#[derive(Clone, Copy)]
struct Share {
    offset: usize,
    /// What it gets if the first maximum always wins, and from the windows that have no tie.
    first: f64,
    sure: f64,
    /// The sums of the negative and of the positive gradients that it may get besides.
    reach: [f64; 2],
    tolerance: f64,
    /// That of an even split, whose parts are no whole numbers.
    loose: f64,
}

pub struct Routing {
    /// By the number of their plane.
    ties: BTreeMap<i64, Vec<Tie>>,
    shares: Vec<Share>,
    numbers: BTreeMap<usize, usize>,
}

impl Routing {
    /// `sums` are those of the first maxima.
    pub fn new(node: &WindowOracle, incoming: &Source, sums: &[Sum], rounded: impl Fn(&Sum) -> Expected) -> Self {
        let (mut all, mut widest) = (Self { ties: BTreeMap::new(), shares: vec![], numbers: BTreeMap::new() }, vec![]);
        for position in 0..node.plan.outputs() {
            let (offsets, gradient) = (node.possible_maxima(position), incoming.at(position));
            let Some(first) = node.offset_of_maximum(position).filter(|_| offsets.len() > 1) else { continue };
            let maxima = Vec::from_iter(offsets.iter().map(|&offset| all.number(offset as usize, sums, &mut widest)));
            for (&nth, offset) in maxima.iter().zip(offsets) {
                all.shares[nth].reach[usize::from(gradient > 0.0)] += gradient;
                match offset == first {
                    true => all.shares[nth].sure -= gradient,
                    false => widest[nth].add(gradient, 1.0, node.dtype.min_normal()),
                }
            }
            all.ties.entry(position / node.plan.pixels()).or_default().push(Tie { gradient, maxima });
        }
        for (share, sum) in all.shares.iter_mut().zip(&widest) {
            let own = if let Expected::Value { tolerance, .. } = rounded(sum) { tolerance } else { f64::INFINITY };
            share.tolerance = own + SLACK * sum.magnitude;
            share.loose = own + (sum.nonzero_terms + 2) as f64 * node.dtype.unit_roundoff() * sum.magnitude;
        }
        all
    }

    /// The number of the share at `offset`. A new one starts its entry of `widest`, the sum of all that it may get.
    fn number(&mut self, offset: usize, sums: &[Sum], widest: &mut Vec<Sum>) -> usize {
        *self.numbers.entry(offset).or_insert_with(|| {
            let first = sums[offset].total;
            self.shares.push(Share { offset, first, sure: first, reach: [0.0; 2], tolerance: 0.0, loose: 0.0 });
            widest.push(sums[offset].clone());
            self.shares.len() - 1
        })
    }

    /// `None` for an element that has no part in a tie.
    pub fn expected(&self, offset: usize) -> Option<Expected> {
        let Share { first, sure, reach, loose, .. } = self.shares[*self.numbers.get(&offset)?];
        let (low, high) = (sure + reach[0] - loose, sure + reach[1] + loose);
        Some(if loose.is_finite() {
            Expected::Between { value: first, low, high, reading: None }
        } else {
            Expected::Unjudged
        })
    }

    pub fn check(&self, actual: &[f64]) -> Routed {
        let (mut open, mut is_known) = (self.shares.clone(), true);
        for ties in self.ties.values() {
            let mut members = ties.iter().flat_map(|tie| &tie.maxima).map(|&nth| &self.shares[nth]);
            let Some(odd) = members.find(|own| !is_near(actual[own.offset], own.first, own.tolerance)) else {
                continue;
            };
            match self.is_fair(ties, actual, &mut open) {
                Some(false) => return Routed::Wrongly(odd.offset as i64),
                found => is_known &= found.is_some(),
            }
        }
        if is_known { Routed::Fairly } else { Routed::Unknown }
    }

    fn is_fair(&self, ties: &[Tie], actual: &[f64], open: &mut [Share]) -> Option<bool> {
        let mut even: BTreeMap<usize, f64> = BTreeMap::new();
        for (tie, &nth) in ties.iter().flat_map(|tie| tie.maxima.iter().map(move |nth| (tie, nth))) {
            *even.entry(nth).or_insert(self.shares[nth].sure) += tie.gradient / tie.maxima.len() as f64;
        }
        let each = || even.iter().map(|(&nth, &value)| (&self.shares[nth], value));
        if each().all(|(share, value)| is_near(actual[share.offset], value, share.loose)) {
            return Some(true);
        }
        // No choice changes the sum.
        let excess: f64 = each().map(|(share, _)| actual[share.offset] - share.first).sum();
        if is_near(excess, 0.0, each().map(|(share, _)| share.tolerance).sum()) {
            search(ties, actual, open)
        } else {
            Some(false)
        }
    }
}

fn is_near(a: f64, b: f64, tolerance: f64) -> bool {
    (a - b).abs() <= tolerance || tolerance.is_infinite()
}

impl Tie {
    /// Sends its gradient to maximum `choice`, or with a `sign` of −1 takes that back.
    fn settle(&self, shares: &mut [Share], choice: usize, sign: f64) {
        self.maxima.iter().for_each(|&nth| shares[nth].reach[usize::from(self.gradient > 0.0)] -= sign * self.gradient);
        shares[self.maxima[choice]].sure += sign * self.gradient;
    }

    fn can_still_give(&self, shares: &[Share], actual: &[f64]) -> bool {
        self.maxima.iter().map(|&nth| &shares[nth]).all(|own| {
            let rest = actual[own.offset] - own.sure;
            is_near(rest, rest.max(own.reach[0]).min(own.reach[1]), own.tolerance)
        })
    }
}

/// Whether some choice for each of `ties` gives `actual`. It backs out of a choice that puts an element out of reach.
fn search(ties: &[Tie], actual: &[f64], shares: &mut [Share]) -> Option<bool> {
    let (mut chosen, mut next) = (Vec::new(), 0);
    for _ in 0..STEPS {
        let Some(tie) = ties.get(chosen.len()) else { return Some(true) };
        if next < tie.maxima.len() {
            tie.settle(shares, next, 1.0);
            chosen.push(std::mem::take(&mut next));
            if tie.can_still_give(shares, actual) {
                continue;
            }
        }
        let Some(last) = chosen.pop() else { return Some(false) };
        ties[chosen.len()].settle(shares, last, -1.0);
        next = last + 1;
    }
    None
}
