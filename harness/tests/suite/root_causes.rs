use crate::support::{Sandbox, backend, judge, text};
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
    assert!(findings.len() <= 12, "{} findings for 8 causes", findings.len());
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

fn findings_on_openvino(cases: &[&str]) -> Vec<serde_json::Value> {
    let sandbox = Sandbox::new();
    let fed: Vec<&str> = cases.iter().flat_map(|case| ["--first", case]).collect();
    sandbox.convict_with("fuzz --cases 1 --ops GlobalMaxPool -b openvino --known none --timeout 60s", &fed).expect(1);
    sandbox.findings("reports/latest")
}

/// The minimal cases of the `wrong` findings that these lead to on OpenVINO.
fn minimal(cases: &[&str]) -> Vec<String> {
    let findings = findings_on_openvino(cases).into_iter().filter(|finding| finding["verdict"] == "wrong");
    findings.map(|finding| text(&finding, "case").to_owned()).collect()
}

#[test]
fn accidents_of_the_data_and_of_the_neighbours_shrink_away() {
    assert_eq!(
        minimal(&["Conv bfloat16 x=1x2x1 w=7x2x1 data=inf:123", "Conv bfloat16 x=1x1x3x3 w=1x1x3x3 data=inf:31"]),
        ["Conv opset=22 bfloat16 x=1x1x1 w=1x1x1 data=[0.5][inf]"]
    );
    assert_eq!(
        minimal(&[
            "Conv x=1x1x1 w=1x1x1 strides=2 pads=0,1 before=Mul:1x1x1",
            "Conv x=1x1x2 w=1x1x1 strides=2 before=Add:scalar+Pad:0,1"
        ]),
        ["Conv opset=22 float32 x=1x1x1 w=1x1x1 strides=2 pads=0,1 before=Add:scalar data=ramp"]
    );
}

#[test]
fn an_invalid_node_that_is_accepted_and_then_crashes_like_a_valid_one_is_no_second_finding() {
    // The minimal case, and so the kernel that crashes, can depend on the CPU.
    let crash = &findings_on_openvino(&["Conv x=1x1x1 w=4x1x1 b=4 strides=2 dilations=2 pads=5,5 isa=avx2"])[0];
    let valid = text(crash, "case");
    let findings = findings_on_openvino(&[valid, &format!("{valid} group=-1")]);
    assert!(findings.len() == 1 && findings[0]["verdict"] == "crashes" && findings[0]["hits"] == 2, "{findings:?}");
}

#[test]
fn an_unclear_value_is_filed_under_the_bug_that_it_also_has() {
    let found = minimal(&["ConvTranspose x=1x1x1 w=1x1x2 auto_pad=SAME_UPPER output_shape=1 data=subnormal"]);
    assert!(found.len() == 1 && found[0].ends_with("data=ramp"), "{found:?}");
}
