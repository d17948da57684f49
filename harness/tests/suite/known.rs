use crate::support::{Sandbox, fixture, has_trigger, run, text};
use crate::workers::misbehaving;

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
fn lists_of_formats_1_and_2_know_what_they_knew() {
    for list in ["known-1.toml", "known-2.toml"].map(fixture) {
        let sandbox = Sandbox::new();
        sandbox.write("k.toml", &list);
        sandbox.convict(&format!("{FUZZ} --known k.toml")).expect(0);
        let known = sandbox.findings("reports/latest").into_iter().filter(|finding| finding["status"] == "known");
        assert_eq!(known.count(), list.matches("[[finding]]").count());
    }
}

#[test]
fn a_hunt_is_green_once_its_findings_are_accepted() {
    for seed in 1..=2 {
        let (sandbox, flags) = (Sandbox::new(), format!("fuzz --cases 1500 --seed {seed} -b ort --known"));
        sandbox.convict_with(&flags, &["none"]).expect(1);
        sandbox.convict("accept --all --known k.toml").expect(0);
        sandbox.convict_with(&flags, &["k.toml"]).expect(0);
    }
}
