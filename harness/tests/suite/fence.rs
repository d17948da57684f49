//! Guard pages, and the drafts of crashes that may be a security matter.

use crate::export::reproduces;
use crate::support::{Sandbox, backend, checkout, judge, text};
use convict::judge::Verdict;

/// That release reads a bias for each filter, however few there are.
const SHORT_BIAS: &str = "Conv x=1x1x1 w=3x1x1 b=2 fed=b";

#[test]
fn a_stray_read_becomes_a_crash_with_its_site_and_a_script() {
    assert_eq!(judge(&backend("ort@1.22.1"), SHORT_BIAS).verdict, Verdict::AcceptsInvalid);
    let sandbox = Sandbox::new();
    let flags = "fuzz --cases 1 --ops GlobalMaxPool --known none -b ort@1.22.1:fence=end --first";
    sandbox.convict_with(flags, &[SHORT_BIAS]).expect(1);
    let findings = sandbox.findings("reports/latest");
    let finding = findings.iter().find(|finding| finding["verdict"] == "crashes").unwrap();
    assert!(text(finding, "message").starts_with("SIGSEGV at libonnxruntime"), "{finding}");
    sandbox.convict_with("export --to out", &[text(finding, "id")]).expect(0);
    reproduces(&sandbox.path("out"), finding);
    let draft = sandbox.read(&format!("out/{}/report.md", text(finding, "id")));
    assert!(draft.contains("Do not file this in public") && draft.contains("microsoft/onnxruntime/security/policy"));
}

#[test]
fn a_fence_at_either_end_leaves_ordinary_nodes_right() {
    let cases = checkout("corpus/contract.cases").display().to_string();
    for runtime in ["ort", "torch"] {
        let flags = format!("run --timeout 60s -b {runtime}:fence=end -b {runtime}:fence=start");
        Sandbox::new().convict_with(&flags, &[&cases]).expect(0);
    }
}
