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
    // A batch and channels each show `index-in-plane`, so it has two triggers.
    assert_eq!(findings.len(), 9);
}

mod full {
    use super::*;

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
        // MaxPool's loss of -inf is in two kernels. It is keyed by a pass if the one behind that pass is met first.
        let lost = |own, other| ids(own, 10).difference(&ids(other, 1)).count();
        assert!(ids(5, 10).len() > 10 && lost(5, 6) <= 1 && lost(6, 5) <= 1);
    }
}
