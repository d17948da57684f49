//! Findings for a terminal.

use super::story::Story;
use crate::judge::Verdict;
use crate::store::{Finding, Status, Store, Tally};
use convict_core::{abridge, join};
use std::collections::BTreeSet;
use std::fmt::Write;
use std::path::{Path, PathBuf};

/// Text from a runtime or a file, without anything that a terminal would obey.
pub fn plain(text: &str) -> String {
    text.chars()
        .map(|c| if c.is_control() || matches!(c, '\u{2028}' | '\u{2029}' | '\u{fffe}' | '\u{ffff}') { ' ' } else { c })
        .collect()
}

/// Columns two spaces apart. Those that hold only numbers are aligned to the right.
pub fn table(rows: &[Vec<String>], indent: &str) -> String {
    let cells = |column: usize| rows.iter().filter_map(move |row| row.get(column));
    let mut text = String::new();
    for row in rows {
        let mut line = indent.to_owned();
        for (column, cell) in row.iter().enumerate() {
            let width = cells(column).map(|cell| cell.chars().count()).max().unwrap_or(0);
            let numeric = rows.len() > 1 && cells(column).skip(1).all(|cell| cell.parse::<u64>().is_ok());
            let _ = if numeric {
                write!(line, "{:>width$}  ", plain(cell))
            } else {
                write!(line, "{:width$}  ", plain(cell))
            };
        }
        let _ = writeln!(text, "{}", line.trim_end());
    }
    text
}

pub fn row<const N: usize>(cells: [&dyn ToString; N]) -> Vec<String> {
    cells.iter().map(|cell| cell.to_string()).collect()
}

/// How the user can call this program again.
fn program_name() -> String {
    let called = std::env::args_os().next().map(PathBuf::from).filter(|path| path.ends_with("convict"));
    called.map_or("convict".into(), |path| path.display().to_string())
}

/// A command that a shell reads as these words, on the store at `reports`.
pub fn command(words: &[&str], reports: &Path) -> String {
    let (program, folder) = (program_name(), reports.to_string_lossy());
    let flag = ["--reports", &folder].into_iter().filter(|_| folder != crate::store::DEFAULT_REPORTS);
    let quote = |word: &str| match word.chars().all(|c| c.is_ascii_alphanumeric() || "-_./:@=+".contains(c)) {
        true => word.to_owned(),
        false => format!("'{}'", word.replace('\'', r"'\''")),
    };
    join([&*program].into_iter().chain(words.iter().copied()).chain(flag).map(quote), " ")
}

/// The verdicts of each backend.
pub fn backends(store: &Store) -> String {
    let verdicts = || Verdict::ALL.iter().cycle().skip(Verdict::Agrees as usize).take(Verdict::ALL.len());
    let mut rows =
        vec![[row([&"backend", &"version", &"cases"]), verdicts().map(Verdict::to_string).collect()].concat()];
    for tally in &store.backends {
        let counts = verdicts().map(|verdict| tally.verdicts.get(verdict).unwrap_or(&0).to_string());
        rows.push([row([&tally.backend, &tally.version, &tally.cases()]), counts.collect()].concat());
    }
    let device = |tally: &Tally| Some(format!("{} ran on {}\n", plain(&tally.backend), plain(tally.device.as_ref()?)));
    table(&rows, "") + &store.backends.iter().filter_map(device).collect::<String>()
}

/// A warning for each kind of CPU that a run's known list had never seen.
pub fn unlisted_cpus(store: &Store) -> Vec<String> {
    let cpus: BTreeSet<_> = store.runs.iter().filter_map(|run| run.unlisted_cpu).collect();
    let warn = |cpu| {
        format!(
            "The known list has never seen this kind of CPU ({cpu}). Its kernels may have bugs that no entry lists."
        )
    };
    cpus.into_iter().map(warn).collect()
}

