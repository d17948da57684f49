use convict::features::{Feature, Features, Profile, Quantity, Threshold};
use convict::generate::{Generator, Tier};
use convict_core::oracle::{Plan, Rule};
use convict_core::{Case, DType, Op, random};
use std::collections::HashSet;

fn stream(tier: Tier, count: u64) -> Vec<Case> {
    (0..count).map(|nth| Generator::new(Op::ALL, tier).with_neighbours().nth(1, nth)).collect()
}

#[test]
fn any_bytes_give_a_case_and_the_same_bytes_the_same() {
    for &tier in Tier::ALL {
        let generator = Generator::new(Op::ALL, tier).with_neighbours();
        for seed in 0..3000 {
            let bytes = &random::bytes::<200>(seed)[..seed as usize % 200];
            let case = generator.decode(bytes);
            case.check_limits().unwrap();
            assert_eq!(case, generator.decode(bytes));
            generator.mutate(&case, seed).check_limits().unwrap();
            generator.uniform(seed, 0).check_limits().unwrap();
        }
    }
}

#[test]
fn small_cases_reach_every_feature_rule_version_and_type() {
    let cases = stream(Tier::Small, 100_000);
    let reached = cases.iter().fold(Features::default(), |all, case| all | Profile::of(case).all);
    assert_eq!(Feature::ALL.iter().filter(|&&feature| !reached.has(feature)).collect::<Vec<_>>(), [&Feature::Long; 0]);
    let broken: Vec<Rule> = cases.iter().filter_map(|case| Plan::new(case).err()).collect();
    assert!((4000..6000).contains(&broken.len()), "{} invalid", broken.len());
    assert_eq!(broken.into_iter().collect::<HashSet<_>>(), Rule::ALL.iter().copied().collect());

    let valid = cases.iter().filter(|case| Plan::new(case).is_ok());
    let forms: HashSet<_> = valid.map(|case| (case.op(), case.op().version(case.opset), case.dtype)).collect();
    for (&op, &dtype) in Op::ALL.iter().flat_map(|op| DType::ALL.iter().map(move |dtype| (op, dtype))) {
        for &version in op.schema().versions {
            assert_eq!(forms.contains(&(op, version, dtype)), op.has_type(dtype, version), "{op}-{version} {dtype}");
        }
    }
}

#[test]
fn large_cases_land_on_both_sides_of_each_boundary_in_every_quantity() {
    let cases = stream(Tier::Large, 40_000);
    cases.iter().for_each(|case| case.check_limits().unwrap_or_else(|error| panic!("{case}: {error}")));
    let plans: Vec<Plan> =
        cases.iter().map(|case| Plan::new(case).unwrap_or_else(|rule| panic!("{case}: {rule}"))).collect();
    let is_dense = |t: &Threshold| t.quantity == Quantity::Output && t.bits > 24 && t.unit.name() == "elements";
    for threshold in Threshold::all().filter(|threshold| !is_dense(threshold)) {
        let boundary = 1i64 << threshold.bits;
        let sizes: Vec<i64> = cases.iter().zip(&plans).map(|(case, plan)| threshold.measure(case, plan)).collect();
        for side in [boundary - boundary / 64..boundary, boundary..boundary + boundary / 64] {
            assert!(sizes.iter().any(|size| side.contains(size)), "nothing in {side:?} for {threshold}");
        }
    }
}
