//! Where a backend's time goes. A thread waits for its worker, so its time is that of both, even if the worker is killed.

use convict_backends::protocol::Reply;
use convict_core::{Case, Outcome};
use serde::{Deserialize, Serialize};
use std::collections::BTreeMap;
use std::time::Duration;

convict_core::named_enum! {
    pub enum Cost {
        Shared = "shared models",
        /// It was refused, or its worker died, so its cases have to run again.
        Spoilt = "shared models that fail",
        Alone = "models of one case",
        Layers = "layers, networks and large cases",
        Hangs = "hangs",
        Restarts = "restarts",
        /// Generating cases, and judging their results.
        Oracle = "the oracle",
    }
}

impl Cost {
    /// Of the request of `cases` that got `reply`.
    pub fn of(cases: &[&Case], reply: &Reply) -> Self {
        let outcomes = match reply {
            Reply::Each(outcomes) => outcomes,
            Reply::Whole(outcome) => std::slice::from_ref(outcome),
        };
        match (cases, reply) {
            _ if outcomes.iter().any(|outcome| matches!(outcome, Outcome::Hung { .. })) => Self::Hangs,
            ([case], _) if crate::generate::Tier::of(case).has_small_cases() => Self::Alone,
            ([_], _) => Self::Layers,
            (_, Reply::Each(_)) => Self::Shared,
            (_, Reply::Whole(_)) => Self::Spoilt,
        }
    }
}

#[derive(Clone, Copy, Default, Serialize, Deserialize)]
pub struct Spent {
    pub times: u64,
    pub seconds: f64,
}

#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Costs(BTreeMap<Cost, Spent>);

impl Costs {
    pub fn charge(&mut self, cost: Cost, time: Duration) {
        self.add(cost, Spent { times: 1, seconds: time.as_secs_f64() });
    }

    pub fn merge(&mut self, other: Self) {
        other.0.into_iter().for_each(|(cost, spent)| self.add(cost, spent));
    }

    fn add(&mut self, cost: Cost, spent: Spent) {
        let own = self.0.entry(cost).or_default();
        (own.times, own.seconds) = (own.times + spent.times, own.seconds + spent.seconds);
    }

    pub fn total(&self) -> Duration {
        Duration::from_secs_f64(self.0.values().map(|spent| spent.seconds).sum())
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }
}
