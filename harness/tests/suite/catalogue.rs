//! The catalogue, against the releases that it describes.

use crate::support::{backend, fixture};
use convict::finding::Entry;
use convict::run::{Backend, RunSettings};
use convict::signature::Failure;
use convict::store::Known;
use convict::triage::agrees;

const RUNTIMES: [&str; 3] = ["ort", "openvino", "torch"];

/// The small cases of `list` that fail on `backend` with their verdicts. Another CPU has other kernels, and other bugs.
fn failures(list: &Known, backend: &Backend) -> Vec<(Entry, Failure)> {
    let mut executor = backend.executor();
    let failure = |entry: &Entry| {
        let repro = entry.repro().filter(|repro| !repro.case().is_large() && !entry.flaky)?;
        let observed = executor.run_one(&repro, RunSettings { hurried: true, ..RunSettings::FRESH }).unwrap();
        let failure = Failure::of(&observed, &backend.target).filter(|own| own.symptom.verdict == entry.verdict());
        Some((entry.clone(), failure?))
    };
    list.entries.iter().filter(|entry| entry.backend == backend.target.label()).filter_map(failure).collect()
}

#[test]
fn the_case_of_each_entry_is_its_own_and_seldom_also_another_s() {
    let (catalogue, mut tried, mut shared) = (Known::catalogue().unwrap(), 0, Vec::new());
    for backend in RUNTIMES.map(backend) {
        let entries = catalogue.entries_for(&backend.target);
        for (entry, failure) in failures(&catalogue, &backend) {
            let owners: Vec<_> = entries.iter().filter(|one| one.owns(&failure)).map(|one| &one.id).collect();
            let is_from_here =
                entry.cpus.is_empty() || entry.cpus.contains(&backend.target.cpu_for(failure.repro().case()));
            assert!(owners.contains(&&entry.id) || !is_from_here, "{} is only {owners:?}", entry.id);
            shared.extend(owners.iter().any(|id| **id != entry.id).then_some(entry.id));
            tried += 1;
        }
    }
    assert!(tried > 80 && shared.len() * 10 <= tried, "{tried} were tried, and these have two owners: {shared:?}");
}

#[test]
fn a_case_of_a_real_layer_s_size_is_its_entry_s_too() {
    let mut real = Known::catalogue().unwrap();
    real.entries.iter_mut().for_each(|entry| entry.case = entry.real_case.clone().map(|real| real.case));
    let failures: Vec<_> = RUNTIMES.map(backend).iter().flat_map(|backend| failures(&real, backend)).collect();
    let unowned = failures.iter().filter(|(entry, failure)| !entry.owns(failure));
    assert_eq!(unowned.map(|(entry, _)| &*entry.id).collect::<Vec<_>>(), [""; 0]);
    assert!(failures.len() >= 15, "{}", failures.len());
}

#[test]
fn the_case_of_an_entry_is_right_without_its_pass() {
    let mut blamed = Known::catalogue().unwrap();
    blamed.entries.retain(|entry| entry.pass.is_some());
    for backend in ["ort", "openvino"].map(backend) {
        let is_cured = |entry: &Entry| {
            let spec = backend.target.spec.without_passes(&[entry.pass.as_ref().unwrap()]).unwrap();
            agrees(&backend.start_other(&spec).unwrap(), &entry.repro().unwrap())
        };
        let failures = failures(&blamed, &backend);
        let uncured = failures.iter().filter(|(entry, _)| !is_cured(entry));
        assert_eq!(uncured.map(|(entry, _)| &*entry.id).collect::<Vec<_>>(), [""; 0]);
        assert!(failures.len() >= 8, "{}", failures.len());
    }
}

#[test]
fn it_has_an_entry_for_what_the_first_release_listed() {
    let (released, catalogue) = (Known::parse(&fixture("7e0e823/known.toml")).unwrap(), Known::catalogue().unwrap());
    for backend in RUNTIMES.map(backend) {
        let (entries, failures) = (catalogue.entries_for(&backend.target), failures(&released, &backend));
        let unowned = failures.iter().filter(|(_, failure)| !entries.iter().any(|one| one.owns(failure)));
        assert_eq!(unowned.map(|(old, _)| &*old.id).collect::<Vec<_>>(), [""; 0]);
        assert!(!failures.is_empty());
    }
}