/// One row for each finding, by cause, and what to type next.
pub fn summary(store: &Store, reports: &Path) -> String {
    let mut text = backends(store);
    let unconfirmed: usize = store.runs.iter().flat_map(|run| &run.backends).map(|tally| tally.unconfirmed.len()).sum();
    if unconfirmed > 0 {
        let _ = writeln!(
            text,
            "Failures that did not repeat or were interrupted: {unconfirmed}, under `unconfirmed` in findings.json"
        );
    }
    unlisted_cpus(store).iter().for_each(|warning| text += &format!("{warning}\n"));
    let mut rows = vec![row([&"id", &"status", &"verdict", &"backend", &"op", &"hits", &"trigger"])];
    let causes = store.causes();
    for (nth, finding) in causes.iter().flat_map(|cause| cause.iter().enumerate()) {
        let Finding { id, status, verdict, backend, op, hits, .. } = finding;
        let remarks = Story::remarks(finding).iter().map(|remark| format!(" [{remark}]")).collect::<String>();
        rows.push(row([
            &format!("{}{id}", if nth == 0 { "" } else { "  " }),
            status,
            verdict,
            &abridge(backend, 28),
            op,
            hits,
            &(abridge(&finding.trigger.join(", "), 90) + &remarks),
        ]));
    }
    if store.has_baseline() {
        text += &changes(store);
    }
    let [new, known, fixed] = [Status::New, Status::Known, Status::Fixed].map(|status| store.count(status));
    let Some(first) = store.findings.iter().min_by_key(|finding| finding.status) else {
        return text + "\nNo findings.\n";
    };
    let _ = writeln!(
        text,
        "\n{}\n{new} new, {known} known, {fixed} fixed. Report: {}",
        table(&rows, ""),
        reports.join("report.html").display()
    );
    let count = store.count_causes();
    let _ = writeln!(
        text,
        "{count} cause{}. An indented finding shares its cause with the one above.",
        if count == 1 { "" } else { "s" }
    );
    let _ = writeln!(text, "Next: {}", command(&["show", &first.id], reports));
    text
}

/// What got worse and what got better, with what each build does on the minimal case.
fn changes(store: &Store) -> String {
    let mut text = String::new();
    for (status, heading) in [(Status::New, "Got worse"), (Status::Fixed, "Got better")] {
        let _ = writeln!(text, "\n{heading}: {}", store.count(status));
        for finding in store.findings.iter().filter(|finding| finding.status == status) {
            let _ = writeln!(text, "  {}  {}", plain(&finding.id), plain(&abridge(&finding.case.to_string(), 200)));
            text += &table(&results(&Story::new(finding)), "    ");
        }
    }
    text
}

fn results(story: &Story) -> Vec<Vec<String>> {
    story.results.iter().map(|result| row([&result.who, &result.verdict, &result.what])).collect()
}

/// All that is known of one finding.
pub fn finding(finding: &Finding, reports: &Path) -> String {
    let story = Story::new(finding);
    let mut text = format!("{}: {}\n\n", plain(&finding.id), plain(&story.title));
    text += &table(&story.facts.iter().map(|(name, value)| row([name, value])).collect::<Vec<_>>(), "  ");
    let mut section = |heading: &str, rows: Vec<Vec<String>>| {
        if !rows.is_empty() {
            let _ = write!(text, "\n{heading}\n{}", table(&rows, "  "));
        }
    };
    let lines = |lines: &[String]| lines.iter().map(|line| row([line])).collect();
    section("By hand", lines(&story.worked));
    section("On the minimal case", results(&story));
    section("The output is exactly what comes out if", lines(&finding.misreadings));
    section("The specification", lines(&[wrap(&finding.rule, 100), vec![story.specification.clone()]].concat()));
    section(
        "Variants",
        finding.variants.iter().map(|variant| row([&variant.trigger.join(", "), &variant.case])).collect(),
    );
    let next = [vec!["run", &finding.id], vec!["export", &finding.id, "--to", "repro"], vec!["accept", &finding.id]];
    section("Next", next.iter().map(|words| row([&command(words, reports)])).collect());
    text
}

fn wrap(text: &str, width: usize) -> Vec<String> {
    let mut lines: Vec<String> = Vec::new();
    for word in text.split_whitespace() {
        match lines.last_mut() {
            Some(line) if line.len() + word.len() < width => *line += &format!(" {word}"),
            _ => lines.push(word.into()),
        }
    }
    lines
}
