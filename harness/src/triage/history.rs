//! Failures that need history: one model spoils the worker, and a later one fails.

use super::examine::aftermath;
use super::group::Group;
use super::{Bench, Triage};
use crate::backend::Lease;
use crate::campaign::Ran;
use crate::judge::{Class, Kind, Subject};
use crate::shrink::Complexity;
use anyhow::Result;
use convict_core::{Attr, Case, Node, Op};

/// How many earlier cases may be to blame for a failure that does not repeat alone.
const HISTORY: usize = 32;
/// How many cases that failed only once are kept.
const UNCONFIRMED: usize = 20;

impl Triage {
    /// Looks for the earlier case that made case `nth` of a batch fail as `class`. True if the findings changed.
    pub(super) fn blame_history(&mut self, bench: &mut Bench, ran: &Ran, nth: usize, class: &Class) -> Result<bool> {
        let victim = &ran.subjects[nth];
        let sent = ran.order.iter().rposition(|&other| other == nth).unwrap_or(0);
        let earlier = ran.order[sent.saturating_sub(HISTORY)..sent].iter().map(|&other| &ran.subjects[other].case);
        let earlier: Vec<&Case> = earlier.filter(|case| case.isa == victim.case.isa).collect();
        let Some(culprit) = find_culprit(bench.lease, &earlier, victim, class)? else {
            self.unconfirmed.extend((self.unconfirmed.len() < UNCONFIRMED).then(|| victim.case.clone()));
            return Ok(false);
        };
        let class = class.clone().in_the_next_model();
        let bystander = bystander(culprit);
        let any_will_do = aftermath(bench.lease, culprit, &bystander)?.judgement.class.as_ref() == Some(&class);
        self.file_aftermath(bench, culprit, if any_will_do { &bystander } else { &victim.case }, &class)
    }

    fn file_aftermath(&mut self, bench: &mut Bench, case: &Case, then: &Case, class: &Class) -> Result<bool> {
        let improves = |group: &Group| {
            group.known.is_none() && Complexity::of(&group.case).degenerate && !Complexity::of(case).degenerate
        };
        match self.by_key(class).filter(|&group| !improves(&self.groups[group])) {
            Some(group) => self.hit(bench, group),
            None => self.investigate(bench, case, Some(then), class),
        }
    }

    /// A worker is replaced after a wrong shape, so whether one spoils the next model has to be asked.
    pub(super) fn check_aftermath(
        &mut self,
        bench: &mut Bench,
        case: &Case,
        class: &Class,
        kind: Option<Kind>,
    ) -> Result<()> {
        if *class == Class::Wrong && kind == Some(Kind::Shape) || *class == Class::Silence {
            let then = bystander(case);
            if let Some(class) = aftermath(bench.lease, case, &then)?.judgement.class
                && bench.lease.check(&Subject::new(then.clone()))?.judgement.class.is_none()
            {
                self.file_aftermath(bench, case, &then, &class)?;
            }
        }
        Ok(())
    }
}

/// A case that every backend gets right, to see what an earlier one did to the worker.
fn bystander(like: &Case) -> Case {
    let mut node = Node::new(Op::MaxPool);
    node.set(Attr::KernelShape, vec![2]);
    Case { isa: like.isa, opset: 12, ..Case::new(node, vec![1, 1, 3]) }
}

/// Which of the cases `earlier` makes `victim` fail as `class`, if one of them does.
fn find_culprit<'a>(
    lease: &mut Lease,
    mut earlier: &[&'a Case],
    victim: &Subject,
    class: &Class,
) -> Result<Option<&'a Case>> {
    let mut fails_after = |earlier: &[&Case]| -> Result<bool> {
        Ok(!earlier.is_empty() && lease.check_after(earlier, victim)?.judgement.class.as_ref() == Some(class))
    };
    if !fails_after(earlier)? {
        return Ok(None);
    }
    while earlier.len() > 1 {
        let (first, last) = earlier.split_at(earlier.len() / 2);
        earlier = match () {
            () if fails_after(last)? => last,
            () if fails_after(first)? => first,
            () => return Ok(None),
        };
    }
    Ok(earlier.first().copied())
}
