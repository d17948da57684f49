//! `convict show`

use super::{Common, Found, lookup, print, values};
use crate::finding::{Finding, Status};
use crate::judge::Verdict;
use crate::report::story::Story;
use crate::report::{overview, text};
use crate::store::{Known, Store};
use anyhow::Result;
use convict_core::Op;

#[derive(clap::Args)]
pub struct Arguments {
    /// A finding's id or the start of one, or an id of the known list
    id: Option<String>,
    /// List only these verdicts, with commas between. -b chooses backends
    #[arg(long, value_delimiter = ',', conflicts_with = "id", value_parser = values::parse::<Verdict>)]
    verdict: Vec<Verdict>,
    /// List only these operators
    #[arg(long, value_delimiter = ',', conflicts_with = "id", alias = "op", value_parser = values::parse::<Op>)]
    ops: Vec<Op>,
    /// List only what is new, known or fixed
    #[arg(long, value_delimiter = ',', conflicts_with = "id", value_parser = values::parse::<Status>)]
    status: Vec<Status>,
    /// List only the findings that have all of these words
    #[arg(long, value_name = "WORDS", conflicts_with = "id")]
    search: Option<String>,
    /// List every finding in a table, in place of each runtime's ten worst. A filter does so too
    #[arg(long, conflicts_with = "id")]
    all: bool,
    /// Show the catalogue and your own list, in place of a run's findings
    #[arg(long, conflicts_with = "id")]
    known_list: bool,
}

pub fn run(arguments: &Arguments, common: &Common) -> Result<Found> {
    let Some(id) = &arguments.id else { return print(&many(arguments, common)?).map(|()| Found::NothingNew) };
    print(&match lookup::only_listed(id, common)?.filter(|entry| entry.case.is_none()) {
        Some(entry) => text::entry_without_case(&entry),
        None => text::finding(lookup::store_with(id, common)?.find(id)?, &common.reports),
    })?;
    Ok(Found::NothingNew)
}

/// The pages, or the table, of a run or of the lists.
fn many(arguments: &Arguments, common: &Common) -> Result<String> {
    let mut store = match arguments.known_list {
        true => {
            Store { findings: Known::of_environment()?.causes().map(Finding::listed).collect(), ..Store::default() }
        }
        false => Store::open(&common.reports)?,
    };
    if arguments.wants_a_table() {
        let head = if arguments.known_list { String::new() } else { text::backends(&store) + "\n" };
        return Ok(head + &text::list(&store, |finding| arguments.wants(finding) && is_of(finding, common)));
    }
    store.findings.retain(|finding| is_of(finding, common));
    store.backends.retain(|tally| is_named(&tally.backend, common));
    let count = text::plural(store.findings.len(), "finding");
    Ok(format!("{}\n{count}. Add --all to list every one.\n", overview(&store)).trim_start().into())
}

fn is_named(label: &str, common: &Common) -> bool {
    common.backends.is_empty() || common.backends.iter().any(|spec| spec.label() == label)
}

fn is_of(finding: &Finding, common: &Common) -> bool {
    [&finding.backend].into_iter().chain(&finding.also).any(|label| is_named(label, common))
}

impl Arguments {
    fn wants_a_table(&self) -> bool {
        self.all || self.search.is_some() || !(self.verdict.is_empty() && self.ops.is_empty() && self.status.is_empty())
    }

    fn wants(&self, finding: &Finding) -> bool {
        fn admits<T: PartialEq>(wanted: &[T], own: T) -> bool {
            wanted.is_empty() || wanted.contains(&own)
        }
        let has_words = |words: &String| {
            let story = Story::new(finding);
            let all = format!(
                "{} {} {}",
                finding.id,
                story.title,
                convict_core::join(story.facts.iter().map(|(_, fact)| fact), " ")
            );
            words.to_lowercase().split_whitespace().all(|word| all.to_lowercase().contains(word))
        };
        admits(&self.verdict, finding.verdict)
            && admits(&self.ops, finding.op)
            && admits(&self.status, finding.status)
            && self.search.as_ref().is_none_or(has_words)
    }
}
