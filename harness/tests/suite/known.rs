use crate::support::{Sandbox, checkout, has_trigger, run, text};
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

#[test]
fn the_shipped_list_covers_a_run_but_not_a_fault_beside_a_known_trigger() {
    let sandbox = Sandbox::new();
    let flags = "fuzz --cases 3000 --seed 1 -b ort";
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
fn an_unexplained_entry_takes_in_its_rare_forms_but_not_a_reliable_bug_that_has_its_trigger() {
    let sandbox = Sandbox::new();
    let listed = "Conv x=1x1x3 w=1x1x2 b=1 dilations=2";
    sandbox.write("k.toml", list("ort", "wrong", &["bias", "dilated axis"], listed));
    let rare = "Conv x=2x1x5 w=1x1x2 b=1 dilations=2";
    let status = |folder: &str, faults: &[&str], fed: &str| {
        let more = ["-b", "ort:opt=off", "--first", fed, "--reports", folder];
        run(&mut misbehaving(&sandbox, FEED, &more, "tamper", &faults.join("|")));
        let wrong = sandbox.findings(folder).into_iter().find(|f| f["hits"] == 1 && f["op"] == "Conv").unwrap();
        text(&wrong, "status").to_owned()
    };
    assert_eq!(status("rare", &[listed, rare], rare), "known");
    assert_eq!(status("fixed", &[rare], rare), "new");
    let beside = "Conv x=1x1x5 w=1x1x2 b=1 dilations=2 channels_last";
    assert_eq!(status("beside", &[listed, "Conv b= dilations= channels_last"], beside), "new");
}

#[test]
fn a_listed_crash_takes_in_those_at_its_site_and_no_others() {
    let sandbox = Sandbox::new();
    let listed = "GlobalLpPool x=1x1x1 after=Clip:none,none dynamic=batch";
    sandbox.write("k.toml", list("openvino", "crashes", &["Clip after", "dynamic shape"], listed));
    let feed = |case: &str| sandbox.convict_with(FEED, &["-b", "openvino", "--timeout", "60s", "--first", case]);
    feed("AveragePool x=1x1x1 kernel_shape=1 pads=1,0 after=Clip:none,none").expect(0);
    let finding = &sandbox.findings("reports/latest")[0];
    assert!(finding["id"] == "listed" && text(finding, "message").starts_with("SIGSEGV at libopenvino"), "{finding}");

    // This worker names no site.
    let other = "GlobalLpPool x=1x1x1 after=Relu";
    let more = ["-b", "openvino", "--timeout", "60s", "--first", other];
    run(&mut misbehaving(&sandbox, FEED, &more, "segfault", "GlobalLpPool after=Relu")).expect(1);
}

#[test]
fn format_1_opens_and_a_newer_one_is_refused() {
    let sandbox = Sandbox::new();
    let fixture = std::fs::read_to_string(checkout("harness/tests/fixtures/known-1.toml")).unwrap();
    sandbox.write("k.toml", &fixture);
    sandbox.convict(&format!("{FUZZ} --known k.toml"));
    let known = sandbox.findings("reports/latest").into_iter().filter(|finding| finding["status"] == "known");
    assert_eq!(known.count(), fixture.matches("[[finding]]").count());
    sandbox.write("k.toml", fixture.replace("format = 1", "format = 2"));
    sandbox.convict(&format!("{FUZZ} --known k.toml")).expect_error("use a newer convict");
    sandbox.write("k.toml", fixture.replace("kernel_shape", "kernel"));
    sandbox.convict(&format!("{FUZZ} --known k.toml")).expect_error("line");
}
