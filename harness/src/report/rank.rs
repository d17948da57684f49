//! Which findings a maintainer would fix first.

use crate::explain::SATURATED;
use crate::features::Feature::{self, *};
use crate::features::Features;
use crate::finding::Finding;
use crate::judge::Verdict;
use crate::signature::{Change, Qualifier};
use crate::store::Store;
use std::cmp::Reverse;

/// How many causes a summary opens with.
pub const TOP: usize = 5;

/// A trigger with any of these needs a node or data that exporters and trained models do not give.
const EXOTIC: [Feature; 30] = [
    StorageOrder,
    HighP,
    PadGeKernel,
    KernelPastInput,
    EmptyWindow,
    PadCrop,
    OtherConstant,
    Widened,
    FedConstants,
    FedWeights,
    FedBias,
    NegativeScale,
    PerChannel,
    OtherOutputType,
    HugeAttribute,
    UndeclaredRank,
    Gaps,
    FreeStrides,
    Sse41,
    F64,
    Before7,
    Lowest,
    Highest,
    NonFinite,
    NegInf,
    PosInf,
    Nan,
    Subnormal,
    NonFiniteWeights,
    HugeScale,
];

convict_core::named_enum! {
    /// The most urgent first.
    pub enum Urgency {
        SilentlyWrong = "a silent wrong result on an ordinary node",
        Regression = "a regression",
        Crash = "a crash or a hang",
        Other = "",
    }
}

fn is_ordinary(finding: &Finding) -> bool {
    let (needs, is_empty) =
        (Features::named(&finding.trigger), finding.trigger.contains(&Qualifier::EmptyInput.to_string()));
    let is_odd = finding.symptom.as_ref().is_some_and(|own| own.has_misreading(SATURATED) || own.unrepeatable);
    finding.case.plan().is_ok()
        && !finding.case.is_large()
        && !is_empty
        && !is_odd
        && !EXOTIC.iter().any(|&one| needs.has(one))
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

pub fn urgency(finding: &Finding) -> Urgency {
    match finding.verdict {
        Verdict::Wrong if is_ordinary(finding) => Urgency::SilentlyWrong,
        verdict if verdict < Verdict::AcceptsInvalid && is_regression(finding) => Urgency::Regression,
        Verdict::Crashes | Verdict::Hangs => Urgency::Crash,
        _ => Urgency::Other,
    }
}

/// The lowest comes first: what fails the run, and of that what worked before. Then new comes before known.
fn place(finding: &Finding) -> impl Ord + use<> {
    let also_elsewhere = finding.also_on_cpu == Some(true);
    let change = (!finding.fails_the_run(), finding.worse.is_none(), finding.worse, finding.status);
    (change, also_elsewhere, urgency(finding), finding.verdict, !is_ordinary(finding), Reverse(finding.hits))
}

/// The findings by cause, in the order in which to read them.
pub fn causes(store: &Store) -> Vec<Vec<&Finding>> {
    let mut causes = store.causes();
    causes.iter_mut().for_each(|cause| cause.sort_by_cached_key(|finding| place(finding)));
    causes.sort_by_cached_key(|cause| place(cause[0]));
    causes
}
