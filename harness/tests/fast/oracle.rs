//! The oracle's readings and bounds, through the verdicts that they lead to.

use crate::common::case;
use convict::generate::{Generator, Tier};
use convict::judge::{Subject, Tolerance, Verdict, Verdict::*};
use convict_core::oracle::{Expected, Oracle};
use convict_core::{Answer, DType, Op, Outcome};

const WINOGRAD: Tolerance = Tolerance::Derived { transforms: true, precision: None };

#[track_caller]
pub fn answer(line: &str, outputs: &[f64], indices: &[i64]) -> Verdict {
    let shape = vec![1, 1, outputs.len() as i64];
    let indices_shape = (!indices.is_empty()).then(|| shape.clone());
    let answer = Answer { shape, indices_shape, values: outputs.into(), indices: indices.into(), ..Answer::default() };
    Subject::new(case(line)).judge(&Outcome::Answered(vec![answer]), Tolerance::PLAIN).verdict
}

pub fn refusal(line: &str) -> Verdict {
    Subject::new(case(line)).judge(&Outcome::Refused("no".into()), Tolerance::PLAIN).verdict
}

#[test]
fn keeping_the_window_past_the_input_is_wrong_only_from_opset_22() {
    let node = "x=1x1x2 kernel_shape=1 strides=2 ceil_mode=1";
    assert_eq!(answer(&format!("MaxPool opset=22 {node}"), &[1.0], &[]), Agrees);
    assert_eq!(answer(&format!("MaxPool opset=22 {node}"), &[1.0, 0.0], &[]), Wrong);
    assert_eq!(answer(&format!("MaxPool opset=21 {node}"), &[1.0, 0.0], &[]), Ambiguous);
    assert_eq!(answer(&format!("MaxPool opset=21 {node}"), &[1.0, 0.0, 0.0], &[]), Wrong);
}

#[test]
fn dropping_a_window_in_floor_mode_is_a_reading_only_from_opset_22() {
    let dropped = |opset| {
        answer(&format!("AveragePool opset={opset} x=1x1x1 kernel_shape=1 pads=0,1 count_include_pad=1"), &[1.0], &[])
    };
    assert_eq!([19, 22].map(dropped), [Wrong, Ambiguous]);
}

#[test]
fn the_inferred_size_of_same_with_output_padding_is_a_reading() {
    let line = "ConvTranspose x=1x1x1 w=1x1x2 strides=2 auto_pad=SAME_UPPER output_padding=1";
    assert_eq!(
        [&[1.0, 2.0, 0.0][..], &[1.0, 2.0, 7.0], &[1.0, 2.0, 0.0, 0.0]].map(|y| answer(line, y, &[])),
        [Ambiguous, Wrong, Wrong]
    );
}

#[test]
fn same_has_a_settled_size_and_unsettled_values_when_its_pad_is_negative() {
    let line = "AveragePool opset=11 x=1x1x3 kernel_shape=1 strides=3 auto_pad=SAME_UPPER";
    assert_eq!([&[1.0][..], &[2.0], &[1.0, 1.0]].map(|y| answer(line, y, &[])), [Agrees, Ambiguous, Wrong]);
    assert_eq!(refusal(line), RefusesValid);
}

#[test]
fn an_empty_window_is_ambiguous_only_where_it_has_no_value() {
    let pool = "MaxPool x=1x1x1 kernel_shape=1 pads=1,0";
    assert_eq!(
        [refusal(pool), answer(pool, &[7.0, 1.0], &[]), answer(pool, &[7.0, 2.0], &[])],
        [Ambiguous, Ambiguous, Wrong]
    );
    let conv = "Conv x=1x1x1 w=1x1x1 b=1 pads=1,0 data=[2][3][5]";
    assert_eq!(
        [refusal(conv), answer(conv, &[5.0, 11.0], &[]), answer(conv, &[0.0, 11.0], &[])],
        [RefusesValid, Agrees, Wrong]
    );
    assert_eq!(answer("AveragePool x=1x1x1 kernel_shape=1 pads=1,0 count_include_pad=1", &[0.0, 1.0], &[]), Agrees);
}

