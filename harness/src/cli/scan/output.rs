//! What `convict scan` prints.

use super::groups::{Group, Summary, worst};
use crate::judge::{Kind, Verdict};
use crate::report::text::{plain, row, table};
use crate::run::Backend;
use crate::scan::{self, Cause, Finding, Findings, Scan};
use convict_core::{abridge, join};
use serde::Serialize;
use std::collections::{BTreeMap, BTreeSet};
use std::fmt::Display;

/// Of a longer list of names, sizes or reasons, the rest is only counted.
const NAMES: usize = 3;
const GUILTY: usize = 8;
const SIZES: usize = 12;

/// One group on one backend. The first keys are those of `run --json`.
#[derive(Serialize)]
pub struct Row<'a> {
    source: String,
    case: Option<String>,
    backend: String,
    version: &'a str,
    op: String,
    verdict: &'static str,
    kind: Option<Kind>,
    message: &'a str,
    nodes: Vec<&'a str>,
    /// The id of the known finding that a failure matches.
    known: Option<&'a str>,
    overflows: Vec<String>,
    /// How what ran differs from the model.
    notes: Vec<&'a str>,
    workarounds: &'a [String],
    /// With several sizes, those that got each verdict.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    sizes: BTreeMap<&'static str, Vec<&'a str>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    cause: Option<CauseRow<'a>>,
}

#[derive(Serialize)]
struct CauseRow<'a> {
    /// As in the text, and in the name of its export.
    number: usize,
    guilty: Vec<&'a str>,
    effect: &'a str,
}

fn cut(items: &[impl Display], most: usize) -> String {
    let more = if items.len() > most { format!(" and {} more", items.len() - most) } else { String::new() };
    join(items.iter().take(most), ", ") + &more
}

pub fn names(names: impl IntoIterator<Item = impl AsRef<str>>) -> String {
    cut(&Vec::from_iter(names.into_iter().map(|name| abridge(name.as_ref(), 80))), NAMES)
}

pub fn names_of<'a>(scan: &Scan<'a>, nodes: impl IntoIterator<Item = usize>) -> Vec<&'a str> {
    nodes.into_iter().map(|nth| &*scan.subject.network.node(nth).name).collect()
}

fn overflows(scan: &Scan, window: usize) -> Vec<String> {
    let largest = scan.bare[&window].iter().flatten().map(scan::overflows).max_by_key(Vec::len).unwrap_or_default();
    largest.iter().map(|(threshold, size)| format!("{threshold} ({size})")).collect()
}

impl<'a> Row<'a> {
    fn new(scan: &'a Scan, backend: &'a Backend, finding: &'a Finding, cause: Option<&'a Cause>) -> Self {
        let number = |own: &Cause| scan.causes().position(|(_, other)| std::ptr::eq(own, other)).unwrap_or(0) + 1;
        let of_cause = |own: &'a Cause| CauseRow {
            number: number(own),
            guilty: names_of(scan, own.guilty.iter().copied()),
            effect: &own.effect,
        };
        Self {
            source: scan.subject.path.display().to_string(),
            case: cause.and_then(|own| own.case.clone()),
            backend: backend.target.spec.label(),
            version: backend.target.version(),
            op: cause.map_or(String::new(), |own| own.operators(scan.subject.network)),
            verdict: finding.word(),
            kind: finding.kind,
            message: &finding.message,
            nodes: vec![],
            known: cause.and_then(|own| Some(&*own.known.as_ref()?.id)),
            overflows: vec![],
            notes: vec![],
            workarounds: cause.and_then(|own| own.ways_out.as_deref()).unwrap_or(&[]),
            sizes: BTreeMap::new(),
            cause: cause.map(of_cause),
        }
    }

    fn of_group(scan: &'a Scan, backend: &'a Backend, findings: &'a Findings, group: &Group) -> Self {
        let (window, nodes) = (group.windows[0], names_of(scan, group.windows.iter().copied()));
        let cell = worst(scan, findings, window);
        let cause = cell.cause.map(|nth| &findings.causes[nth]);
        let mut row = Self::new(scan, backend, &cell.finding, cause);
        for (cell, size) in findings.cells[&window].iter().zip(scan.sizes).filter(|_| scan.sizes.len() > 1) {
            row.sizes.entry(cell.finding.word()).or_default().push(&size.label);
        }
        let bare = scan.bare[&window].iter().flatten().next().map(ToString::to_string);
        row.case = row.case.filter(|_| cause.is_some_and(|own| own.guilty.contains(&window))).or(bare);
        (row.op, row.overflows) = (scan.subject.network.node(window).op_type.clone(), overflows(scan, window));
        Self { source: nodes.join(", "), nodes, notes: Vec::from_iter(cell.note), ..row }
    }
}

