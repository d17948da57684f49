//! What `convict scan` prints.

use super::Scanned;
use crate::cli::run::Line;
use crate::judge::Verdict;
use crate::report::text::{plain, row, table};
use crate::scan::{self, Checker, Row, Sizes};
use convict_core::{Case, Data, Recipe, abridge, join};
use serde::Serialize;
use std::collections::BTreeMap;

/// Of a longer list of names, sizes or reasons, the rest is only counted.
const NAMES: usize = 3;
const SIZES: usize = 12;
/// A case with more elements is shown with a recipe in place of its real weights.
const LITERAL: i64 = 4096;
const FEWER_FILTERS: &str = "with fewer filters";

/// One group on one backend.
#[derive(Serialize)]
pub struct Scan<'a> {
    #[serde(flatten)]
    line: Line,
    nodes: &'a [String],
    /// The id of the known finding that a failure matches.
    known: &'a Option<String>,
    overflows: Vec<String>,
    /// How what ran differs from the model.
    notes: Vec<String>,
    workarounds: &'a [String],
    /// With a range, the sizes that got each verdict.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    sizes: BTreeMap<Verdict, Vec<&'a str>>,
}

fn cut(items: &[impl std::fmt::Display], most: usize) -> String {
    let more = if items.len() > most { format!(" and {} more", items.len() - most) } else { String::new() };
    join(items.iter().take(most), ", ") + &more
}

pub fn names(names: &[String]) -> String {
    cut(&Vec::from_iter(names.iter().map(|name| abridge(name, 80))), NAMES)
}

/// The case that gave the worst verdict, and how it differs from the model.
fn what_ran(scanned: &Scanned, row: &Row) -> (Option<Case>, Vec<String>) {
    let (mut notes, mut case) =
        (scanned.group.notes.clone(), row.worst.as_ref().ok().map(|own| own.repro.case().clone()));
    notes.extend(row.ran_alone.then(|| "without its neighbours, with which it is not judged here".into()));
    if let Some(case) = &mut case {
        let has_fewer = scanned.group.cases.iter().flatten().all(|own| own.filters() != case.filters());
        notes.extend(has_fewer.then(|| FEWER_FILTERS.into()));
        if matches!(case.data, Data::Literal(_)) && case.tensors().iter().any(|tensor| tensor.elements() > LITERAL) {
            case.data = Data::Recipe(Recipe::Ints, 1);
        }
    }
    (case, notes)
}

pub fn lines<'a>(scanned: &'a Scanned, checkers: &[Checker], sizes: &'a Sizes) -> Vec<Scan<'a>> {
    let group = &scanned.group;
    let largest = group.cases.iter().flatten().next_back().map(scan::overflows).unwrap_or_default();
    let line = |(nth, (row, checker)): (usize, (&Row, &Checker))| {
        let ((case, notes), target) = (what_ran(scanned, row), &checker.backend.target);
        let mut by_verdict: BTreeMap<Verdict, Vec<&str>> = BTreeMap::new();
        for (&verdict, size) in row.verdicts.iter().zip(&sizes.each).filter(|(_, size)| !size.label.is_empty()) {
            by_verdict.entry(verdict).or_default().push(&size.label);
        }
        let line = Line {
            source: group.names.join(", "),
            case: case.map(|case| case.to_string()),
            backend: target.spec.label(),
            version: target.version().into(),
            op: group.op.clone(),
            verdict: row.verdict,
            kind: row.worst.as_ref().ok().and_then(|own| own.judgement.kind),
            message: row.worst.as_ref().map_or_else(String::clone, |own| own.judgement.message.clone()),
            usage: None,
        };
        let overflows = largest.iter().map(|(threshold, size)| format!("{threshold} ({size})")).collect();
        let workarounds = scanned.ways_out.as_ref().map_or(&[][..], |all| &all[nth]);
        Scan { line, nodes: &group.names, known: &scanned.known[nth], overflows, notes, workarounds, sizes: by_verdict }
    };
    scanned.rows.iter().zip(checkers).enumerate().map(line).collect()
}

