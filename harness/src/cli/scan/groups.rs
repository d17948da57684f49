//! Which nodes of a scan are shown as one, and which count as checked.

use crate::judge::Verdict;
use crate::run::Backend;
use crate::scan::{Cell, Findings, Scan};

/// Window nodes of one form, with the same results.
pub struct Group {
    pub windows: Vec<usize>,
    /// Why they do not count as checked.
    pub gap: Option<String>,
}

pub struct Summary {
    pub groups: Vec<Group>,
    /// Why the whole model does not count as run.
    pub not_run: Option<String>,
}

/// The cell that stands for all sizes. A body runs only at some, so the others say nothing about it.
pub fn worst<'a>(scan: &Scan, findings: &'a Findings, window: usize) -> &'a Cell {
    let (cells, is_in_a_body) = (&findings.cells[&window], scan.subject.network.members[window].body > 0);
    let rank = |cell: &&Cell| (is_in_a_body && !cell.finding.verdict.is_judged(), cell.finding.verdict);
    cells.iter().min_by_key(rank).unwrap_or(&cells[0])
}

/// The first reason among the backends' `gaps`. Unless the user `needs_all` backends, one without a gap is enough.
fn gap<'a>(gaps: impl Iterator<Item = (&'a Backend, Option<String>)>, needs_all: bool) -> Option<String> {
    let gaps = Vec::from_iter(gaps);
    let (backend, why) = gaps.iter().find_map(|(backend, gap)| Some((backend, gap.as_ref()?)))?;
    let counts = needs_all || gaps.iter().all(|(_, gap)| gap.is_some());
    let is_common = gaps.iter().all(|(_, gap)| gap.as_ref() == Some(why));
    counts.then(|| if is_common { why.clone() } else { format!("on {}, {why}", backend.target.label()) })
}

fn are_alike(scan: &Scan, one: usize, other: usize) -> bool {
    let results = |findings: &Findings, window: usize| {
        let why = |cell: &Cell| (cell.finding.verdict == Verdict::Unsupported).then(|| cell.finding.message.clone());
        Vec::from_iter(
            findings.cells[&window].iter().map(|cell| (cell.finding.word(), cell.cause, cell.note, why(cell))),
        )
    };
    let form = |window: usize| (&scan.subject.network.node(window).op_type, &scan.bare[&window]);
    form(one) == form(other) && scan.findings.iter().all(|findings| results(findings, one) == results(findings, other))
}

impl Summary {
    pub fn new(scan: &Scan, needs_all: bool) -> Self {
        let (each, mut groups) = (|| scan.backends.iter().zip(&scan.findings), Vec::<Group>::new());
        for &window in &scan.subject.network.windows {
            let unjudged = |findings| {
                let finding = &worst(scan, findings, window).finding;
                (!finding.verdict.is_judged()).then(|| finding.message.clone())
            };
            match groups.iter_mut().find(|group| are_alike(scan, group.windows[0], window)) {
                Some(group) => group.windows.push(window),
                None => {
                    let gap = gap(each().map(|(backend, findings)| (backend, unjudged(findings))), needs_all);
                    groups.push(Group { windows: vec![window], gap });
                }
            }
        }
        let not_run = |findings: &Findings| findings.wholes.iter().find_map(|own| Some(own.as_ref().err()?.0.clone()));
        let loading = each().filter(|(backend, _)| backend.target.spec.runtime.loads_onnx);
        Self { groups, not_run: gap(loading.map(|(backend, findings)| (backend, not_run(findings))), needs_all) }
    }
}
