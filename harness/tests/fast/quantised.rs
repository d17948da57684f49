//! Quantised cases: the oracle, and how their failures are filed.

use crate::common::case;
use crate::fake::{Effect, Fake, Run, bug, misreading, told};
use crate::oracle::{answer, right_values};
use convict::explain::{SATURATED, misreadings};
use convict::generate::{FuzzTarget, Generator, Tier};
use convict::judge::{Subject, Verdict::*};
use convict_core::oracle::Oracle;
use convict_core::{Answer, Data, Op, Recipe};

#[test]
fn integers_stand_for_real_values_and_padding_for_zero() {
    let pool = "AveragePool uint8 x=1x1x2 kernel_shape=2 pads=1,1 count_include_pad=1 qx=1:10";
    assert_eq!(right_values(&format!("{pool} qy=1:10 data=[10,20]")), [10., 15., 15.]);
    assert_eq!(right_values(&format!("{pool} data=[10,20]")), [0., 5., 5.]);
    assert_eq!(right_values("MaxPool int8 x=1x1x2 kernel_shape=2 qx=-1:0 qy=-1:0 data=[3,7]"), [3.]);
    assert_eq!(
        right_values("ConvInteger uint8 x=1x1x2 w=2x1x2 pads=1,0 qx=1:3 qw=int8:[1]:[0,2] data=[4,255][1,1,-3,2]"),
        [1., 253., 0., -5.]
    );
    assert_eq!(
        right_values("QLinearConv uint8 x=1x1x2 w=1x1x1 b=1 qx=0.5:0 qw=int8:4:0 qy=uint8:1:5 data=[1,200][1][-10]"),
        [0., 255.]
    );
    let transposed = "ConvTranspose uint8 x=1x2x1 w=2x2x1 b=4 group=2 qx=2:0 qw=int8:[1,4]:[0]";
    assert_eq!(right_values(&format!("{transposed} data=[1,3][1,1,1,1][1,1,1,1]")), [4., 16., 8., 32.]);
    assert_eq!(right_values(&format!("{transposed} qb=float data=[1,3][1,1,1,1][0.5,0,0,0]")), [2.5, 8., 6., 24.]);
}

#[test]
fn only_an_exact_tie_may_go_the_other_way() {
    let pool = "AveragePool uint8 x=1x1x4 kernel_shape=4 qx=1:0 qy=1:1";
    let verdicts = |data: &str| [2., 3., 4., 5.].map(|y| answer(&format!("{pool} data={data}"), &[y], &[]));
    assert_eq!(verdicts("[2,2,3,3]"), [Wrong, Agrees, Ambiguous, Wrong]);
    assert_eq!(verdicts("[2,2,2,3]"), [Wrong, Agrees, Wrong, Wrong]);
    // Such a scale is not exact, and the error of a product reaches over the tie.
    let near = "MaxPool uint8 x=1x1x1 kernel_shape=1 qx=0.25000003:0 qy=0.1:0 data=[1]";
    assert_eq!([1., 2., 3., 4.].map(|y| answer(near, &[y], &[])), [Wrong, Agrees, Agrees, Wrong]);
}

#[test]
fn saturation_explains_only_what_it_could_give() {
    let explained = |data: &str, y: f64| {
        let subject = Subject::new(case(&format!("QLinearConv uint8 x=1x2x1 w=1x2x1 qy=uint8:500:0 data={data}")));
        misreadings(&subject, &Answer { shape: vec![1, 1, 1], values: vec![y], ..Answer::default() }) == [SATURATED]
    };
    let ys = [66., 30., 67., 90., 119., 200.];
    assert_eq!(ys.map(|y| explained("[250,250][120,120]", y)), ys.map(|y| y == 66.));
    assert!(!explained("[250,250][60,60]", 59.));
}