/// A row for each group and backend, and one for each cause that touches no window node.
pub fn rows<'a>(scan: &'a Scan, summary: &Summary) -> Vec<Row<'a>> {
    let of_group = |group| {
        scan.backends.iter().zip(&scan.findings).map(move |(backend, own)| Row::of_group(scan, backend, own, group))
    };
    let others = scan.causes().filter(|(_, cause)| cause.all_windows().is_empty());
    let others = others.map(|(backend, cause)| Row::new(scan, backend, &cause.finding, Some(cause)));
    summary.groups.iter().flat_map(of_group).chain(others).collect()
}

/// A line for each group and for each backend's run of the model, and then a block for each cause.
pub fn text(scan: &Scan, summary: &Summary) -> String {
    let mut text: String = summary.groups.iter().map(|group| of_group(scan, group)).collect();
    for (backend, findings) in scan.backends.iter().zip(&scan.findings) {
        let rank = |own: &&Result<scan::Whole, _>| own.as_ref().map_or((true, 0), |own| own.rank());
        let state = match findings.wholes.iter().max_by_key(rank).filter(|_| backend.target.spec.runtime.loads_onnx) {
            Some(Ok(whole)) => match whole.excuse.filter(|_| findings.causes.iter().all(|own| own.is_slight)) {
                Some(excuse) => format!("{}. That is no alarm: {excuse}", whole.describe()),
                None => whole.describe(),
            },
            Some(Err(why)) => format!("the model was not run: {why}"),
            None => continue,
        };
        text += &(plain(&format!("On {}, {}.", backend.target.label(), abridge(&state, 300))) + "\n");
    }
    for ((backend, cause), number) in scan.causes().zip(1..) {
        let (word, label, version) = (cause.finding.word(), backend.target.label(), backend.target.version());
        text += &format!("\n{}\n", plain(&format!("Cause {number}: {word} on {label} {version}")));
        text += &table(&facts(scan, cause), "  ");
    }
    if scan.causes().next().is_some() { text + "\n" } else { text }
}

fn of_group(scan: &Scan, group: &Group) -> String {
    let window = group.windows[0];
    let cells =
        Vec::from_iter(scan.backends.iter().zip(&scan.findings).map(|(one, own)| (one, worst(scan, own, window))));
    let agreeing = cells.iter().filter(|(_, cell)| cell.finding.verdict == Verdict::Agrees).count();
    let mut state = format!("{agreeing} of {} backends agree", cells.len());
    for (backend, cell) in &cells {
        let word = (cell.finding.verdict != Verdict::Agrees).then(|| cell.finding.word());
        let words = join(word.into_iter().chain(cell.note), ", ");
        state.extend((!words.is_empty()).then(|| format!("; {}: {words}", backend.target.label())));
    }
    let is_judged = cells.iter().any(|(_, cell)| cell.finding.verdict.is_judged());
    let state = group.gap.as_ref().filter(|_| !is_judged).map_or(state, |why| format!("not checked: {why}"));
    let (op, nodes) =
        (&scan.subject.network.node(window).op_type, names(names_of(scan, group.windows.iter().copied())));
    let sizes = Vec::from_iter(overflows(scan, window).iter().map(|size| row([&"size", &"past 2^31", size])));
    plain(&format!("{} {nodes}: {state}", abridge(op, 60))) + "\n" + &table(&sizes, "  ")
}

