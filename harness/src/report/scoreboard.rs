//! For each backend and operator, the share of ordinary valid cases that it gets right.

use crate::store::{NETWORKS, Score, Store, Tally};
use convict_core::Op;
use serde::Serialize;

#[derive(Serialize)]
pub struct Scoreboard {
    /// A backend's label, and its version where there are two of that label.
    pub columns: Vec<String>,
    pub rows: Vec<Row>,
}

#[derive(Serialize)]
pub struct Row {
    pub name: &'static str,
    pub cells: Vec<Cell>,
}

#[derive(Serialize)]
pub struct Cell {
    /// Such as `99.8%`, rounded down so that `100%` means every one. A dash where none was judged.
    pub share: String,
    #[serde(flatten)]
    pub score: Score,
}

impl Cell {
    fn new(score: Score) -> Self {
        let share = match score.right.saturating_mul(1000).checked_div(score.judged) {
            None => "-".into(),
            Some(1000) => "100%".into(),
            Some(permille) => format!("{}.{}%", permille / 10, permille % 10),
        };
        Self { share, score }
    }
}

/// `None` if no run has counted an ordinary case.
pub fn of(store: &Store) -> Option<Scoreboard> {
    let tallies = Vec::from_iter(store.backends.iter().filter(|tally| !tally.ordinary.is_empty()));
    let column = |tally: &&Tally| match tallies.iter().filter(|other| other.backend == tally.backend).count() {
        1 => tally.backend.clone(),
        _ => format!("{} {}", tally.backend, tally.version),
    };
    let row = |name: &'static str| {
        let cells = tallies.iter().map(|tally| Cell::new(tally.ordinary.get(name).copied().unwrap_or_default()));
        Row { name, cells: cells.collect() }
    };
    let rows = Op::ALL.iter().map(|op| op.name()).chain([NETWORKS]).map(row);
    let rows = Vec::from_iter(rows.filter(|row| row.cells.iter().any(|cell| cell.score.judged > 0)));
    (!rows.is_empty()).then(|| Scoreboard { columns: tallies.iter().map(column).collect(), rows })
}
