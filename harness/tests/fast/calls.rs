//! Backward passes, and the nodes that only PyTorch has.

use crate::common::case;
use crate::fake::{Effect, Fake, Run, bug, misreading, reports, right, told};
use convict::features::{Feature, Features, Profile};
use convict::generate::{Generator, Tier};
use convict::judge::{Subject, Tolerance, Verdict};
use convict_core::backward::Backward;
use convict_core::data::Source;
use convict_core::oracle::{Oracle, Rule};
use convict_core::recipe::Literal;
use convict_core::schema::Reduce;
use convict_core::{Attr, Case, DType, Data, Op, Outcome, random};
use std::collections::BTreeSet;

fn calls() -> impl Iterator<Item = Case> {
    let generator = Generator::new(Op::ALL, Tier::Calls).with_neighbours();
    (0..).map(move |nth| generator.nth(3, nth))
}

fn outputs(line: &str) -> Vec<Vec<f64>> {
    Oracle::new(&case(line)).unwrap().of_each_output().iter().map(|own| right(own, false).values).collect()
}

fn verdict(line: &str, gradient: &[f64]) -> Verdict {
    let subject = Subject::new(case(line));
    let answer = convict_core::Answer { values: gradient.into(), ..right(subject.oracle.as_ref().unwrap(), false) };
    subject.judge(&Outcome::Answered(vec![answer]), Tolerance::PLAIN).verdict
}

/// The sum of each output of the forward pass times its gradient, which is the last of `tensors`.
fn loss(backward: &Case, tensors: &[Vec<f64>]) -> f64 {
    let (dy, operands) = tensors.split_last().unwrap();
    let forward = Case { backward: None, data: Data::Literal(Literal::new(operands.into())), ..backward.clone() };
    right(&Oracle::new(&forward).unwrap(), false).values.iter().zip(dy).map(|(y, dy)| y * dy).sum()
}

/// Integers with which a step of 1 changes no maximum, and leaves each mean whole.
fn exact_tensors(own: &Case) -> Vec<Vec<f64>> {
    let elements = |(source, tensor): (Source, convict_core::tensor::Tensor)| {
        Vec::from_iter((0..tensor.elements()).map(|at| source.at(at).round()))
    };
    let mut tensors = Vec::from_iter(Source::all(own).into_iter().zip(own.tensors()).map(elements));
    if own.op().schema().reduce == Reduce::Max {
        tensors[0] = (0..).zip(&tensors[0]).map(|(at, x)| x * 4096.0 + 2.0 * f64::from(at)).collect();
    }
    tensors
}

#[test]
fn gradients_equal_finite_differences_on_2000_integer_cases() {
    let is_usable = |own: &Case| {
        let is_small = own.plan().is_ok_and(|plan| plan.work() <= 2000 && !plan.is_empty() && plan.inputs() < 2048);
        own.backward.is_some() && is_small && !own.has_undefined()
    };
    let (mut exact, mut ops) = (0, BTreeSet::new());
    for (own, seed) in calls().filter(is_usable).zip(1..).take(2600) {
        let backward = Some(Backward::of(own.possible_gradients()));
        let own = Case { backward, dtype: DType::F64, data: Data::Recipe(convict_core::Recipe::Ints, seed), ..own };
        let (tensors, reduce) = (exact_tensors(&own), own.op().schema().reduce);
        let own = Case { data: Data::Literal(Literal::new(tensors.clone())), ..own };
        // A mean's quotients are rounded, and a norm is no straight line.
        let (step, tolerance) = match reduce {
            Reduce::Norm => (2f64.powi(-12), 1e-4),
            Reduce::Mean => (1.0, 1e-8),
            _ => (1.0, 0.0),
        };
        for (slot, oracle) in Oracle::new(&own).unwrap().of_each_output().iter().enumerate() {
            for at in (0..6).map(|nth| (random::mix(seed.into(), nth) % oracle.outputs() as u64) as usize) {
                let moved = |by: f64| {
                    let mut tensors = tensors.clone();
                    tensors[slot][at] += by;
                    loss(&own, &tensors)
                };
                let slope = (moved(step) - moved(-step)) / (2.0 * step);
                match oracle.at(at as i64).value() {
                    Some(value) => assert!((value - slope).abs() <= tolerance, "{own}: {value} for {slope} at {at}"),
                    None => assert!(reduce == Reduce::Scatter, "{own}"),
                }
            }
        }
        exact += usize::from(reduce != Reduce::Norm);
        ops.insert(own.op());
    }
    assert!(exact >= 2000, "{exact}");
    assert_eq!(ops, Op::ALL.iter().copied().filter(|op| !op.schema().integer).collect());
}

