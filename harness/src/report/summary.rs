//! A store on one screen: the worst causes of each runtime, and counts for the rest.

use super::page::{self, Cause, Page, TOP};
use super::story::Story;
use super::text::{backends, clip, command, outcome, plain, plural, results, row, table, unreached, width};
use super::{rank, scoreboard};
use crate::finding::Status;
use crate::store::Store;
use convict_core::{abridge, join};
use std::path::Path;

/// Where nothing says how wide a line may be.
const WIDTH: usize = 100;
/// With the lines that a run has printed before, this fits a screen of 40.
const HEIGHT: usize = 35;
/// How many ids, or cases of a company, are listed.
const LISTED: usize = 5;

/// `text` in lines of at most `width`, of which all but the first start under the end of `start`.
fn paragraph(start: &str, text: &str, width: usize) -> String {
    let indent = " ".repeat(start.len());
    let options = textwrap::Options::new(width).initial_indent(start).subsequent_indent(&indent);
    // An id or a path is copied, so it stays whole.
    textwrap::fill(&plain(text), options.break_words(false).word_splitter(textwrap::WordSplitter::NoHyphenation)) + "\n"
}

/// The screen that ends a run.
pub fn summary(store: &Store, reports: &Path) -> String {
    let width = width().unwrap_or(WIDTH);
    let text = backends(store) + &join(warnings(store).iter().map(|warning| paragraph("", warning, width)), "");
    if store.findings.is_empty() {
        let none = if store.not_whole.is_empty() { "No findings." } else { "Nothing was found so far." };
        return format!("{}\n{none} {}\n", clip(&text, width), outcome(store));
    }
    let end = conclusion(store, reports, width);
    if store.has_baseline() || store.findings.iter().any(|own| own.fails_the_run() && own.worse.is_some()) {
        return clip(&(text + &changes(store)), width) + "\n" + &end;
    }
    let room = HEIGHT.saturating_sub(text.lines().count() + end.lines().count());
    let briefly = |count| pages(&page::all(store, count), width, brief);
    let mut forms = [pages(&page::all(store, TOP), width, whole)].into_iter().chain((2..=TOP).rev().map(briefly));
    let fitting = forms.find(|form| form.lines().count() < room).unwrap_or_else(|| briefly(1));
    clip(&(text + &fitting), width) + "\n" + &end
}

/// The scoreboard and every page in full.
pub fn overview(store: &Store) -> String {
    let width = width().unwrap_or(WIDTH);
    let board = scoreboard::of(store).map(|board| {
        let head =
            [row([&"ordinary cases right"]), board.columns.iter().map(|own| abridge(own, 24)).collect()].concat();
        let cells = |own: &scoreboard::Row| own.cells.iter().map(|cell| cell.share.clone()).collect();
        let rows = board.rows.iter().map(|own| [row([&own.name]), cells(own)].concat());
        table(&Vec::from_iter([head].into_iter().chain(rows)), "")
    });
    let warnings = join(warnings(store).iter().map(|warning| paragraph("", warning, width)), "");
    board.unwrap_or_default() + &warnings + &pages(&page::all(store, TOP), width, whole)
}

/// The counts, what fails the run, and what to type next. `store` has findings.
fn conclusion(store: &Store, reports: &Path, width: usize) -> String {
    let [new, known, fixed] = [Status::New, Status::Known, Status::Fixed].map(|status| store.count(status));
    let (count, page) = (plural(store.count_causes(), "cause"), reports.join("report.html"));
    let counts = format!("{new} new, {known} known, {fixed} fixed, with {count}. Report: {}", page.display());
    let all = rank::causes(store).concat();
    let failing = Vec::from_iter(all.iter().filter(|own| own.fails_the_run()).map(|own| &own.id));
    let named = join(failing.iter().take(LISTED), ", ") + if failing.len() > LISTED { ", …" } else { "" };
    paragraph("", &counts, width)
        + &paragraph("", format!("{} {named}", outcome(store)).trim_end(), width)
        + &paragraph("More: ", &command(&["show"], reports), width)
        + &paragraph("Next: ", &command(&["show", failing.first().unwrap_or(&&all[0].id)], reports), width)
}

fn warnings(store: &Store) -> Vec<String> {
    store.not_whole.iter().map(|why| format!("Not whole: {}", abridge(why, 600))).chain(unreached(store)).collect()
}

/// `form` lays one cause out after its number.
fn pages(pages: &[Page], width: usize, form: fn(&str, &Cause, usize) -> String) -> String {
    let one = |page: &Page| {
        let causes = page.causes.iter().zip(1..).map(|(cause, nth)| form(&format!("{nth:2}. "), cause, width));
        let rest = page.rest.iter().map(|rest| clip(&format!("    {rest}"), width));
        format!("\n{}\n{}", plain(&page.title), String::from_iter(causes.chain(rest)))
    };
    pages.iter().map(one).collect()
}

fn whole(number: &str, cause: &Cause, width: usize) -> String {
    let facts = join([cause.status.name()].into_iter().chain(cause.facts.iter().map(String::as_str)), ", ");
    paragraph(number, &cause.headline, width) + &paragraph("    ", &format!("{}: {facts}", cause.id), width)
}

fn brief(number: &str, cause: &Cause, width: usize) -> String {
    let mark = if cause.status == Status::New { " (new)" } else { "" };
    clip(&plain(&format!("{number}{}{mark}: {}", cause.id, cause.headline)), width)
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
            for other in finding.company.iter().take(LISTED) {
                text += &paragraph("    with ", &abridge(&other.to_string(), 200), width().unwrap_or(WIDTH));
            }
            text += &table(&results(&story), "    ");
        }
    }
    text
}
