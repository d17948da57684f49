//! What a run against a baseline reports. Each build's findings are the failures that the other does not have.

use crate::judge::Verdict;
use crate::run::is_baseline;
use crate::store::{Finding, Status, Tally};

/// Failures that do not repeat come by chance to both builds. The new one is worse only if it has this many times the
/// baseline's, and this many more.
const LOPSIDED: u64 = 3;

/// `finding` as something that got worse, which is `new`, or better, which is `fixed`. `None` if it is neither.
pub fn outcome(mut finding: Finding, tallies: &[Tally]) -> Option<Finding> {
    let Some(baseline) = tallies.iter().find(|tally| is_baseline(&tally.backend)) else { return Some(finding) };
    let unrepeatable = finding.symptom.as_ref().is_some_and(|symptom| symptom.unrepeatable);
    if is_baseline(&finding.backend) {
        let passes_now = finding.behaviour.iter().any(|other| other.verdict == Verdict::Agrees);
        finding.status = Status::Fixed;
        return (passes_now && !unrepeatable).then_some(finding);
    }
    let own = tallies.iter().find(|tally| tally.backend == finding.backend)?;
    let count = |tally: &Tally| tally.unrepeated.get(&finding.verdict).copied().unwrap_or(0);
    // In a timed run the two judge different numbers of cases.
    let expected = (count(baseline) * own.cases()).div_ceil(baseline.cases().max(1));
    (!unrepeatable || count(own) >= LOPSIDED * (expected + 1)).then_some(finding)
}