#[test]
fn what_only_pytorch_has_gives_the_values_worked_by_hand() {
    for (line, expected) in [
        ("AdaptiveAveragePool x=1x1x5 output_size=3", &[1.5, 3.0, 4.5][..]),
        ("AdaptiveMaxPool x=1x1x2 output_size=3", &[1.0, 2.0, 2.0]),
        ("AveragePool x=1x1x1x3 kernel_shape=1,2 divisor_override=4", &[0.75, 1.25]),
        ("Conv x=1x1x3 w=1x1x1 pads=2,2 padding_mode=reflect", &[3.0, 2.0, 1.0, 2.0, 3.0, 2.0, 1.0]),
        ("Conv x=1x1x3 w=1x1x1 pads=2,2 padding_mode=replicate", &[1.0, 1.0, 1.0, 2.0, 3.0, 3.0, 3.0]),
        ("Conv x=1x1x3 w=1x1x1 pads=2,2 padding_mode=circular", &[2.0, 3.0, 1.0, 2.0, 3.0, 1.0, 2.0]),
    ] {
        assert_eq!(outputs(line), [expected], "{line}");
    }
    let all = outputs("Conv x=1x1x3 w=1x1x2 b=1 backward=b,x,w data=[1,2,3][4,5][0][6,7]");
    assert_eq!(all, [&[24.0, 58.0, 35.0][..], &[20.0, 33.0], &[13.0]]);
}

#[test]
fn equal_maxima_may_take_the_gradient_one_at_a_time_or_evenly_and_in_no_other_way() {
    let line = "MaxPool x=1x1x4 kernel_shape=2 backward=x data=[7,7,7,1][2,4,8]";
    for fair in [
        [2.0, 4.0, 8.0, 0.0],
        [0.0, 2.0, 12.0, 0.0],
        [0.0, 6.0, 8.0, 0.0],
        [2.0, 0.0, 12.0, 0.0],
        [1.0, 3.0, 10.0, 0.0],
    ] {
        assert_eq!(verdict(line, &fair), Verdict::Agrees, "{fair:?}");
    }
    // To all, to none, to an element that is no maximum, and with the right sum in shares that no choice gives.
    for wrong in [[2.0, 6.0, 12.0, 0.0], [0.0, 0.0, 8.0, 0.0], [2.0, 4.0, 0.0, 8.0], [2.0, 3.0, 9.0, 0.0]] {
        assert_eq!(verdict(line, &wrong), Verdict::Wrong, "{wrong:?}");
    }
}

#[test]
fn any_choice_among_equal_maxima_is_never_wrong() {
    let is_a_maximum =
        |own: &Case| own.backward.is_some() && own.op().schema().reduce == Reduce::Max && own.plan().is_ok();
    let mut agreeing = 0;
    for (own, seed) in calls().filter(is_a_maximum).zip(0..).take(500) {
        let own = Case { dtype: DType::F32, data: Data::Recipe(convict_core::Recipe::Ties, seed), ..own };
        let (oracle, dy) = (Oracle::new(&own).unwrap(), Source::of(&own, 1));
        let mut dx = vec![0.0; oracle.outputs() as usize];
        for at in 0..oracle.node.plan.outputs() {
            let maxima = oracle.node.indices_of(at);
            let choice = maxima.get(random::mix(seed.into(), at as u64) as usize % maxima.len().max(1));
            choice.into_iter().for_each(|&index| dx[index as usize] += dy.at(at));
        }
        let found = verdict(&own.to_string(), &dx);
        assert_ne!(found, Verdict::Wrong, "{own}");
        agreeing += usize::from(found == Verdict::Agrees);
    }
    assert!(agreeing > 400, "{agreeing}");
}