#[test]
fn special_values_have_named_readings() {
    assert_eq!(answer("MaxPool x=1x1x2 kernel_shape=2 data=[1,nan]", &[f64::NAN], &[]), Agrees);
    assert_eq!(answer("MaxPool x=1x1x2 kernel_shape=2 data=[1,nan]", &[1.0], &[]), Ambiguous);
    assert_eq!(answer("MaxPool x=1x1x1 kernel_shape=1 data=[1e-40]", &[0.0], &[]), Ambiguous);
    assert_eq!(answer("Conv x=1x1x1 w=1x1x2 pads=1,0 data=[2][inf,3]", &[6.0], &[]), Ambiguous);
    assert_eq!(answer("Conv x=1x1x2 w=1x1x2 data=[2,2][inf,3]", &[6.0], &[]), Wrong);
    assert_eq!(answer("MaxPool x=1x1x1 kernel_shape=1 data=[0]", &[-0.0], &[]), Agrees);
    // The terms overflow although their sum does not, so there is nothing to judge.
    assert_eq!(answer("AveragePool x=1x1x2 kernel_shape=2 data=[3e38,-3e38]", &[f64::NAN], &[]), Unsupported);
}

#[test]
fn rounding_is_bounded_by_the_data_and_not_by_a_setting() {
    let ulps = |value: f32, count: u32| f64::from(f32::from_bits(value.to_bits() + count));
    let average = "AveragePool x=1x1x3 kernel_shape=3 data=[1,2,4]";
    assert_eq!([2, 16].map(|count| answer(average, &[ulps(7.0 / 3.0, count)], &[])), [Agrees, Wrong]);
    assert_eq!(answer("Conv x=1x1x2 w=1x1x2 data=[1,2][3,4]", &[ulps(11.0, 1)], &[]), Wrong);
    let real = "Conv x=1x1x2 w=1x1x2 data=[1.5,2.25][3,4]";
    assert_eq!([2, 64].map(|count| answer(real, &[ulps(13.5, count)], &[])), [Agrees, Wrong]);
}

#[test]
fn any_maximum_inside_the_window_may_be_indexed() {
    let line = "MaxPool x=1x1x4 kernel_shape=3 strides=2 indices data=[5,1,5,5]";
    assert_eq!([0, 2, 1, 3].map(|index| answer(line, &[5.0], &[index])), [Agrees, Agrees, Wrong, Wrong]);
}

#[test]
fn an_output_size_of_zero_may_be_refused_and_a_negative_one_must_be() {
    let (zero, negative) = ("MaxPool x=1x1x1 kernel_shape=2", "MaxPool x=1x1x1 kernel_shape=3");
    assert_eq!([refusal(zero), answer(zero, &[], &[]), answer(zero, &[1.0], &[])], [Agrees, Agrees, Ambiguous]);
    assert_eq!([refusal(negative), answer(negative, &[1.0], &[])], [Agrees, AcceptsInvalid]);
}

fn outputs(line: &str) -> Vec<Option<f64>> {
    let oracle = Oracle::new(&case(line)).unwrap();
    (0..oracle.outputs()).map(|at| oracle.at(at).value()).collect()
}

#[test]
fn the_oracle_gives_what_was_worked_out_on_paper() {
    for (line, right) in [
        ("ConvTranspose x=1x1x2 w=1x1x2 strides=3 output_padding=1 data=[1,2][3,4]", &[3., 4., 0., 6., 8., 0.][..]),
        ("ConvTranspose x=1x2x1 w=2x2x1 group=2 data=[1,10][1,2,3,4]", &[1., 2., 30., 40.]),
        ("ConvTranspose x=1x1x2 w=1x1x2 output_shape=2 data=[1,2][3,4]", &[10., 8.]),
        ("LpPool x=1x1x3 kernel_shape=2 p=1 data=[-3,4,-5]", &[7., 9.]),
        ("GlobalLpPool x=1x1x2 data=[-3,4]", &[5.]),
        ("MaxUnpool x=1x1x2 kernel_shape=2 strides=2 data=[7,8][1,2]", &[0., 7., 8., 0.]),
        (
            "MaxUnpool x=1x1x2 kernel_shape=2 strides=2 output_shape=5 before=MaxPool:1 data=[1,4,3,2,9]",
            &[0., 4., 3., 0., 0.],
        ),
        ("MaxPool x=1x1x5 kernel_shape=1 before=Pad:2,0:reflect data=[1,2,3]", &[3., 2., 1., 2., 3.]),
        ("MaxPool x=1x1x3 kernel_shape=1 before=Pad:-1,1:7 data=[1,2,3]", &[2., 3., 7.]),
        (
            "MaxPool x=1x2x2 kernel_shape=1 before=Mul:D after=Add:Cx1+Clip:0,6 data=[1,2,3,4][1,-1][9,-1]",
            &[6., 6., 2., 0.],
        ),
        ("GlobalMaxPool x=1x1x1 after=BatchNormalization:1 data=[7][3][1][1][3]", &[10.]),
    ] {
        assert_eq!(outputs(line), right.iter().copied().map(Some).collect::<Vec<_>>(), "{line}");
    }
    let tie = "MaxUnpool x=1x1x2 kernel_shape=2 strides=2 before=MaxPool:1 data=[5,5,1,2]";
    assert_eq!(outputs(tie), [None, None, Some(0.), Some(2.)]);
    let on_a_pad = |y: f64| answer("Conv x=1x1x2 w=1x1x2 before=Pad:0,1 data=[3][1,inf]", &[y], &[]);
    assert_eq!([f64::NAN, 3., 4.].map(on_a_pad), [Agrees, Ambiguous, Wrong]);
}