#[test]
fn one_recipe_alone_lets_an_integer_kernel_saturate() {
    let generator = FuzzTarget::Quantised.generator();
    let mut saturable = 0;
    for case in (0..4000).map(|nth| generator.nth(1, nth)) {
        let Ok(oracle) = Oracle::new(&case) else { continue };
        if oracle.saturated().any(|lossy| (0..oracle.outputs()).any(|at| lossy.at(at).value() != oracle.at(at).value()))
        {
            let is_extreme =
                |recipe| recipe == Recipe::Highest || recipe == Recipe::Lowest && case.op() == Op::ConvInteger;
            assert!(matches!(case.data, Data::Recipe(recipe, _) if is_extreme(recipe)), "{case}");
            saturable += 1;
        }
    }
    assert!(saturable >= 5, "{saturable}");
}

/// An output that saturates, or that rounds to its zero point, hides whatever went wrong before it.
#[test]
fn generated_scales_let_most_outputs_show() {
    let generator = Generator::new(&[Op::QLinearConv], Tier::Small);
    let oracles =
        (0..500).filter_map(|nth| Oracle::new(&generator.nth(1, nth)).ok()).filter(|oracle| oracle.outputs() >= 8);
    let varies = |oracle: Oracle| {
        let values = (0..oracle.outputs()).map(|at| oracle.at(at).value().unwrap() as i64);
        values.collect::<std::collections::HashSet<_>>().len() >= 3
    };
    let (varied, flat): (Vec<bool>, Vec<bool>) = oracles.map(varies).partition(|&varies| varies);
    assert!(varied.len() > 3 * flat.len(), "{} against {}", varied.len(), flat.len());
}

const DRESSED: &str = "Conv opset=13 int8 x=2x3x5x4 w=4x3x2x2 b=4 after=Relu qx=0.5:-5 qw=uint8:[0.5,1,0.25]:[4] qb=4:0 qy=uint8:8:10 data=ints:3";

#[test]
fn a_shrink_keeps_only_the_numbers_that_matter() {
    let store = Run::of(&Fake::new([bug("weight zero point", Effect::Off(1.0))])).feed(&[DRESSED]);
    assert_eq!(told(&store), ["new wrong: weight zero point"]);
    assert_eq!(store.findings[0].case, case("Conv uint8 x=1x1x1 w=1x1x1 qx=1:0 qw=int8:1:4"));
}

#[test]
fn a_bug_of_the_float_node_is_filed_without_its_quantisation() {
    let store = Run::of(&Fake::new([bug("batch > 1", Effect::Crash("lib+0x1"))])).feed(&[DRESSED]);
    assert_eq!(store.findings[0].case, case("Conv x=2x1x1 w=1x1x1"));
}

#[test]
fn an_ignored_scale_of_the_bias_is_named() {
    let ignores = misreading("bias with its own scale", |case| {
        case.quantisation.as_mut().unwrap().b = convict_core::quantisation::Bias::Product
    });
    let store = Run::of(&Fake::new([ignores])).feed(&[DRESSED]);
    assert!(store.findings[0].misreadings.contains(&"the bias's own scale is ignored".into()), "{:?}", told(&store));
}

#[test]
fn ops_selects_the_quantised_forms() {
    let generated = |ops: &str| {
        let out = crate::common::Sandbox::new().convict(&format!("generate --cases 1000 --ops {ops}")).expect(0).out;
        let cases: Vec<_> = out.lines().map(case).collect();
        [cases.iter().any(|case| case.quantisation.is_none()), cases.iter().any(|case| case.is_qdq())]
    };
    let all = ["Conv,Relu", "Conv,QuantizeLinear", "DequantizeLinear", "QLinearConv,ConvInteger"].map(generated);
    assert_eq!(all, [[true, false], [true, true], [false, true], [false, false]]);
}

#[test]
fn a_mean_may_be_taken_before_the_zero_point_is_subtracted() {
    let verdict = |zero: u8, y: f32| {
        let data = [zero - 4, zero - 5, zero - 5].map(|q| q.to_string()).join(",");
        answer(&format!("AveragePool uint8 x=1x1x3 kernel_shape=3 qx=1:{zero} data=[{data}]"), &[y.into()], &[])
    };
    let late = 589.0 / 3.0 - 201.0;
    assert_eq!([verdict(201, late), verdict(5, late), verdict(201, -4.667)], [Agrees, Wrong, Wrong]);
}
