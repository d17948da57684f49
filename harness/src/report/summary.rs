//! The one screen that ends a run: the top causes in plain sentences, and counts for the rest.

use super::rank::{self, TOP};
use super::story::Story;
use super::text::{backends, clip, command, outcome, plain, results, table, unreached, width};
use crate::finding::{Finding, Status};
use crate::judge::Verdict;
use crate::store::Store;
use convict_core::{abridge, join};
use std::path::Path;

/// Where nothing says how wide a line may be.
const WIDTH: usize = 100;
/// With the lines that a run has printed before, this fits a screen of 40.
const HEIGHT: usize = 33;

fn plural(count: usize, noun: &str) -> String {
    format!("{count} {noun}{}", if count == 1 { "" } else { "s" })
}

/// `text` in lines of at most `width`, of which all but the first start under the end of `start`.
fn paragraph(start: &str, text: &str, width: usize) -> String {
    let indent = " ".repeat(start.len());
    let options = textwrap::Options::new(width).initial_indent(start).subsequent_indent(&indent);
    // An id or a path is copied, so it stays whole.
    textwrap::fill(&plain(text), options.break_words(false).word_splitter(textwrap::WordSplitter::NoHyphenation)) + "\n"
}

pub fn summary(store: &Store, reports: &Path) -> String {
    let width = width().unwrap_or(WIDTH);
    let mut text = backends(store) + &join(warnings(store).iter().map(|warning| paragraph("", warning, width)), "");
    let causes = rank::causes(store);
    let Some(first) = causes.first().map(|cause| cause[0]) else {
        let none = if store.not_whole.is_empty() { "No findings." } else { "Nothing was found so far." };
        return format!("{}\n{none} {}\n", clip(&text, width), outcome(store));
    };
    let [new, known, fixed] = [Status::New, Status::Known, Status::Fixed].map(|status| store.count(status));
    let (count, page) = (plural(store.count_causes(), "cause"), reports.join("report.html"));
    let end = paragraph(
        "",
        &format!("{new} new, {known} known, {fixed} fixed, with {count}. Report: {}", page.display()),
        width,
    ) + &paragraph("", &outcome(store), width)
        + &paragraph("All:  ", &command(&["show"], reports), width)
        + &paragraph("Next: ", &command(&["show", &first.id], reports), width);
    if store.has_baseline() || store.findings.iter().any(|own| own.fails_the_run() && own.worse.is_some()) {
        return clip(&(text + &changes(store)), width) + "\n" + &end;
    }
    let room = HEIGHT.saturating_sub(text.lines().count() + end.lines().count());
    let with_top = |count: usize| top(&causes[..count], width) + &others(&causes[count..], width);
    let mut fitting = (2..=TOP.min(causes.len())).rev().map(with_top).filter(|top| top.lines().count() < room);
    text += &fitting.next().unwrap_or_else(|| with_top(1));
    clip(&text, width) + "\n" + &end
}

fn warnings(store: &Store) -> Vec<String> {
    store.not_whole.iter().map(|why| format!("Not whole: {}", abridge(why, 600))).chain(unreached(store)).collect()
}

fn top(causes: &[Vec<&Finding>], width: usize) -> String {
    let one = |(cause, number): (&Vec<&Finding>, usize)| {
        let (finding, hits) = (cause[0], cause.iter().map(|one| one.hits).sum::<u64>());
        let mut facts = vec![finding.status.to_string(), plural(hits as usize, "hit")];
        facts.extend((cause.len() > 1).then(|| plural(cause.len() - 1, "related finding")));
        facts.extend(Story::remarks(finding));
        let why = finding.misreadings.first().map_or(String::new(), |misreading| format!(", as if {misreading}"));
        let sentence = format!("{}{why}.", Story::new(finding).title);
        paragraph(&format!("{number}. "), &sentence, width)
            + &plain(&format!("   {}: {}", finding.id, facts.join(", ")))
            + "\n"
    };
    "\n".to_owned() + &causes.iter().zip(1..).map(one).collect::<String>()
}

/// How many more `causes` there are, by verdict.
fn others(causes: &[Vec<&Finding>], width: usize) -> String {
    let count = |&verdict: &Verdict| (causes.iter().filter(|cause| cause[0].verdict == verdict).count(), verdict);
    let counts = Verdict::ALL
        .iter()
        .map(count)
        .filter(|&(count, _)| count > 0)
        .map(|(count, verdict)| format!("{count} {verdict}"));
    let sentence = format!("And {}: {}.", plural(causes.len(), "more cause"), join(counts, ", "));
    if causes.is_empty() { String::new() } else { paragraph("", &sentence, width) }
}

/// What got worse and what got better, with what each build does on the minimal case.
fn changes(store: &Store) -> String {
    let (mut text, all) = (String::new(), rank::causes(store).concat());
    let worse = all.iter().filter(|own| own.fails_the_run() && (own.worse.is_some() || store.has_baseline()));
    let better = all.iter().filter(|own| own.status == Status::Fixed);
    for (findings, heading) in [(Vec::from_iter(worse), "Got worse"), (Vec::from_iter(better), "Got better")] {
        // Only --baseline runs the baseline on what passes.
        if store.has_baseline() || !findings.is_empty() {
            text += &format!("\n{heading}: {}\n", findings.len());
        }
        for finding in findings {
            let story = Story::new(finding);
            text += &paragraph(
                "  ",
                &format!("{}: {}{}", finding.id, story.title, join(finding.worse.map(|own| format!(" ({own})")), "")),
                width().unwrap_or(WIDTH),
            );
            text += &paragraph("    ", &abridge(&finding.case.to_string(), 200), width().unwrap_or(WIDTH));
            for other in finding.company.iter().take(TOP) {
                text += &paragraph("    with ", &abridge(&other.to_string(), 200), width().unwrap_or(WIDTH));
            }
            text += &table(&results(&story), "    ");
        }
    }
    text
}
