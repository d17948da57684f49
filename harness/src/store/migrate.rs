//! Brings the entries of known lists of formats 1 and 2 to today's form, as they are read.

use crate::features::{Features, Profile};
use crate::finding::Entry;
use crate::judge::Verdict;
use crate::signature::{Holds, Symptom};
use anyhow::Result;
use convict_core::Case;
use convict_core::oracle::Reading;
use toml_edit::{ArrayOfTables, DocumentMut, Item, Table, Value, value};

/// Makes each of an entry's `variants` an entry of its own, with the same id. False if there were none.
pub fn lift_variants(document: &mut DocumentMut) -> bool {
    let Some(tables) = document.get_mut("finding").and_then(Item::as_array_of_tables_mut) else { return false };
    let mut lifted = Vec::new();
    for table in tables.iter_mut() {
        let variants = table.get("variants").cloned().and_then(|item| item.into_value().ok());
        let variants = variants.as_ref().and_then(Value::as_array).into_iter().flatten();
        let Some(variants) = variants.map(|one| one.as_inline_table().cloned()).collect::<Option<Vec<_>>>() else {
            continue;
        };
        if table.remove("variants").is_some() {
            lifted
                .push(variants.into_iter().map(|variant| lift(variant.into_table(), table)).collect::<ArrayOfTables>());
        }
    }
    let had_any = !lifted.is_empty();
    lifted.into_iter().flatten().for_each(|table| tables.push(table));
    had_any
}

/// The id of a variant names the finding that it once was.
fn lift(mut variant: Table, entry: &Table) -> Table {
    let former = variant.remove("id").and_then(|id| id.as_str().filter(|id| !id.is_empty()).map(String::from));
    let verdict = variant.get("symptom").and_then(|symptom| symptom.get("verdict")).or(entry.get("verdict")).cloned();
    variant.extend(["id", "backend"].into_iter().filter_map(|key| Some((key, entry.get(key)?.clone()))));
    variant.extend(verdict.map(|verdict| ("verdict", verdict)));
    variant.extend(former.map(|id| ("aliases", value(Value::from_iter([id])))));
    variant
}

pub fn entry(mut entry: Entry) -> Result<Entry> {
    if let (None, Some(case), true) = (&entry.symptom, entry.case.clone(), entry.when.is_empty()) {
        store_symptom(&mut entry, &case)?;
    }
    if let Some(symptom) = entry.symptom.as_mut() {
        // Before answers were stored, `other` also stood for elements that differ from case to case.
        symptom.holds.take_if(|holds| *holds == Holds::Other && entry.gives.is_none());
        entry.flaky |= symptom.unrepeatable;
    }
    Ok(entry)
}

/// Format 1 had no symptom, but its trigger opens with the rule, the reading or the error text.
fn store_symptom(entry: &mut Entry, case: &Case) -> Result<()> {
    let (verdict, heading) = (entry.verdict(), entry.trigger.first().cloned().unwrap_or_default());
    let mut symptom = Symptom { late: entry.then.is_some(), ..Symptom::bare(verdict) };
    match verdict {
        _ if symptom.late => {}
        Verdict::AcceptsInvalid if heading == Symptom::SILENCE => symptom.holds = Some(Holds::Nothing),
        Verdict::Ambiguous => {
            symptom.reading = Reading::named(&heading);
            symptom.text = entry.trigger.iter().find(|word| *word == "refused").map(|word| word.clone().into());
        }
        Verdict::RefusesValid => {
            symptom.text = Some(heading.into());
            // It has no trigger besides the text. The control passed, so a case needs something that that one lacks.
            let beyond = |control: &Case| (Profile::of(case).all - Profile::of(control).all).essential();
            let needed = entry.control.as_ref().map(beyond).filter(|needed| !needed.is_empty()).map(Features::names);
            entry.when.extend(needed.map(|names| names.join(" | ").try_into()).transpose()?);
        }
        // The site becomes that of the entry's case, once that has run.
        Verdict::Crashes if case.plan().is_ok() => symptom.site = Some(Symptom::UNKNOWN_SITE.into()),
        _ => symptom.rule = case.plan().err(),
    }
    if verdict == Verdict::Wrong && entry.operators.is_empty() {
        entry.operators = vec![case.op()];
    }
    entry.symptom = Some(symptom);
    Ok(())
}