/// One line for a group that every backend gets right, and more for any other.
pub fn text(scanned: &Scanned, lines: &[Scan]) -> String {
    let (group, agreeing) = (&scanned.group, lines.iter().filter(|one| one.line.verdict == Verdict::Agrees).count());
    let heading = |state: String| plain(&format!("{} {}: {state}", group.op, names(&group.names))) + "\n";
    if let [Err(why), ..] = &group.cases[..]
        && group.cases.iter().all(Result::is_err)
    {
        return heading(format!("not checked: {why}"));
    }
    let alone =
        join(scanned.rows.iter().zip(lines).filter(|(row, _)| row.ran_alone).map(|(_, one)| &one.line.backend), ", ");
    let alone = Some(alone).filter(|who| !who.is_empty()).map(|who| format!("without its neighbours on {who}"));
    let fewer = lines[0].notes.iter().filter(|note| *note == FEWER_FILTERS);
    let notes: String = group.notes.iter().chain(fewer).chain(&alone).map(|note| format!("; {note}")).collect();
    let mut rows: Vec<Vec<String>> = lines[0].overflows.iter().map(|size| row([&"size", &"past 2^31", size])).collect();
    lines.iter().filter(|one| one.line.verdict != Verdict::Agrees).for_each(|one| rows.extend(details(scanned, one)));
    let worst = lines.iter().min_by_key(|one| one.line.verdict).and_then(|one| one.line.case.as_ref());
    let case = worst.filter(|_| !rows.is_empty()).map(|case| format!("  {}\n", plain(&abridge(case, 300))));
    heading(format!("{agreeing} of {} backends agree{notes}", lines.len()))
        + &case.unwrap_or_default()
        + &table(&rows, "  ")
}

fn details(scanned: &Scanned, Scan { line, known, workarounds, sizes, .. }: &Scan) -> Vec<Vec<String>> {
    let known = known.as_ref().map_or(String::new(), |id| format!(" [known: {id}]"));
    let mut rows = vec![row([&line.backend, &line.verdict, &(abridge(&line.message, 200) + &known)])];
    rows.extend(sizes.iter().map(|(verdict, sizes)| row([&"", verdict, &format!("at {}", cut(sizes, SIZES))])));
    rows.extend(workarounds.iter().map(|way| row([&"", &"way out", way])));
    if line.verdict < Verdict::Ambiguous && workarounds.is_empty() {
        let none =
            if scanned.ways_out.is_some() { "none was found" } else { "not sought for so many nodes, without --fix" };
        rows.push(row([&"", &"way out", &none]));
    }
    rows
}

/// How many nodes were checked, and why not the rest.
pub fn last_line(all: &[Scanned]) -> String {
    let count = |holds: &dyn Fn(&Scanned) -> bool| {
        all.iter().filter(|one| holds(one)).map(|one| one.group.names.len()).sum::<usize>()
    };
    let (nodes, checked) = (count(&|_| true), count(&|one| one.gap.is_none()));
    let mut line = format!(
        "{checked} of {nodes} node{} checked: {} affected",
        if nodes == 1 { "" } else { "s" },
        count(&Scanned::is_affected)
    );
    for (count, what) in [
        (count(&|one| !one.is_affected() && one.rows.iter().any(|row| row.verdict == Verdict::Ambiguous)), "ambiguous"),
        (
            count(&|one| one.group.cases.iter().flatten().any(|case| !scan::overflows(case).is_empty())),
            "with a size past 2^31",
        ),
        (count(&|one| one.gap.is_none() && !one.group.notes.is_empty()), "not run quite as the model has them"),
    ] {
        line.extend((count > 0).then(|| format!(", {count} {what}")));
    }
    let mut reasons: Vec<(usize, &String)> =
        all.iter().flat_map(|one| &one.gap).map(|why| (count(&|one| one.gap.as_ref() == Some(why)), why)).collect();
    reasons.sort_by(|a, b| b.cmp(a));
    reasons.dedup();
    let mut told: Vec<String> =
        reasons.iter().take(NAMES).map(|(count, why)| format!("{count} because {}", abridge(why, 240))).collect();
    let others: usize = reasons.iter().skip(NAMES).map(|(count, _)| count).sum();
    told.extend((others > 0).then(|| format!("{others} for other reasons")));
    line.extend((!told.is_empty()).then(|| format!(". Not checked: {}", told.join("; "))));
    line + "."
}
