//! Graphs beyond a chain, and hostile nodes.

use crate::common::case;
use crate::fake::{Effect, Fake, Run, accepted, told, when};
use crate::oracle::{refusal, right_values};
use convict::judge::{Subject, Tolerance, Verdict::*};
use convict_core::oracle::{Oracle, Rule};
use convict_core::{Answer, Dynamic, Outcome};

#[test]
fn element_wise_nodes_go_on_either_side() {
    let around = |words: &str, constants: &str| {
        right_values(&format!("Conv x=1x1x2 w=1x1x1 {words} data=[-4,8][-1]{constants}"))
    };
    assert_eq!([around("before=Relu", ""), around("after=Relu", "")], [[0., -8.], [4., 0.]]);
    assert_eq!(
        [around("before=LeakyRelu:0.25+Neg", ""), around("before=Clip:-1,6 after=Abs", "")],
        [[-1., 8.], [1., 6.]]
    );
    assert_eq!([around("after=Sub:scalar", "[1]"), around("after=Sub:scalar:first", "[1]")], [[3., -9.], [-3., 9.]]);
    assert_eq!(around("before=Div:D after=Add:1x1xD:input:batch", "[2,4][10,20]"), [12., 18.]);
}

#[test]
fn a_constant_may_widen_the_tensor_before_or_after_the_node() {
    assert_eq!(right_values("Conv x=1x2x2 w=1x2x1 before=Mul:Wx1 data=[1,2][1,10][3,4]"), [43., 86.]);
    let widened = "MaxPool x=1x2x2 kernel_shape=2 after=Add:3+Mul:Cx1 data=[1,2,4,3][10,20,30][1,-1]";
    assert_eq!(right_values(widened), [12., 22., 32., -14., -24., -34.]);
    assert_eq!(Oracle::new(&case(widened)).unwrap().shape, [1, 2, 3]);
}

#[test]
fn an_intermediate_output_is_judged_too() {
    let verdict = |words: &str, intermediate: &[f64]| {
        let subject = Subject::new(case(&format!("Conv x=1x1x2 w=1x1x1 {words} data=[-4,8][-1]")));
        let (shape, values) = (vec![1, 1, intermediate.len() as i64], intermediate.to_vec());
        let answers = vec![
            crate::fake::right(subject.oracle.as_ref().unwrap(), false),
            Answer { shape, values, intermediate: true, ..Answer::default() },
        ];
        subject.judge(&Outcome::Answered(answers), Tolerance::PLAIN).verdict
    };
    assert_eq!([&[4., -8.][..], &[4., 0.], &[4.]].map(|own| verdict("after=Output+Relu", own)), [Agrees, Wrong, Wrong]);
    assert_eq!([[0., 8.], [-4., 8.]].map(|own| verdict("before=Relu+Output", &own)), [Agrees, Wrong]);
}

#[test]
fn numbers_at_the_ends_of_their_type_are_judged_without_wrapping() {
    let (most, pool) = (i64::MAX, "MaxPool x=1x1x3 kernel_shape=2");
    for words in [format!("strides={most}"), format!("strides={most} ceil_mode=1"), "strides=4294967297".into()] {
        assert_eq!(right_values(&format!("{pool} {words}")), [2.]);
        assert_eq!(refusal(&format!("{pool} {words}")), RefusesValid);
    }
    let rule = |words: String| case(&format!("{pool} {words}")).plan().unwrap_err();
    let rules = [format!("pads={most},{most}"), format!("dilations={most}"), format!("strides={}", i64::MIN)].map(rule);
    assert_eq!(rules, [Rule::OutputOverflow, Rule::NegativeOutput, Rule::StrideSize]);
}

#[test]
fn a_crash_that_needs_an_undeclared_rank_does_not_cover_one_that_needs_none() {
    let crashing = |always: bool| {
        Fake::new([when(
            move |one| one.oracle.is_err() && (always || one.case.dynamic == Dynamic::Rank),
            Effect::Crash("lib+0x1"),
        )])
    };
    let store =
        Run::of(&crashing(false)).feed(&["Conv x=2x3x4 w=2x3x2 strides=0 before=Relu after=Add:Cx1 dynamic=rank"]);
    assert_eq!(told(&store), ["new crashes: stride below 1; undeclared rank"]);
    assert_eq!(store.findings[0].case, case("Conv x=1x1x1 w=1x1x1 strides=0 dynamic=rank"));
    let later = Run::of(&crashing(true)).known(&accepted("", &store)).feed(&["Conv x=1x1x2 w=1x1x1 strides=0"]);
    assert!(told(&later).contains(&"new crashes: stride below 1".into()), "{:?}", told(&later));
}

/// Triage computes with a case's numbers too, and must not overflow on them.
#[test]
fn any_failure_of_a_hostile_node_is_filed() {
    let generator =
        convict::generate::Generator::new(convict_core::Op::ALL, convict::generate::Tier::Small).with_neighbours();
    let is_hostile = |subject: &Subject| subject.profile.all.has(convict::features::Feature::HugeAttribute);
    let cases = (0..8000).map(|nth| generator.nth(2, nth)).filter(|case| is_hostile(&Subject::new(case.clone())));
    for (case, effect) in cases.zip([Effect::Off(1.0), Effect::Crash("lib+0x1"), Effect::Longer].into_iter().cycle()) {
        let crashes =
            matches!(effect, Effect::Crash(_)) && Oracle::new(&case).is_ok_and(|oracle| !oracle.has_undefined);
        let store = Run::of(&Fake::new([when(is_hostile, effect)])).repros([case.clone().into()]);
        store.findings.iter().for_each(|finding| drop(convict::report::story::Story::new(finding)));
        assert!(!crashes || !store.findings.is_empty(), "{case}");
    }
}

#[test]
fn a_reading_that_only_the_intermediate_output_shows_is_not_wrong() {
    let line = "MaxPool x=1x1x3 kernel_shape=1 strides=3 auto_pad=SAME_UPPER after=Output+Clip:none,0 data=[1,2,3]";
    let verdict = |value: f64| {
        let one =
            |value, intermediate| Answer { shape: vec![1; 3], values: vec![value], intermediate, ..Answer::default() };
        Subject::new(case(line))
            .judge(&Outcome::Answered(vec![one(0.0, false), one(value, true)]), Tolerance::PLAIN)
            .verdict
    };
    assert_eq!([1.0, 2.0, 7.0].map(verdict), [Agrees, Ambiguous, Wrong]);
}

#[test]
fn an_infinity_may_be_clamped_by_a_clip_that_leaves_its_bound_out() {
    let verdict = |bounds: &str| {
        let answer = Answer { shape: vec![1; 3], values: vec![f32::MAX.into()], ..Answer::default() };
        let subject = Subject::new(case(&format!("MaxPool x=1x1x1 kernel_shape=1 before=Clip:{bounds} data=[inf]")));
        subject.judge(&Outcome::Answered(vec![answer]), Tolerance::PLAIN).verdict
    };
    assert_eq!(["0,none", "0,6"].map(verdict), [Ambiguous, Wrong]);
}
