use crate::support::{Sandbox, backend, has_trigger, judge, text};
use convict::judge::Verdict;
use std::collections::BTreeSet;

#[test]
fn eight_faults_at_once_each_get_a_finding_of_their_own() {
    let faults = [
        "clamp-start",
        "max-from-lowest",
        "index-in-plane",
        "count-overhang",
        "bias-per-group",
        "height-dilation",
        "unroll-remainder",
        "column-major-3d",
    ];
    let sandbox = Sandbox::new();
    sandbox
        .convict(&format!(
            "fuzz --cases 20000 --ops MaxPool,AveragePool,Conv --known none -b cuda-host:fault={}",
            faults.join("+")
        ))
        .expect(1);
    let findings: Vec<_> =
        sandbox.findings("reports/latest").into_iter().filter(|finding| finding["verdict"] == "wrong").collect();
    let alone = faults.map(|fault| backend(&format!("cuda-host:fault={fault}")));
    // Each finding's minimal case is put to each fault by itself.
    let causes =
        |line: &str| (0..8).filter(|&nth| judge(&alone[nth], line).verdict == Verdict::Wrong).collect::<Vec<_>>();
    let own: BTreeSet<_> =
        findings.iter().map(|finding| causes(text(finding, "case"))).filter(|causes| causes.len() == 1).collect();
    assert_eq!(own.len(), 8, "{own:?}");
    let shown: BTreeSet<_> = findings.iter().map(|finding| text(finding, "cause")).collect();
    assert_eq!(shown.len(), 8, "{} findings under {shown:?}", findings.len());
}

#[test]
fn common_findings_have_the_same_ids_on_another_seed() {
    let sandbox = Sandbox::new();
    let ids = |seed: u32, least_hits: u64| {
        let findings = sandbox
            .findings(&seed.to_string())
            .into_iter()
            .filter(|finding| finding["hits"].as_u64() >= Some(least_hits));
        findings.map(|finding| text(&finding, "id").to_owned()).collect::<BTreeSet<_>>()
    };
    for seed in [5, 6] {
        sandbox
            .convict(&format!("fuzz --cases 20000 --seed {seed} --ops MaxPool,AveragePool,Conv -b ort -b torch --known none --reports {seed}"))
            .expect(1);
    }
    assert!(ids(5, 10).len() > 10 && ids(5, 10).is_subset(&ids(6, 1)) && ids(6, 10).is_subset(&ids(5, 1)));
}

#[test]
fn mnn_s_wrong_crop_is_not_shrunk_into_its_wrong_shape() {
    let sandbox = Sandbox::new();
    let line = "ConvTranspose opset=13 x=1x1x2x2 w=1x1x3x3 kernel_shape=3,3 strides=2,2 output_shape=4,4";
    sandbox.convict_with("fuzz --cases 1 --ops GlobalMaxPool -b mnn --timeout 60s --first", &[line]).expect(1);
    let findings = sandbox.findings("reports/latest");
    let own = findings.iter().find(|f| f["kind"] == "value" && text(f, "case").contains("output_shape=")).unwrap();
    assert!(has_trigger(own, "output_shape") && findings.iter().any(|other| other["kind"] == "shape"), "{findings:#?}");
}
