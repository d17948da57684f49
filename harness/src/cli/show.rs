//! `convict show`

use super::{Common, Found, lookup, print, values};
use crate::finding::{Finding, Status};
use crate::judge::Verdict;
use crate::report::story::Story;
use crate::report::text;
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
    /// List the catalogue and your own list, in place of a run's findings
    #[arg(long, conflicts_with = "id")]
    known_list: bool,
}

pub fn run(arguments: &Arguments, common: &Common) -> Result<Found> {
    let wanted = |finding: &Finding| arguments.wants(finding) && is_of(finding, common);
    print(&match &arguments.id {
        Some(id) => match lookup::only_listed(id, common)?.filter(|entry| entry.case.is_none()) {
            Some(entry) => text::entry_without_case(&entry),
            None => text::finding(lookup::store_with(id, common)?.find(id)?, &common.reports),
        },
        None if arguments.known_list => {
            let findings = Known::of_environment()?.causes().map(Finding::listed).collect();
            text::list(&Store { findings, ..Store::default() }, wanted)
        }
        None => {
            let store = Store::open(&common.reports)?;
            text::backends(&store) + "\n" + &text::list(&store, wanted)
        }
    })?;
    Ok(Found::NothingNew)
}

fn is_of(finding: &Finding, common: &Common) -> bool {
    let is_named = |label: &String| common.backends.iter().any(|spec| spec.label() == *label);
    common.backends.is_empty() || is_named(&finding.backend) || finding.also.iter().any(is_named)
}

impl Arguments {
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
