//! Which findings a maintainer would fix first.

use crate::explain::SATURATED;
use crate::features::{Features, Profile};
use crate::finding::{Finding, Status};
use crate::judge::Verdict;
use crate::signature::{Change, Qualifier};
use crate::store::Store;
use convict_core::schema::Reduce;
use std::cmp::Reverse;

/// An error below this counts against a finding as much as a rare feature does.
const SLIGHT_PERCENT: u32 = 5;

/// The most urgent first.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
enum Urgency {
    RealLayerFails,
    RealLayerIsRefused,
    Regression,
    OrdinaryNodeIsWrong,
    Crash,
    Other,
}

/// Whether nothing says that only an odd model can have it.
fn is_ordinary(finding: &Finding) -> bool {
    let is_empty = finding.trigger.contains(&Qualifier::EmptyInput.to_string());
    let is_odd = finding.symptom.as_ref().is_some_and(|own| own.has_misreading(SATURATED) || own.unrepeatable);
    finding.case.plan().is_ok()
        && !(finding.case.is_large() || finding.is_security_matter() || is_empty || is_odd)
        && Features::named(&finding.trigger).is_ordinary()
}

/// Whether an earlier release is known to be right.
fn is_regression(finding: &Finding) -> bool {
    let key = |version: &str| convict_backends::setup::version_key(version);
    let mut older = finding
        .behaviour
        .iter()
        .filter(|own| own.backend == finding.backend && key(&own.version) < key(&finding.version));
    finding.worse == Some(Change::Broke)
        || older.any(|own| own.verdict == Verdict::Agrees)
        || finding.introduced.as_ref().is_some_and(|own| !own.ends_with("or earlier"))
}

fn urgency(finding: &Finding) -> Urgency {
    match finding.verdict {
        Verdict::RefusesValid if finding.real_case.is_some() => Urgency::RealLayerIsRefused,
        _ if finding.real_case.is_some() => Urgency::RealLayerFails,
        verdict if verdict < Verdict::AcceptsInvalid && is_regression(finding) && is_ordinary(finding) => {
            Urgency::Regression
        }
        Verdict::Wrong if is_ordinary(finding) => Urgency::OrdinaryNodeIsWrong,
        Verdict::Crashes | Verdict::Hangs => Urgency::Crash,
        _ => Urgency::Other,
    }
}

/// How many things its real layer has that most models lack, such as a single spatial axis.
fn rarity(finding: &Finding) -> usize {
    let Some(case) = finding.real_case.as_ref().map(|real| &real.case) else { return 0 };
    let is_rare_operator = matches!(case.op().schema().reduce, Reduce::Norm | Reduce::Scatter);
    // A grown network keeps the windows and the scales of its minimal case, which no tool chose.
    let is_odd_form = case.x.len() == 3 || case.network.is_some();
    Profile::of(case).all.count_seldom() + usize::from(is_rare_operator) + usize::from(is_odd_form)
}

/// The lowest comes first.
fn place(finding: &Finding) -> impl Ord + use<> {
    let worse = finding.worse.filter(|_| finding.fails_the_run());
    let change = (worse.is_none(), worse, finding.status == Status::Fixed, finding.also_on_cpu == Some(true));
    let error = finding.real_case.as_ref().map(|real| real.error);
    let is_slight = error.is_some_and(|error| error < SLIGHT_PERCENT);
    let harm = (urgency(finding), !finding.caveat.is_empty(), rarity(finding) + usize::from(is_slight), Reverse(error));
    (change, harm, finding.verdict, !is_ordinary(finding), Reverse(finding.hits))
}

/// The findings by cause, in the order in which to read them.
pub fn causes(store: &Store) -> Vec<Vec<&Finding>> {
    let mut causes = store.causes();
    causes.iter_mut().for_each(|cause| cause.sort_by_cached_key(|finding| place(finding)));
    causes.sort_by_cached_key(|cause| place(cause[0]));
    causes
}