#[test]
fn calls_read_back_and_reach_each_of_their_features() {
    let all = Vec::from_iter(calls().take(8000));
    all.iter().for_each(|own| assert_eq!(&case(&own.to_string()), own));
    let reached = all.iter().fold(Features::default(), |all, own| all | Profile::of(own).all);
    let missing =
        Feature::ALL.iter().filter(|own| (Feature::Backward..Feature::Graph).contains(own) && !reached.has(**own));
    assert_eq!(Vec::from_iter(missing), [&Feature::Backward; 0]);
    assert!(reached.has(Feature::Layer) && all.iter().any(|own| own.plan() == Err(Rule::GradientShape)));
}

#[test]
fn a_call_that_makes_no_sense_is_refused_with_its_cause() {
    for (line, cause) in [
        ("MaxPool x=1x1x2 kernel_shape=1 backward=w", "operands: x"),
        ("MaxPool x=1x1x2 kernel_shape=1 backward=y", "is not one of x, w, b"),
        ("MaxPool uint8 x=1x1x2 kernel_shape=1 backward=x", "a float type"),
        ("MaxPool x=1x1x2 kernel_shape=1 dy=1x1x2", "dy needs backward"),
        ("MaxPool x=1x1x2 kernel_shape=1 backward=x dy=1x2", "as many axes"),
        ("MaxPool x=1x1x2 kernel_shape=1 backward=x dy=1x1x-9223372036854775807", "outside 0 to 2^20"),
        ("MaxPool x=1x1x2 kernel_shape=1 backward=x after=Relu", "no neighbours"),
        ("MaxPool x=1x1x2000000 kernel_shape=1 backward=x", "2^20 elements"),
        ("AdaptiveMaxPool x=1x1x2", "needs an output_size"),
        ("AdaptiveMaxPool x=1x1x2 output_size=9223372036854775807", "2^20"),
        ("AveragePool x=1x1x2 kernel_shape=1 divisor_override=0", "outside 1 to"),
        ("Conv x=1x1x2 w=1x1x1 padding_mode=wrap", "reflect, replicate, circular"),
        ("QLinearConv uint8 x=1x1x2 w=1x1x1 engine_x86 engine_qnnpack", "one engine"),
    ] {
        let error = format!("{:#}", line.parse::<Case>().unwrap_err());
        assert!(error.contains(cause), "{line}: {error}");
    }
    assert_eq!(case("Conv x=1x1x2 w=1x1x1 pads=2,2 padding_mode=reflect").plan(), Err(Rule::PaddingModeSize));
}

#[test]
fn a_wrong_gradient_is_shrunk_to_that_gradient_and_worked_by_hand() {
    let fake = Fake::unheld([bug("the weights' gradient; stride > 1", Effect::Off(1.0))]);
    let store = Run::of(&fake).feed(&["Conv x=2x3x9x8 w=4x3x3x2 b=4 strides=2,3 backward=x,w,b dy_gaps data=ints:4"]);
    assert_eq!(told(&store), ["new wrong: stride > 1; the weights' gradient"]);
    assert_eq!(store.findings[0].case, case("Conv x=1x1x1 w=1x1x1 strides=2 backward=w"));
    let html = &reports(&store)[3];
    assert!(
        html.contains("gives wrong gradients") && html.contains("dw[0,0,0] gets: dy[0,0,0] = 1, times 1"),
        "{html}"
    );
}

#[test]
fn a_misreading_explains_a_gradient_too() {
    let fake =
        Fake::unheld([misreading("divisor_override", |own| drop(own.node.attrs.remove(&Attr::DivisorOverride)))]);
    let store = Run::of(&fake).feed(&["AveragePool x=1x2x6x6 kernel_shape=3,2 divisor_override=7 backward=x"]);
    assert_eq!(store.findings[0].misreadings, ["divisor_override is ignored"]);
}

#[test]
fn only_a_backend_that_takes_calls_gets_them_in_a_mix() {
    let plain = Generator::new(Op::ALL, Tier::Mixed).with_neighbours();
    let taking = Generator { takes: Some(|own| !own.has_neighbours()), ..plain.clone() };
    let count = |generator: &Generator, holds: fn(&Case) -> bool| {
        (0..1000).filter(|&nth| holds(&generator.nth(1, nth))).count()
    };
    assert_eq!(count(&plain, |own| Tier::of(own) == Tier::Calls), 0);
    assert_eq!(count(&taking, Case::has_neighbours), 0);
    assert!((300..700).contains(&count(&taking, |own| Tier::of(own) == Tier::Calls)));
}