#[test]
fn a_constant_that_fits_only_the_oracle_s_reading_may_be_refused() {
    let chain = |opset: u32, constant: &str| {
        refusal(&format!("MaxPool opset={opset} x=1x1x4 kernel_shape=1 strides=2 ceil_mode=1 after=Add:{constant}"))
    };
    assert_eq!([chain(18, "D"), chain(18, "Cx1"), chain(22, "D")], [Ambiguous, RefusesValid, RefusesValid]);
}

#[test]
fn a_reading_excuses_its_alternatives_and_nothing_else() {
    let nan = f64::NAN;
    for (line, fair, unfair) in [
        ("MaxPool opset=21 x=1x1x2 kernel_shape=1 strides=2 ceil_mode=1", &[1., 0.][..], &[7., 0.][..]),
        ("MaxPool x=1x1x3 kernel_shape=2 strides=2 auto_pad=VALID ceil_mode=1", &[2., 3.], &[2., 7.]),
        ("AveragePool x=1x1x3 kernel_shape=1 strides=3 auto_pad=SAME_UPPER", &[2.], &[7.]),
        ("MaxPool x=1x1x1 kernel_shape=2 strides=2", &[1.], &[7.]),
        ("MaxPool x=1x1x3 kernel_shape=3 data=[1,nan,2]", &[2.], &[7.]),
        ("MaxPool x=1x1x2 kernel_shape=2 data=[1e-40,-1]", &[0.], &[-1.]),
        ("Conv x=1x1x2 w=1x1x2 data=[1e-40,0][1e30,1]", &[0.], &[1e-9]),
        ("Conv x=1x1x1 w=1x1x2 pads=1,0 data=[2][inf,3]", &[6.], &[7.]),
        ("ConvTranspose x=1x1x1 w=1x1x2 pads=0,1 data=[2][3,inf]", &[nan], &[7.]),
        ("ConvTranspose x=1x1x1 w=1x1x1 strides=2 auto_pad=SAME_UPPER data=[2][3]", &[6.], &[7.]),
        ("ConvTranspose x=1x1x1 w=1x1x1 output_shape=3 data=[2][3]", &[0., 6., 0.], &[6., 0., 7.]),
        ("ConvTranspose opset=10 x=1x1x1 w=1x1x2 auto_pad=SAME_UPPER data=[2][3,4]", &[8.], &[7.]),
        ("MaxUnpool x=1x1x2 kernel_shape=1 data=[3,4][0,0]", &[3., 0.], &[7., 0.]),
    ] {
        assert_eq!([answer(line, fair, &[]), answer(line, unfair, &[])], [Ambiguous, Wrong], "{line}");
    }
    let wide = "ConvTranspose x=1x1x1 w=1x1x1 dilations=2 output_padding=1 data=[2][3]";
    assert_eq!([refusal(wide), answer(wide, &[6., 0.], &[]), answer(wide, &[6., 7.], &[])], [Ambiguous, Agrees, Wrong]);
    let indexed = "MaxPool x=1x1x3 kernel_shape=2 strides=2 indices data=[1,nan,1]";
    assert_eq!([0, 2].map(|index| answer(indexed, &[1.], &[index])), [Ambiguous, Wrong]);
}

/// The oracle's outputs.
#[track_caller]
pub fn right_values(line: &str) -> Vec<f64> {
    crate::fake::right(&Oracle::new(&case(line)).unwrap(), false).values
}

