//! Searches for a form or a setting with which an affected node is right. Each is run before it is named.

use super::{Checker, Group, Rewrite, Row};
use crate::judge::Verdict;
use crate::store::Known;
use anyhow::Result;
use convict_backends::{Release, Spec};
use std::collections::HashMap;

#[derive(Default)]
pub struct Workarounds {
    /// Other settings and releases, each started when it is first tried. `None` if it is not installed.
    others: HashMap<String, Option<Checker>>,
}

pub struct Found {
    /// For each backend, what made it right, in words.
    pub worked: Vec<Vec<String>>,
    /// A rewrite that is right on every affected backend, and harms no other.
    pub cure: Option<Rewrite>,
}

impl Workarounds {
    /// `rows` are what the `checkers` did with `group`.
    pub fn search(&mut self, group: &Group, rows: &[Row], checkers: &mut [Checker]) -> Result<Found> {
        let mut found = Found { worked: vec![vec![]; rows.len()], cure: None };
        for (rewrite, new) in Rewrite::all().filter_map(|rewrite| Some((rewrite, rewrite.of_group(group)?))) {
            let results = checkers.iter_mut().map(|checker| checker.check(&new)).collect::<Result<Vec<_>>>()?;
            let words = new.cases.iter().flatten().next().map(|case| rewrite.describe(case)).unwrap_or_default();
            let differs = new.cases.iter().flatten().any(|case| rewrite.describe(case) != words);
            for ((old, new), worked) in rows.iter().zip(&results).zip(&mut found.worked) {
                worked.extend(
                    is_cured(old, new).then(|| words.clone() + if differs { " at the first size" } else { "" }),
                );
            }
            let cures = |counts: fn(&Row) -> bool| {
                let is_right =
                    |(old, new): (_, &Row)| if counts(old) { is_cured(old, new) } else { !new.is_affected() };
                rows.iter().any(counts) && rows.iter().zip(&results).all(is_right)
            };
            if cures(Row::wants_a_way_out) {
                found.cure = Some(rewrite);
                break;
            }
            found.cure = found.cure.or(cures(Row::is_affected).then_some(rewrite));
        }
        for ((row, checker), worked) in
            rows.iter().zip(checkers).zip(&mut found.worked).filter(|((row, _), _)| row.is_affected())
        {
            let spec = &checker.backend.target.spec;
            for choices in [spec.with_less_optimisation(), other_releases(spec)] {
                worked.extend(self.first_that_cures(choices, group, row, checker)?);
            }
        }
        Ok(found)
    }

    fn first_that_cures(
        &mut self,
        specs: Vec<Spec>,
        group: &Group,
        row: &Row,
        own: &Checker,
    ) -> Result<Option<String>> {
        for spec in specs {
            let start = || Some(Checker::new(own.backend.start_other(&spec)?, &Known::default()));
            let Some(other) = self.others.entry(spec.to_string()).or_insert_with(start) else { continue };
            if is_cured(row, &other.check(group)?) {
                return Ok(Some(match (other.backend.target.version(), own.backend.target.version()) {
                    (version, own) if version != own => format!("release {version}"),
                    _ => format!("the setting {}", spec.label()),
                }));
            }
        }
        Ok(None)
    }
}

/// Whether `new` agrees at each size at which `old` is affected, or else ambiguous, and is affected at none.
fn is_cured(old: &Row, new: &Row) -> bool {
    let is_bad = |verdict| verdict < Verdict::Ambiguous || verdict == old.verdict;
    let is_mended = |(&old, &new): (&Verdict, &Verdict)| !is_bad(old) || new == Verdict::Agrees;
    old.wants_a_way_out() && !new.is_affected() && old.verdicts.iter().zip(&new.verdicts).all(is_mended)
}

/// The releases of the same runtime that are installed: the pinned one, and then the others from the newest.
fn other_releases(spec: &Spec) -> Vec<Spec> {
    let installed =
        convict_backends::other_releases().into_iter().rev().filter(|other| other.runtime.name == spec.runtime.name);
    let releases = [Release::Pinned].into_iter().chain(installed.map(|other| other.release));
    releases
        .filter(|release| *release != spec.release && spec.runtime.package.is_some())
        .map(|release| spec.with_release(release))
        .collect()
}