/// What is known of a cause, each with its heading.
pub fn facts(scan: &Scan, cause: &Cause) -> Vec<Vec<String>> {
    let (network, windows) = (scan.subject.network, cause.all_windows());
    let guilty = Vec::from_iter(cause.guilty.iter().map(|&nth| network.members[nth].title()));
    let mut rows =
        vec![row([&"guilty", &if guilty.is_empty() { "the whole model".into() } else { cut(&guilty, GUILTY) }])];
    let touched = format!("{} of {}: {}", windows.len(), network.windows.len(), names(names_of(scan, windows.clone())));
    rows.extend((!windows.is_empty()).then(|| row([&"nodes", &touched])));
    rows.push(row([&"seen", &abridge(&cause.finding.message, 300)]));
    let misreadings =
        cause.symptom.iter().filter(|_| !cause.is_slight).flat_map(|own| own.misreadings.iter().flatten());
    rows.extend(misreadings.map(|misreading| row([&"as if", misreading])));
    rows.extend(cause.case.iter().map(|case| row([&"case", &abridge(case, 300)])));
    let labels = |shows: bool| {
        let sizes = scan.sizes.iter().enumerate().filter(|(nth, _)| cause.windows.contains_key(nth) == shows);
        Vec::from_iter(sizes.map(|(_, size)| &size.label))
    };
    for (heading, sizes) in [("at", labels(true)), ("not at", labels(false))] {
        rows.extend((scan.sizes.len() > 1 && !sizes.is_empty()).then(|| row([&heading, &cut(&sizes, SIZES)])));
    }
    rows.push(row([&"effect", &abridge(&cause.effect, 300)]));
    rows.extend(cause.known.iter().map(|own| row([&"known", &join([&own.id, &own.note, &own.link], " ").trim_end()])));
    rows.extend(cause.ways_out.iter().flatten().map(|way| row([&"way out", way])));
    if cause.finding.is_affected() && cause.ways_out.as_ref().is_none_or(Vec::is_empty) {
        let none = if cause.ways_out.is_some() { "none was found" } else { "not sought for so many causes" };
        rows.push(row([&"way out", &none]));
    }
    rows
}

/// The window nodes that some cause of this kind touches.
pub fn touched(scan: &Scan, is_affected: bool) -> BTreeSet<usize> {
    let causes = scan.causes().filter(|(_, cause)| cause.finding.is_affected() == is_affected);
    causes.flat_map(|(_, cause)| cause.all_windows()).collect()
}

/// How many nodes were checked, and why not the rest.
pub fn last_line(scan: &Scan, summary: &Summary) -> String {
    let count = |holds: &dyn Fn(&Group) -> bool| {
        summary.groups.iter().filter(|group| holds(group)).map(|group| group.windows.len()).sum::<usize>()
    };
    let (nodes, checked, affected) = (count(&|_| true), count(&|group| group.gap.is_none()), touched(scan, true));
    let plural = if nodes == 1 { "" } else { "s" };
    let mut line = format!("{checked} of {nodes} node{plural} checked: {} affected", affected.len());
    let elsewhere = scan.causes().filter(|(_, own)| own.finding.is_affected() && own.all_windows().is_empty()).count();
    for (count, what) in [
        (touched(scan, false).difference(&affected).count(), "ambiguous"),
        (count(&|group| !overflows(scan, group.windows[0]).is_empty()), "with a size past 2^31"),
        (elsewhere, if elsewhere == 1 { "cause in other nodes" } else { "causes in other nodes" }),
    ] {
        line.extend((count > 0).then(|| format!(", {count} {what}")));
    }
    let gaps = summary.groups.iter().flat_map(|group| &group.gap);
    let mut reasons = Vec::from_iter(gaps.map(|why| (count(&|group| group.gap.as_ref() == Some(why)), why)));
    reasons.sort_by(|a, b| b.cmp(a));
    reasons.dedup();
    let mut told: Vec<String> =
        reasons.iter().take(NAMES).map(|(count, why)| format!("{count} because {}", abridge(why, 240))).collect();
    let others: usize = reasons.iter().skip(NAMES).map(|(count, _)| count).sum();
    told.extend((others > 0).then(|| format!("{others} for other reasons")));
    told.extend(summary.not_run.iter().map(|why| format!("the whole model, because {}", abridge(why, 240))));
    line.extend((!told.is_empty()).then(|| format!(". Not checked: {}", told.join("; "))));
    line + "."
}
