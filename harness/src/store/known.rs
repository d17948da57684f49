//! The catalogue and users' lists: TOML files that people edit (docs/catalogue.md).

use super::{check_format, migrate, read_text};
use crate::finding::{Entry, Finding};
use crate::judge::Verdict;
use crate::run::Target;
use anyhow::{Context, Result, ensure};
use convict_backends::Spec;
use convict_core::oracle::{Reading, Rule};
use serde::Deserialize;
use std::collections::BTreeMap;
use std::path::Path;
use toml_edit::{DocumentMut, Item};

pub(super) const FORMAT: u32 = 3;
/// The bugs of the pinned releases.
const CATALOGUE: &str = include_str!("../../../corpus/known.toml");

#[derive(Default)]
pub struct Known {
    /// Several may have one id. A failure belongs to the first that owns it.
    pub entries: Vec<Entry>,
    /// The user chose it or keeps it, and so wants to hear of what it lacks.
    pub is_the_user_s: bool,
}

/// By backend, and then by rule or reading.
type Table<Key> = BTreeMap<String, BTreeMap<Key, Entry>>;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct File {
    #[serde(rename = "format")]
    _format: Option<i64>,
    #[serde(default)]
    finding: Vec<Entry>,
    #[serde(default)]
    accepts: Table<Rule>,
    #[serde(default)]
    readings: Table<Reading>,
}

/// An entry for each row. `term` is what a predicate calls the table's keys.
fn rows<Key: ToString>(table: Table<Key>, verdict: Verdict, term: &str) -> Result<Vec<Entry>> {
    let mut entries = Vec::new();
    for (backend, rows) in table {
        for (key, row) in rows.into_iter().map(|(key, row)| (key.to_string(), row)) {
            let when = vec![verdict.to_string().try_into()?, format!("{term}: {key}").try_into()?];
            entries.push(Entry { backend: backend.clone(), verdict: Some(verdict), trigger: vec![key], when, ..row });
        }
    }
    Ok(entries)
}

fn checked(mut entry: Entry) -> Result<Entry> {
    for id in [&mut entry.id].into_iter().chain(&mut entry.aliases) {
        *id = id.trim().to_ascii_lowercase();
        ensure!(Finding::is_id(id), "the id `{id}` is not letters, digits and dashes");
    }
    let id = entry.id.clone();
    // A catalogued id spells its verdict, as `ort-refuses-0f2cf7b1` does.
    let is_spelt = |own: &Verdict| own.name().split('-').next() == id.rsplit('-').nth(1) && !entry.when.is_empty();
    let verdict = entry
        .verdict
        .or(Verdict::ALL.iter().copied().find(is_spelt))
        .with_context(|| format!("{id} has no verdict"))?;
    entry.verdict = Some(verdict);
    ensure!(
        verdict.is_failure() || verdict == Verdict::Unsupported,
        "{id}: `{verdict}` is not the verdict of a finding"
    );
    let agrees = entry.symptom.as_ref().is_none_or(|symptom| symptom.verdict == verdict);
    ensure!(agrees, "{id}: its symptom has another verdict than `{verdict}`");
    ensure!(entry.case.is_some() || entry.symptom.is_none() && !entry.when.is_empty(), "{id} has no case");
    for backend in [&mut entry.backend].into_iter().chain(&mut entry.also) {
        *backend = backend.parse::<Spec>().with_context(|| format!("in {id}"))?.label();
    }
    Ok(entry)
}

impl Known {
    /// Where `convict accept` writes by default. It is read on top of the catalogue.
    pub const LOCAL: &str = "convict-known.toml";

    pub fn parse(text: &str) -> Result<Self> {
        let mut document: DocumentMut = text.parse()?;
        check_format(document.get("format").and_then(Item::as_integer).unwrap_or(1), FORMAT)?;
        // An error names its line only if it comes from the text.
        let file: File = match migrate::lift_variants(&mut document) {
            true => toml_edit::de::from_document(document)?,
            false => toml_edit::de::from_str(text)?,
        };
        let mut entries = file.finding;
        entries.extend(rows(file.accepts, Verdict::AcceptsInvalid, "rule")?);
        entries.extend(rows(file.readings, Verdict::Ambiguous, "reading")?);
        let entries =
            entries.into_iter().map(|entry| checked(entry).and_then(migrate::entry)).collect::<Result<_>>()?;
        Ok(Self { entries, is_the_user_s: true })
    }

    pub(super) fn read(path: &Path) -> Result<Self> {
        Self::parse(&read_text(path)?).with_context(|| format!("{} is not a known list", path.display()))
    }

    pub fn catalogue() -> Result<Self> {
        Ok(Self { is_the_user_s: false, ..Self::parse(CATALOGUE).context("the catalogue is damaged")? })
    }

    /// `none` is the empty list, and a file stands alone. The default is [`Self::LOCAL`] and the catalogue.
    pub fn load(choice: Option<&Path>) -> Result<Self> {
        match choice {
            Some(path) if path.as_os_str().eq_ignore_ascii_case("none") => Self::parse(""),
            Some(path) => Self::read(path),
            None => {
                let local = Path::new(Self::LOCAL);
                let mut known = if local.exists() { Self::read(local)? } else { Self::default() };
                known.entries.extend(Self::catalogue()?.entries);
                Ok(known)
            }
        }
    }

    /// For a command that has no `--known`.
    pub fn of_environment() -> Result<Self> {
        Self::load(std::env::var_os("CONVICT_KNOWN").as_deref().map(Path::new))
    }

    /// The entry whose id that is, or else the one that has it as an alias.
    pub fn find(&self, id: &str) -> Option<&Entry> {
        let own = self.entries.iter().find(|entry| entry.id.eq_ignore_ascii_case(id));
        own.or_else(|| self.entries.iter().find(|entry| entry.is_named(id)))
    }

    /// The first entry of each id.
    pub fn causes(&self) -> impl Iterator<Item = &Entry> {
        self.entries.iter().filter(|entry| self.find(&entry.id).is_some_and(|first| std::ptr::eq(first, *entry)))
    }

    /// The entries that accuse `target`.
    pub fn entries_for(&self, target: &Target) -> Vec<Entry> {
        let accuses = |backend: &String| backend.parse::<Spec>().is_ok_and(|own| own.accused() == target.accused);
        self.entries.iter().filter(|entry| accuses(&entry.backend) || entry.also.iter().any(accuses)).cloned().collect()
    }
}
