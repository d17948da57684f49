//! Findings for a terminal.

use super::story::Story;
use crate::finding::{Entry, Finding};
use crate::generate::Tier;
use crate::judge::Verdict;
use crate::store::{Store, Tally};
use convict_core::abridge;
use std::fmt::Write;
use std::path::{Path, PathBuf};

/// Text from a runtime or a file, without anything that a terminal would obey.
pub fn plain(text: &str) -> String {
    text.chars()
        .map(|c| if c.is_control() || matches!(c, '\u{2028}' | '\u{2029}' | '\u{fffe}' | '\u{ffff}') { ' ' } else { c })
        .collect()
}

pub fn plural(count: usize, noun: &str) -> String {
    format!("{count} {noun}{}", if count == 1 { "" } else { "s" })
}

/// Columns two spaces apart. Those that hold only numbers are aligned to the right.
pub fn table(rows: &[Vec<String>], indent: &str) -> String {
    let cells = |column: usize| rows.iter().filter_map(move |row| row.get(column));
    let is_number = |cell: &String| cell.parse::<u64>().is_ok() || cell.ends_with('%') || cell == "-";
    let mut text = String::new();
    for row in rows {
        let mut line = indent.to_owned();
        for (column, cell) in row.iter().enumerate() {
            let width = cells(column).map(|cell| cell.chars().count()).max().unwrap_or(0);
            let numeric = rows.len() > 1 && cells(column).skip(1).all(is_number);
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
    let words = [&*program].into_iter().chain(words.iter().copied()).chain(flag);
    // Only a NUL cannot be quoted, and no path or id has one.
    shlex::try_join(words).unwrap_or_default()
}

/// The width of the terminal, or what `COLUMNS` says. `None` for a file or a pipe.
pub fn width() -> Option<usize> {
    let stated =
        std::env::var("COLUMNS").ok().and_then(|columns| columns.trim().parse().ok()).filter(|&columns| columns > 0);
    stated.or_else(|| console::Term::stdout().size_checked().map(|(_, columns)| columns.into()))
}

/// `text` with each line cut to `width`.
pub fn clip(text: &str, width: usize) -> String {
    let cut =
        |line: &str| if line.chars().count() > width { abridge(line, width.saturating_sub(1)) } else { line.into() };
    text.lines().map(|line| cut(line) + "\n").collect()
}

/// The verdicts of each backend. The milder ones are counted together.
pub fn backends(store: &Store) -> String {
    let mut rows =
        vec![row([&"backend", &"version", &"cases", &"agrees", &"wrong", &"crashes", &"other", &"unsupported"])];
    for tally in &store.backends {
        let named = [Verdict::Agrees, Verdict::Wrong, Verdict::Crashes, Verdict::Unsupported];
        let [agrees, wrong, crashes, unsupported] =
            named.map(|verdict| tally.verdicts.get(&verdict).copied().unwrap_or(0));
        let other = tally.cases() - agrees - wrong - crashes - unsupported;
        rows.push(row([
            &abridge(&tally.backend, 30),
            &tally.version,
            &tally.cases(),
            &agrees,
            &wrong,
            &crashes,
            &other,
            &unsupported,
        ]));
    }
    let device = |tally: &Tally| Some(format!("{} ran on {}\n", plain(&tally.backend), plain(tally.device.as_ref()?)));
    let held =
        |tally: &Tally| Some(plain(&format!("{} is held to {}", tally.backend, tally.baseline.as_ref()?)) + "\n");
    let idle =
        |tally: &Tally| tally.out_of_scope.then(|| format!("{} has none of these cases\n", plain(&tally.backend)));
    let notes = store.backends.iter().flat_map(|tally| [device(tally), held(tally), idle(tally)]);
    table(&rows, "")
        + &convict_core::join(tiers(store).map(|line| line + "\n"), "")
        + &notes.flatten().collect::<String>()
}

/// How many cases of each tier were judged, on all backends together.
pub fn tiers(store: &Store) -> Option<String> {
    let count = |tier: &Tier| store.backends.iter().filter_map(|tally| tally.tiers.get(tier)).sum::<u64>();
    let counts = Tier::ALL.iter().filter(|tier| count(tier) > 0).map(|tier| format!("{} {tier}", count(tier)));
    Some(convict_core::join(counts, ", "))
        .filter(|counts| !counts.is_empty())
        .map(|counts| format!("Judged by tier: {counts}"))
}

/// For each of a user's kernels, the lines that its longest run did not reach.
pub fn unreached(store: &Store) -> Vec<String> {
    let tell = |total: &Tally| {
        let runs = store.runs.iter().flat_map(|run| &run.backends);
        let own = runs.filter(|own| (&own.backend, &own.version) == (&total.backend, &total.version));
        let lines = own.filter(|own| own.unreached.is_some()).max_by_key(|own| own.cases())?.unreached.as_ref()?;
        Some(plain(&match &lines[..] {
            [] => format!("The cases reached every line of {}.", total.backend),
            _ => format!("No case reached {}.", abridge(&lines.join(", "), 400)),
        }))
    };
    store.backends.iter().filter_map(tell).collect()
}

/// What the exit status rests on.
pub fn outcome(store: &Store) -> String {
    let worse = store.findings.iter().filter(|own| own.fails_the_run() && own.worse.is_some()).count();
    match (worse, store.count_failing() - worse) {
        (0, 0) if !store.not_whole.is_empty() => "This is no all-clear.".into(),
        (0, 0) if store.backends.iter().any(|tally| tally.baseline.is_some()) => {
            "Passed: nothing is worse than on the baseline.".into()
        }
        (0, 0) if store.findings.iter().any(|own| own.tolerated) => {
            "Passed: bugs of the pinned releases fail only a hunt (--strict).".into()
        }
        (0, 0) => "Passed.".into(),
        (worse, 0) => format!("Failed: {worse} worse than on the baseline."),
        (0, new) => format!("Failed: {new} that no list has."),
        (worse, new) => format!("Failed: {worse} worse than on the baseline, and {new} more that no list has."),
    }
}

/// One row for each of the findings that are `wanted`, by cause.
pub fn list(store: &Store, wanted: impl Fn(&Finding) -> bool) -> String {
    let mut rows = vec![row([&"id", &"status", &"verdict", &"backend", &"op", &"hits", &"trigger"])];
    for cause in super::rank::causes(store) {
        for (nth, finding) in cause.into_iter().filter(|finding| wanted(finding)).enumerate() {
            let Finding { id, status, verdict, backend, op, hits, .. } = finding;
            let remarks = Story::remarks(finding).iter().map(|remark| format!(" [{remark}]")).collect::<String>();
            let (id, trigger) =
                (format!("{}{id}", if nth == 0 { "" } else { "  " }), abridge(&finding.trigger.join(", "), 90));
            rows.push(row([&id, status, verdict, &abridge(backend, 28), op, hits, &(trigger + &remarks)]));
        }
    }
    let count = format!("{} of {} findings.\n", rows.len() - 1, store.findings.len());
    clip(&table(&rows, ""), width().unwrap_or(usize::MAX)) + &count
}

pub(super) fn results(story: &Story) -> Vec<Vec<String>> {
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
    section(
        "The specification",
        lines(
            &[
                textwrap::fill(&finding.rule, 100).lines().map(String::from).collect(),
                vec![story.specification.clone()],
            ]
            .concat(),
        ),
    );
    section(
        "Variants",
        finding
            .variants
            .iter()
            .map(|variant| row([&variant.trigger.join(", "), &convict_core::join(&variant.case, "")]))
            .collect(),
    );
    let next = [vec!["run", &finding.id], vec!["export", &finding.id], vec!["accept", &finding.id]];
    section("Next", next.iter().map(|words| row([&command(words, reports)])).collect());
    text
}

/// What the catalogue says of a bug whose case it does not hold.
pub fn entry_without_case(entry: &Entry) -> String {
    let (verdict, trigger, aliases) = (entry.verdict(), entry.trigger.join(", "), entry.aliases.join(", "));
    let mut facts = vec![row([&"backend", &entry.backend]), row([&"verdict", &verdict]), row([&"trigger", &trigger])];
    facts.extend([row([&"aliases", &aliases]), row([&"upstream", &entry.link]), row([&"case", &Entry::WITHHELD])]);
    facts.retain(|fact| !fact[1].is_empty());
    format!("{}: {}\n\n{}", plain(&entry.id), plain(&entry.note), table(&facts, "  "))
}
