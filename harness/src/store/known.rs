//! The known list: a TOML file that people edit (docs/findings.md).

use super::{Finding, Status, Variant, check_format, file, read_text, write_atomically};
use crate::judge::Verdict;
use anyhow::{Context, Result, ensure};
use convict_backends::Spec;
use convict_core::Case;
use serde::Deserialize;
use std::path::Path;
use toml_edit::{Array, ArrayOfTables, DocumentMut, InlineTable, Item, Table, value};

const FORMAT: u32 = 1;
/// The findings of the pinned runtimes.
const BUILT_IN: &str = include_str!("../../../corpus/known.toml");
const HEADER: &str =
    "# Findings that convict reports as known, not as new. Edit `note` and `link` freely.\nformat = 1\n";

#[derive(Default)]
pub struct Known {
    pub entries: Vec<Entry>,
}

#[derive(Clone, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Entry {
    pub id: String,
    #[serde(default)]
    pub note: String,
    /// The upstream report.
    #[serde(default)]
    pub link: String,
    pub backend: String,
    #[serde(deserialize_with = "any_letter_case")]
    pub verdict: Verdict,
    pub trigger: Vec<String>,
    pub case: Case,
    pub then: Option<Case>,
    pub control: Option<Case>,
    #[serde(default)]
    pub variants: Vec<Variant>,
}

fn any_letter_case<'de, D: serde::Deserializer<'de>>(deserializer: D) -> Result<Verdict, D::Error> {
    String::deserialize(deserializer)?.parse().map_err(serde::de::Error::custom)
}

impl Entry {
    pub fn accuses(&self, spec: &Spec) -> bool {
        self.backend.parse::<Spec>().is_ok_and(|own| own.accused() == spec.accused())
    }

    /// Gives `finding` this entry's identity and words.
    pub fn annotate(&self, finding: &mut Finding, status: Status) {
        (finding.id, finding.status) = (self.id.clone(), status);
        (finding.note, finding.link) = (self.note.clone(), self.link.clone());
    }
}

impl Known {
    /// Where `convict accept` writes by default. It is read on top of the built-in list.
    pub const LOCAL: &str = "convict-known.toml";

    pub fn parse(text: &str) -> Result<Self> {
        #[derive(Deserialize)]
        #[serde(deny_unknown_fields)]
        struct File {
            #[serde(rename = "format")]
            _format: Option<i64>,
            #[serde(default)]
            finding: Vec<Entry>,
        }
        let document: DocumentMut = text.parse()?;
        check_format(document.get("format").and_then(Item::as_integer).unwrap_or(1), FORMAT)?;
        let mut entries = toml_edit::de::from_str::<File>(text)?.finding;
        for entry in &mut entries {
            entry.id = entry.id.trim().to_ascii_lowercase();

            ensure!(Finding::is_id(&entry.id), "the id `{}` is not letters, digits and dashes", entry.id);
            ensure!(entry.verdict.is_failure(), "{}: `{}` is not the verdict of a finding", entry.id, entry.verdict);
            entry.backend = entry.backend.parse::<Spec>().with_context(|| format!("in {}", entry.id))?.label();
        }
        Ok(Self { entries })
    }

    fn read(path: &Path) -> Result<Self> {
        Self::parse(&read_text(path)?).with_context(|| format!("{} is not a known list", path.display()))
    }

    /// `none` is the empty list, and a file stands alone. The default is [`Self::LOCAL`] and the built-in list.
    pub fn load(choice: Option<&Path>) -> Result<Self> {
        match choice {
            Some(path) if path.as_os_str().eq_ignore_ascii_case("none") => Ok(Self::default()),
            Some(path) => Self::read(path),
            None => {
                let local = Path::new(Self::LOCAL);
                let mut known = if local.exists() { Self::read(local)? } else { Self::default() };
                let mut built_in = Self::parse(BUILT_IN).context("the built-in known list is damaged")?.entries;
                built_in.retain(|entry| known.entries.iter().all(|own| own.id != entry.id));
                known.entries.extend(built_in);
                Ok(known)
            }
        }
    }
}

/// Adds `findings` to the list at `path`, keeping what people wrote there. Returns how many were not in it.
pub fn accept(path: &Path, findings: &[&Finding], note: Option<&str>) -> Result<usize> {
    let _lock = file::lock_folder(path.parent().unwrap_or(Path::new(".")))?;
    let (known, text) =
        if path.exists() { (Known::read(path)?, read_text(path)?) } else { (Known::default(), HEADER.into()) };
    let mut document: DocumentMut = text.parse()?;
    let tables = document.entry("finding").or_insert(Item::ArrayOfTables(ArrayOfTables::new()));
    let tables = tables.as_array_of_tables_mut().context("`finding` is not written as [[finding]] tables")?;
    let mut added = 0;
    for finding in findings {
        let nth = known.entries.iter().position(|entry| entry.id == finding.id);
        if nth.is_none() {
            tables.push(table(finding));
            added += 1;
        }
        let Some(table) = tables.get_mut(nth.unwrap_or(tables.len() - 1)) else { continue };
        if let Some(note) = note {
            table["note"] = value(note);
        }
        let own = Variant { id: String::new(), trigger: finding.trigger.clone(), case: finding.case.clone() };
        for variant in finding.variants.iter().chain(nth.map(|_| &own)) {
            let is = |trigger: &[String], case: &Case| trigger == variant.trigger && case.op() == variant.case.op();
            let has = |entry: &Entry| {
                is(&entry.trigger, &entry.case) || entry.variants.iter().any(|v| is(&v.trigger, &v.case))
            };
            if !nth.is_some_and(|nth| has(&known.entries[nth])) {
                add_variant(table, variant).context("`variants` is not written as an array")?;
            }
        }
    }
    write_atomically(path, document.to_string().as_bytes())?;
    Ok(added)
}

fn table(finding: &Finding) -> Table {
    let mut table = Table::new();
    table["id"] = value(&finding.id);
    table["note"] = value(if finding.note.is_empty() {
        finding.misreadings.first().unwrap_or(&finding.message)
    } else {
        &finding.note
    });
    table["link"] = value(&finding.link);
    table["backend"] = value(finding.failing_setting());
    table["verdict"] = value(finding.verdict.name());
    table["trigger"] = value(Array::from_iter(&finding.trigger));
    for (key, case) in
        [("case", Some(&finding.case)), ("then", finding.then.as_ref()), ("control", finding.control.as_ref())]
    {
        table.extend(case.map(|case| (key, value(case.to_string()))));
    }
    table
}

fn add_variant(table: &mut Table, variant: &Variant) -> Option<()> {
    let mut inline = InlineTable::new();
    inline.insert("trigger", Array::from_iter(&variant.trigger).into());
    inline.insert("case", variant.case.to_string().into());
    let variants = table.entry("variants").or_insert(value(Array::new())).as_array_mut()?;
    variants.push_formatted(toml_edit::Value::from(inline).decorated("\n    ", ""));
    variants.set_trailing("\n");
    variants.set_trailing_comma(true);
    Some(())
}
