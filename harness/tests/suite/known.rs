use crate::support::{DEFAULTS, Sandbox, backend, fixture, has_trigger, run, text};
use crate::workers::misbehaving;
use convict::run::{Repro, RunSettings};
use convict::store::Known;
use convict::triage::Triage;

const FUZZ: &str = "fuzz --cases 1500 --ops MaxPool -b cuda-host:fault=clamp-start";

#[test]
fn accepted_findings_are_known_and_what_people_wrote_is_kept() {
    let sandbox = Sandbox::new();
    sandbox.convict(&format!("{FUZZ} --known none")).expect(1);
    let id = text(&sandbox.findings("reports/latest")[0], "id").to_owned();
    sandbox.convict_with("accept --known k.toml --note", &["lost \"phase\"", &id]).expect(0);
    sandbox.write("k.toml", sandbox.read("k.toml").replace("link = \"\"", "# mine\nlink = \"https://example.org/1\""));
    sandbox.convict(&format!("{FUZZ} --known k.toml")).expect(1);

    sandbox.convict("accept --all --known k.toml").expect(0);
    assert!(sandbox.read("k.toml").contains("# mine") && sandbox.read("k.toml").matches(&id).count() == 1);
    // As a Windows editor saves it.
    sandbox.write(
        "k.toml",
        format!("\u{feff}\r\n{}", sandbox.read("k.toml").replace("1x1x", "1×1×").replace('\n', "\r\n")),
    );
    sandbox.convict(&format!("{FUZZ} --known k.toml --reports again")).expect(0);
    let finding = &sandbox.findings("again")[0];
    assert_eq!(
        ["id", "status", "note", "link"].map(|key| text(finding, key)),
        [&id, "known", "lost \"phase\"", "https://example.org/1"]
    );
}

#[test]
fn a_known_finding_whose_case_passes_is_fixed() {
    let sandbox = Sandbox::new();
    sandbox.convict("fuzz --cases 1500 --ops AveragePool -b ort@1.22.1 --known none").expect(1);
    sandbox.convict("accept --all").expect(0);
    sandbox.convict("fuzz --cases 100 --ops AveragePool -b ort --reports new");
    let findings = sandbox.findings("new");
    assert!(
        findings
            .iter()
            .any(|f| f["status"] == "fixed" && f["verdict"] == "wrong" && has_trigger(f, "count_include_pad"))
    );
}

#[test]
fn the_shipped_list_covers_a_run_but_not_a_fault_beside_a_known_trigger() {
    let sandbox = Sandbox::new();
    // Quantised kernels and hostile nodes differ the most between CPUs, so they are left out.
    let flags = "fuzz --cases 3000 --seed 1 -b ort --valid-only --dtypes float32,float64,float16";
    sandbox.convict(flags);
    // Another CPU has other kernels, and may have a finding or two of its own.
    let (known, new): (Vec<_>, Vec<_>) =
        sandbox.findings("reports/latest").into_iter().partition(|f| f["status"] == "known");
    assert!(new.len() <= 2 && known.iter().any(|f| has_trigger(f, "SAME padding") && has_trigger(f, "dilated axis")));
    assert!(!new.iter().any(|f| has_trigger(f, "Indices")));

    run(&mut misbehaving(&sandbox, flags, &["--reports", "planted"], "tamper", "MaxPool SAME_ indices")).expect(1);
    let findings = sandbox.findings("planted");
    assert!(
        findings.iter().any(|f| f["status"] == "new" && has_trigger(f, "SAME padding") && has_trigger(f, "Indices"))
    );
}

/// A list of one entry.
fn list(backend: &str, verdict: &str, trigger: &[&str], case: &str) -> String {
    format!(
        "[[finding]]\nid = 'listed'\nbackend = '{backend}'\nverdict = '{verdict}'\ntrigger = {trigger:?}\ncase = '{case}'\n"
    )
}

/// Its one generated case is of an operator that has nothing to do with those that are fed.
const FEED: &str = "fuzz --cases 1 --ops GlobalMaxPool --known k.toml";

#[test]
fn a_listed_crash_takes_in_those_with_its_site_and_trigger_and_no_others() {
    let sandbox = Sandbox::new();
    let listed = "GlobalLpPool x=1x1x1 after=Clip:none,none dynamic=batch";
    sandbox.write("k.toml", list("openvino", "crashes", &["Clip after", "dynamic shape"], listed));
    let feed = |case: &str| sandbox.convict_with(FEED, &["-b", "openvino", "--timeout", "60s", "--first", case]);
    feed("GlobalLpPool x=2x3x4x5 p=1 after=Clip:none,none dynamic=all").expect(0);
    let finding = &sandbox.findings("reports/latest")[0];
    assert!(finding["id"] == "listed" && text(finding, "message").starts_with("SIGSEGV at libopenvino"), "{finding}");

    // This worker names no site.
    let other = "GlobalLpPool x=1x1x2 after=Clip:0,6 dynamic=batch";
    let more = ["-b", "openvino", "--timeout", "60s", "--first", other];
    run(&mut misbehaving(&sandbox, FEED, &more, "segfault", "GlobalLpPool after=Clip:0")).expect(1);
}

#[test]
fn a_list_of_format_1_knows_what_it_knew() {
    let (sandbox, list) = (Sandbox::new(), fixture("known-1.toml"));
    sandbox.write("k.toml", &list);
    sandbox.convict(&format!("{FUZZ} --known k.toml")).expect(0);
    let known = sandbox.findings("reports/latest").into_iter().filter(|finding| finding["status"] == "known");
    assert_eq!(known.count(), list.matches("[[finding]]").count());
}

/// Where a case of the released list fails as it did, it is filed under the entry that its id names.
#[test]
fn every_released_id_names_the_bug_of_its_case() {
    let (released, built_in) = (Known::parse(&fixture("7e0e823/known.toml")).unwrap(), Known::load(None).unwrap());
    let mut misfiled = Vec::new();
    for spec in DEFAULTS {
        let backend = backend(spec);
        let (executor, mut triage) = (&mut backend.executor(), Triage::new(built_in.listed_for(&backend.target)));
        for old in released.entries.iter().filter(|old| old.backend == spec && !old.case.is_large()) {
            let entry = built_in.entries.iter().find(|entry| entry.is_named(&old.id)).unwrap();
            let batch = executor.run(&[Repro::new(old.case.clone(), old.then.clone())], RunSettings::ALONE).unwrap();
            let (filed, expected) = (
                triage.file(executor, &batch, 0).unwrap(),
                entry.forms().iter().any(|form| form.case == old.case && form.cpus.contains(&backend.target.cpu)),
            );
            if (expected || filed.verdict == old.verdict) && filed.known.as_ref() != Some(&entry.id) {
                misfiled.push(format!("{} is {}, under {:?}", old.id, filed.verdict, filed.known));
            }
        }
    }
    assert_eq!(misfiled, [""; 0]);
}
