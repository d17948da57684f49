//! Joins the records of one finding from several runs and backends.

use crate::finding::{Finding, Status};

/// Whether `entry` is from a list that has since taken in `record`. One run would have told the two apart.
fn has_absorbed(entry: &Finding, record: &Finding) -> bool {
    let share_a_run = entry.sightings.iter().any(|own| record.sightings.iter().any(|other| own.run == other.run));
    entry.status == Status::Known && entry.aliases.contains(&record.id) && !share_a_run
}

/// One record for each id.
pub fn by_finding(mut records: Vec<Finding>) -> Vec<Finding> {
    records.sort_by_cached_key(|record| {
        let first_run = record.sightings.iter().map(|sighting| sighting.run.clone()).min();
        (record.status == Status::New, first_run, record.id.clone(), record.backend.clone(), record.case.to_string())
    });
    let mut findings: Vec<Finding> = Vec::new();
    for record in records {
        let same_id = findings.iter().position(|own| own.id == record.id);
        let aliased = || findings.iter().position(|own| has_absorbed(own, &record) || has_absorbed(&record, own));
        match same_id.or_else(aliased) {
            Some(place) => findings[place].merge(record),
            None => findings.push(record),
        }
    }
    findings
}