/// The verdict on the oracle's own outputs, once `change` has had each.
fn changed(subject: &Subject, tolerance: Tolerance, change: impl Fn(f64) -> f64) -> Option<Verdict> {
    let oracle = subject.oracle.as_ref().ok()?;
    let mut answer = crate::fake::right(oracle, subject.case.node.indices);
    answer.values.iter_mut().for_each(|value| *value = change(*value));
    Some(subject.judge(&Outcome::Answered(vec![answer]), tolerance).verdict)
}

#[test]
fn garbage_is_excused_on_no_case_with_a_defined_output() {
    let generator = Generator::new(Op::ALL, Tier::Small).with_neighbours();
    let mut accused = 0;
    for subject in (0..2500).map(|nth| Subject::new(generator.nth(0, nth))) {
        let Ok(oracle) = &subject.oracle else { continue };
        if (0..oracle.outputs()).all(|at| oracle.at(at) == Expected::Undefined) {
            continue;
        }
        for tolerance in [Tolerance::PLAIN, WINOGRAD] {
            let verdict = changed(&subject, tolerance, |_| 12345.0).unwrap();
            assert!([Wrong, Unsupported].contains(&verdict), "{verdict}: {}", subject.case);
            accused += usize::from(verdict == Wrong);
        }
    }
    assert!(accused > 4000, "{accused}");
}

#[test]
fn a_long_sum_is_ambiguous_only_where_its_narrow_type_explains_it() {
    let ones = "Conv float16 x=1x1x4096 w=1x1x4096 data=positive";
    assert_eq!([4096.0, 2048.0, 3000.0].map(|y| answer(ones, &[y], &[])), [Agrees, Ambiguous, Unsupported]);
    let overflowing = "GlobalAveragePool float16 x=1x1x2 data=[60000,60000]";
    assert_eq!([60000.0, f64::INFINITY, 7.0].map(|y| answer(overflowing, &[y], &[])), [Agrees, Ambiguous, Unsupported]);
}

#[test]
fn an_average_may_be_scaled_by_a_rounded_reciprocal() {
    let generator = Generator::new(&[Op::AveragePool, Op::GlobalAveragePool], Tier::Small);
    for subject in (0..1500).map(|nth| Subject::new(generator.nth(0, nth))) {
        let round = |value| subject.case.dtype.round(value);
        assert_ne!(changed(&subject, Tolerance::PLAIN, |y| round(round(y * 3.0) * round(1.0 / 3.0))), Some(Wrong));
    }
    // Each term is scaled before it is added, so the exact sum of 0 is missed.
    let scaled = [1.0, 6.0, -7.0].iter().fold(0.0, |sum, x: &f32| sum + x * (1.0 / 3.0));
    assert_eq!(answer("AveragePool x=1x1x3 kernel_shape=3 data=[1,6,-7]", &[f64::from(scaled) + 1e-7], &[]), Agrees);
}

#[test]
fn winograd_s_bound_is_only_for_what_winograd_could_give() {
    let off = |line: &str, by: f64| changed(&Subject::new(case(line)), WINOGRAD, |y| y + by).unwrap();
    let dense = "Conv x=1x64x6x6 w=2x64x3x3 data=ints:1";
    assert_eq!([0.25, 1.0, 1e4 + 0.25].map(|by| off(dense, by)), [Agrees, Wrong, Wrong]);
    assert_eq!(off("Conv x=1x64x6x6 w=2x64x3x3 strides=2,2 data=ints:1", 0.25), Wrong);
    assert_eq!(off("Conv x=1x64x6x6 w=2x64x1x1 data=ints:1", 0.25), Wrong);
    for half in ["Conv float16 x=1x4x6x6 w=2x4x3x3 data=ints:1", "Conv bfloat16 x=1x8x6x6 w=2x8x3x3 data=ints:1"] {
        assert_eq!([0.0, 8.0].map(|by| off(half, by)), [Agrees, Unsupported]);
    }
}

#[test]
fn a_lowered_precision_is_held_to_that_type_s_bound() {
    let lowered = Tolerance::Derived { transforms: false, precision: Some(DType::BF16) };
    let judge = |line: &str, change: fn(f64) -> f64| changed(&Subject::new(case(line)), lowered, change).unwrap();
    let (sum, round) = ("Conv x=1x1x2 w=1x1x2 data=[99,98][9,7]", |y| DType::BF16.round(y));
    assert_eq!([judge(sum, round), judge(sum, |y| y + 100.0)], [Agrees, Wrong]);
    let too_fine = "MaxPool x=1x1x1 kernel_shape=1 data=[999]";
    assert_eq!([judge(too_fine, |y| y), judge(too_fine, round)], [Agrees, Unsupported]);
}
