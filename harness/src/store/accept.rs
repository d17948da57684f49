//! Adds findings to a user's list, keeping what people wrote there.

use super::known::FORMAT;
use super::{Known, file, migrate, read_text, write_atomically};
use crate::finding::{Entry, Finding, Status};
use anyhow::{Context, Result};
use serde::Serialize;
use std::path::Path;
use toml_edit::ser::{ValueSerializer, to_document};
use toml_edit::{ArrayOfTables, DocumentMut, Item, Table};

const HEADER: &str =
    "# Findings that convict reports as known, not as new. Edit `note` and `link` freely.\nformat = 3\n";

/// Adds `findings` to the list at `path`. Returns how many were not in it.
pub fn accept(path: &Path, findings: &[&Finding], note: Option<&str>) -> Result<usize> {
    let _lock = file::lock_folder(path.parent().unwrap_or(Path::new(".")))?;
    let (known, text) =
        if path.exists() { (Known::read(path)?, read_text(path)?) } else { (Known::default(), HEADER.into()) };
    let (mut document, catalogue) = (text.parse::<DocumentMut>()?, Known::catalogue()?);
    migrate::lift_variants(&mut document);
    set(document.as_table_mut(), "format", &FORMAT)?;
    let tables = document.entry("finding").or_insert(Item::ArrayOfTables(ArrayOfTables::new()));
    let tables = tables.as_array_of_tables_mut().context("`finding` is not written as [[finding]] tables")?;
    // The list's entries start with these tables, in order.
    let mut listed: Vec<Entry> = known.entries.iter().take(tables.len()).cloned().collect();
    for finding in findings {
        let named = catalogue.find(&finding.id).filter(|_| finding.status == Status::Known);
        match (named, known.find(&finding.id)) {
            (Some(_), Some(own)) if own.symptom.is_none() => {}
            (Some(entry), None) => add(tables, &mut listed, entry.clone())?,
            _ => entries(finding)?.into_iter().try_for_each(|entry| add(tables, &mut listed, entry))?,
        }
        let first = listed.iter().position(|own| own.id == finding.id).and_then(|place| tables.get_mut(place));
        first.zip(note).into_iter().try_for_each(|(table, note)| set(table, "note", &note))?;
    }
    write_atomically(path, document.to_string().as_bytes())?;
    Ok(findings.iter().filter(|finding| known.find(&finding.id).is_none()).count())
}

fn entries(finding: &Finding) -> Result<Vec<Entry>> {
    let backend = crate::run::spec_of(finding.failing_setting())?.label();
    let listed = |entry: Entry| {
        let verdict = entry.symptom.as_ref().map_or(finding.verdict, |symptom| symptom.verdict);
        Entry { id: finding.id.clone(), backend: backend.clone(), verdict: Some(verdict), ..entry }
    };
    let mut entries: Vec<Entry> = finding.entries().into_iter().map(listed).collect();
    let (first, note) = (&mut entries[0], Some(&finding.note).filter(|note| !note.is_empty()));
    first.note = note.or(finding.misreadings.first()).unwrap_or(&finding.message).clone();
    (first.aliases, first.link) = (finding.aliases.clone(), finding.link.clone());
    (first.pass, first.control) = (finding.pass.clone(), finding.control.clone());
    first.real_case = finding.real_case.clone();
    Ok(entries)
}

/// Appends `entry`, unless one of the `listed` ones has its case or its form. That one gains its operators and CPUs.
fn add(tables: &mut ArrayOfTables, listed: &mut Vec<Entry>, entry: Entry) -> Result<()> {
    let is_alike = |own: &Entry| own.id == entry.id && own.has_the_form_of(&entry);
    let Some((own, table)) = listed.iter_mut().zip(tables.iter_mut()).find(|(own, _)| is_alike(own)) else {
        let mut table = to_document(&entry)?.into_table();
        if listed.iter().all(|own| own.id != entry.id) {
            set(&mut table, "link", &entry.link)?;
        }
        tables.push(table.into_iter().collect());
        listed.push(entry);
        return Ok(());
    };
    if own.operators.is_empty() {
        return Ok(());
    }
    own.widen(&entry);
    set(table, "operators", &own.operators)?;
    set(table, "cpus", &own.cpus)
}

/// Sets `key`, and keeps the comments around it.
fn set(table: &mut Table, key: &str, new: &impl Serialize) -> Result<()> {
    let mut new = new.serialize(ValueSerializer::new())?;
    match table.get_mut(key).and_then(Item::as_value_mut) {
        Some(old) => {
            *new.decor_mut() = old.decor().clone();
            *old = new;
        }
        None => drop(table.insert(key, new.into())),
    }
    Ok(())
}
