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
    // Layers and networks have the others.
    let missing = Feature::ALL.iter().filter(|&&feature| feature < Feature::Threads && !reached.has(feature));
    assert_eq!(missing.collect::<Vec<_>>(), [&Feature::Long; 0]);
    let broken: Vec<Rule> = cases.iter().filter_map(|case| Plan::new(case).err()).collect();
    assert!((4000..7000).contains(&broken.len()), "{} invalid", broken.len());
    assert_eq!(broken.into_iter().collect::<HashSet<_>>(), Rule::OF_ONNX.iter().copied().collect());

    let valid = cases.iter().filter(|case| Plan::new(case).is_ok());
    let forms: HashSet<_> = valid.map(|case| (case.op(), case.op().version(case.opset), case.node_type())).collect();
    for (&op, &dtype) in
        Op::ALL.iter().filter(|op| op.is_onnx()).flat_map(|op| DType::ALL.iter().map(move |dtype| (op, dtype)))
    {
        for &version in op.schema().versions {
            assert_eq!(forms.contains(&(op, version, dtype)), op.has_type(dtype, version), "{op}-{version} {dtype}");
        }
    }
}

/// A kernel for one form is never reached by the cases of another.
#[test]
fn every_form_of_a_large_conv_passes_every_threshold_of_2_to_the_31() {
    let generator = Generator::new(&[Op::Conv], Tier::Large);
    let profiles: Vec<Features> = (0..20_000).map(|nth| Profile::of(&generator.nth(1, nth)).all).collect();
    let (groups, depthwise) = (Feature::Groups, Feature::Depthwise);
    for threshold in
        Threshold::all().filter(|one| one.bits == 31 && one.unit.name() == "bytes" && one.quantity != Quantity::Indices)
    {
        let passing = profiles.iter().filter(|all| all.includes([threshold].into_iter().collect()));
        let cells = passing.map(|all| {
            [groups, depthwise, Feature::Dilation, Feature::ChannelsLast, Feature::F64].map(|one| all.has(one))
        });
        let wanted = if threshold.quantity == Quantity::DilationStep { 12 } else { 24 };
        assert!(cells.collect::<HashSet<_>>().len() >= wanted, "{threshold}");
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
