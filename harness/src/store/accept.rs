//! Adds findings to a known list, keeping what people wrote there.

use super::known::FORMAT;
use super::{Finding, Known, Variant, file, read_text, write_atomically};
use anyhow::{Context, Result, bail};
use serde::Serialize;
use std::path::Path;
use toml_edit::ser::ValueSerializer;
use toml_edit::{Array, ArrayOfTables, DocumentMut, InlineTable, Item, Table, TableLike, Value, value};

const HEADER: &str =
    "# Findings that convict reports as known, not as new. Edit `note` and `link` freely.\nformat = 2\n";

/// Adds `findings` to the list at `path`. Returns how many were not in it.
pub fn accept(path: &Path, findings: &[&Finding], note: Option<&str>) -> Result<usize> {
    if let Some(finding) = findings.iter().find(|finding| !finding.verdict.is_failure()) {
        bail!("{} is about a case that is not run, which only --baseline reports and no list can hold", finding.id);
    }
    let _lock = file::lock_folder(path.parent().unwrap_or(Path::new(".")))?;
    let (known, text) =
        if path.exists() { (Known::read(path)?, read_text(path)?) } else { (Known::default(), HEADER.into()) };
    let mut document: DocumentMut = text.parse()?;
    set(document.as_table_mut(), "format", &FORMAT)?;
    let tables = document.entry("finding").or_insert(Item::ArrayOfTables(ArrayOfTables::new()));
    let tables = tables.as_array_of_tables_mut().context("`finding` is not written as [[finding]] tables")?;
    let mut added = 0;
    for finding in findings {
        let listed = known.entries.iter().position(|entry| entry.id == finding.id);
        if listed.is_none() {
            tables.push(heading(finding)?);
            added += 1;
        }
        let Some(table) = tables.get_mut(listed.unwrap_or(tables.len() - 1)) else { continue };
        if let Some(note) = note {
            table["note"] = value(note);
        }
        finding
            .pass
            .iter()
            .filter(|_| listed.is_none_or(|nth| known.entries[nth].case == finding.case))
            .try_for_each(|pass| set(table, "pass", pass))?;
        let mut forms = listed.map_or(vec![], |nth| known.entries[nth].forms());
        finding.forms().into_iter().try_for_each(|form| add_form(table, &mut forms, form))?;
        if listed.is_none() {
            finding.control.iter().try_for_each(|control| set(table, "control", control))?;
        }
    }
    write_atomically(path, document.to_string().as_bytes())?;
    Ok(added)
}

fn heading(finding: &Finding) -> Result<Table> {
    let mut table = Table::new();
    table["id"] = value(&finding.id);
    if !finding.aliases.is_empty() {
        set(&mut table, "aliases", &finding.aliases)?;
    }
    let note = Some(&finding.note).filter(|note| !note.is_empty());
    table["note"] = value(note.or(finding.misreadings.first()).unwrap_or(&finding.message));
    table["link"] = value(&finding.link);
    table["backend"] = value(crate::run::spec_of(finding.failing_setting())?.label());
    table["verdict"] = value(finding.verdict.name());
    Ok(table)
}

/// Writes `form` into the `table` of an entry that has these `forms`.
fn add_form(table: &mut Table, forms: &mut Vec<Variant>, mut form: Variant) -> Result<()> {
    // A form of format 1 is replaced by what its case has been seen to do.
    let replaces = |own: &Variant| own.symptom.is_none() && own.case == form.case;
    let place = forms.iter().position(|own| replaces(own) || own.covers(&form)).unwrap_or(forms.len());
    match forms.get_mut(place) {
        Some(own) if own.symptom.is_none() && form.symptom.is_some() => *own = form.clone(),
        Some(own) => {
            own.widen(&form);
            form = own.clone();
        }
        None => forms.push(form.clone()),
    }
    if place == 0 {
        return write_form(table, &form);
    }
    let variants = table.entry("variants").or_insert(value(Array::new()));
    let variants = variants.as_array_mut().context("`variants` is not written as an array")?;
    if place > variants.len() {
        variants.push_formatted(Value::from(InlineTable::new()).decorated("\n    ", ""));
        variants.set_trailing("\n");
        variants.set_trailing_comma(true);
    }
    write_form(
        variants.get_mut(place - 1).and_then(Value::as_inline_table_mut).context("a variant is not a table")?,
        &form,
    )
}

fn write_form(table: &mut dyn TableLike, form: &Variant) -> Result<()> {
    set(table, "trigger", &form.trigger)?;
    set(table, "case", &form.case)?;
    form.then.iter().try_for_each(|then| set(table, "then", then))?;
    let Some(symptom) = &form.symptom else { return Ok(()) };
    set(table, "symptom", symptom)?;
    set(table, "operators", &form.operators)?;
    set(table, "cpus", &form.cpus)?;
    form.version.iter().try_for_each(|version| set(table, "version", version))
}

/// Sets `key`, and keeps the comments around it.
fn set(table: &mut dyn TableLike, key: &str, new: &impl Serialize) -> Result<()> {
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
