//! Nodes of a real layer's size, and cases that are run as programs run them.

use crate::common::case;
use crate::fake::{Effect, Fake, Run, right, told, when};
use convict::generate::{Generator, Tier};
use convict::judge::{OVERWRITTEN, Subject, Tolerance, Verdict};
use convict_core::data::Source;
use convict_core::oracle::Oracle;
use convict_core::{Answer, Case, Hint, Op, Outcome};

fn layers(count: u64) -> impl Iterator<Item = Case> {
    (0..count).map(|nth| Generator::new(Op::ALL, Tier::Layers).nth(1, nth))
}

#[test]
fn layers_reach_from_stems_to_512_channels_and_are_never_probed() {
    let all: Vec<Case> = layers(3000).collect();
    assert!(all.iter().all(|layer| Tier::of(layer) == Tier::Layers && layer.check_limits().is_ok()));
    let wanted: [fn(&Case) -> bool; 6] = [
        |layer| layer.x[1] == 3 && layer.x[2] >= 224,
        |layer| {
            layer.x[1] == 512
                && layer.filters() == 512
                && layer.node.kernel() == Some(&[3, 3])
                && layer.node.group() == 1
        },
        |layer| layer.x[0] >= 8 && layer.op() == Op::Conv,
        |layer| layer.node.group() == layer.x[1],
        |layer| layer.hints.contains(&Hint::Threads),
        |layer| layer.hints.contains(&Hint::Rerun),
    ];
    assert_eq!(wanted.map(|is_it| all.iter().any(is_it)), [true; 6]);
}

#[test]
fn the_quick_check_confirms_the_plain_loop_and_misses_no_single_output() {
    let is_cheap = |layer: &Case| layer.plan().unwrap().work() < 1 << 21;
    let mut confirmed = 0;
    for (layer, nth) in layers(150).filter(is_cheap).zip(0..) {
        let oracle = Oracle::new(&layer).unwrap();
        let mut values = right(&oracle, false).values;
        confirmed += usize::from(oracle.confirms(&values));
        let at = convict_core::random::mix(1, nth) as usize % values.len();
        values[at] += 1.0;
        assert!(!oracle.confirms(&values), "{layer}");
    }
    assert!(confirmed >= 50, "{confirmed}");
}

#[test]
fn two_filters_that_change_places_are_not_confirmed() {
    let oracle = Oracle::new(&case("Conv x=1x16x14x14 w=16x16x3x3 data=ints:1")).unwrap();
    let mut values = right(&oracle, false).values;
    assert!(oracle.confirms(&values));
    values[..2 * 144].rotate_left(144);
    assert!(!oracle.confirms(&values));
}

#[test]
fn a_bug_of_big_outputs_shrinks_to_their_threshold() {
    let is_big = |own: &Subject| own.oracle.as_ref().is_ok_and(|oracle| oracle.shape[0] >= 8 && oracle.shape[1] >= 20);
    let store = Run::of(&Fake::new([when(is_big, Effect::Fill(0.0))]))
        .feed(&["Conv x=9x64x14x14 w=48x64x3x3 data=ints:1 threads"]);
    assert_eq!(store.findings[0].case, case("Conv x=8x1x1 w=20x1x1"));
    assert_eq!(told(&store), ["new wrong: filters >= 16; batch >= 8"]);
}

#[test]
fn an_earlier_run_has_other_data_and_every_other_extent_that_its_model_allows() {
    let earlier =
        |words: &str| case(&format!("MaxPool x=1x2x6 kernel_shape=2 strides=2 rerun {words}")).earlier_run().unwrap();
    let shapes = ["", "dynamic=batch", "dynamic=all", "dynamic=all after=Add:D"].map(|words| earlier(words).x);
    assert_eq!(shapes, [[1, 2, 6], [2, 2, 6], [2, 2, 8], [2, 2, 6]]);
    assert!((0..12).any(|at| Source::of(&earlier(""), 0).at(at) != (at + 1) as f64));
    let network = case("Graph x=Input(1x1x4:random(1,9),dynamic=all) t=GlobalMaxPool(x) y=Concat(x,t,axis=2) rerun");
    assert_eq!(network.earlier_run().unwrap().x, [2, 1, 12]);
    assert_eq!(case("MaxPool x=1x1x2 kernel_shape=2").earlier_run(), None);
}

#[test]
fn an_overwritten_input_is_wrong_although_the_outputs_are_right() {
    let subject = Subject::new(case("MaxPool x=1x1x2 kernel_shape=2"));
    let answer = Answer { overwrote_input: true, ..right(subject.oracle.as_ref().unwrap(), false) };
    let judgement = subject.judge(&Outcome::Answered(vec![answer]), Tolerance::PLAIN);
    assert_eq!((judgement.verdict, &*judgement.message), (Verdict::Wrong, OVERWRITTEN));
}
