//! The conformance matrix: each operator's features against the backends.

use crate::features::Feature;
use crate::judge::Verdict;
use crate::store::{ALL_CASES, Counts, Store, Tally, distinct};
use convict_core::{Op, join};
use serde::Serialize;

#[derive(Serialize)]
pub struct Table {
    op: Op,
    rows: Vec<Row>,
}

#[derive(Serialize)]
struct Row {
    feature: &'static str,
    cells: Vec<Cell>,
}

#[derive(Serialize)]
struct Cell {
    judged: u64,
    /// Rounded down, so that 100 means every one.
    percent_agreeing: u64,
    /// The most serious verdict, and how many cases got it.
    worst: Verdict,
    worst_count: u64,
    /// How strongly the cell is coloured, in percent: faintly for a rare verdict.
    shade: u64,
    counts: String,
}

pub fn of(store: &Store) -> Vec<Table> {
    let tallies = distinct(&store.runs);
    let cell = |op: Op, feature: &str, backend: &Tally| {
        let own =
            tallies.iter().filter(|tally| (&tally.backend, &tally.version) == (&backend.backend, &backend.version));
        let mut counts = Counts::new();
        for (&verdict, count) in own.filter_map(|tally| tally.features.get(&op)?.get(feature)).flatten() {
            *counts.entry(verdict).or_default() += count;
        }
        let of = |verdict| counts.get(&verdict).copied().unwrap_or(0);
        let judged = counts.values().sum::<u64>() - of(Verdict::Unsupported) - of(Verdict::Unchecked);
        let failure = counts.keys().copied().find(|verdict| verdict.is_failure());
        let worst = failure.unwrap_or(if judged > 0 { Verdict::Agrees } else { Verdict::Unsupported });
        Cell {
            judged,
            percent_agreeing: of(Verdict::Agrees) * 100 / judged.max(1),
            worst,
            worst_count: of(worst),
            shade: if failure.is_some() { (4 + of(worst) * 80 / judged).min(60) } else { 12 },
            counts: join(counts.iter().map(|(verdict, count)| format!("{count} {verdict}")), ", "),
        }
    };
    let table = |&op: &Op| {
        let features = [ALL_CASES].into_iter().chain(Feature::ALL.iter().map(|feature| feature.name()));
        let row =
            |feature| Row { feature, cells: store.backends.iter().map(|backend| cell(op, feature, backend)).collect() };
        Table {
            op,
            rows: features.map(row).filter(|row| row.cells.iter().any(|cell| !cell.counts.is_empty())).collect(),
        }
    };
    Op::ALL.iter().map(table).filter(|table| !table.rows.is_empty()).collect()
}
