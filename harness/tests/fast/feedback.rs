//! Cases that libFuzzer feeds, and cases that follow the comparisons in instrumented code.

use crate::common::case;
use crate::fake::Effect::Off;
use crate::fake::{Fake, Run, accepted, bug, told};
use convict::campaign::Guide;
use convict::generate::{Generator, Tier, substitutions};
use convict::run::{Repro, RunSettings};
use convict_core::answer::{Comparison, Coverage};
use convict_core::{Case, Op};

const PLAIN: &str = "MaxPool x=1x1x9 kernel_shape=2";
const DILATED: &str = "MaxPool x=1x1x9 kernel_shape=2 dilations=2";

#[test]
fn a_fast_backend_answers_each_case_at_once_and_a_slow_one_gets_them_all_in_packs() {
    let (fast, slow) = (Fake::new([]), Fake::new([bug("dilated axis", Off(1.0))]).named("openvino", "1").slow());
    let store = Run { fakes: vec![fast.clone(), slow.clone()], ..Run::of(&fast) }.fed(|feeder| {
        for line in [PLAIN; 1000].into_iter().chain([DILATED]) {
            let mut lanes = vec![];
            feeder.feed(&case(line).into(), |lane, _| lanes.push(lane))?;
            assert_eq!(lanes, [0]);
        }
        Ok(())
    });
    assert!(store.backends.iter().all(|tally| tally.cases() == 1001));
    assert_eq!(told(&store), ["new wrong: dilated axis"]);
    assert!(slow.runs_alone() < 200, "{}", slow.runs_alone());
}

#[test]
fn a_fed_run_replays_the_known_list_only_at_its_end() {
    let list = accepted("", &Run::of(&Fake::new([bug("dilated axis", Off(1.0))])).feed(&[DILATED]));
    let mended = Fake::new([]).named("ort", "2.1");
    let store = Run::of(&mended).known(&list).fed(|feeder| feeder.feed(&case(PLAIN).into(), |_, _| {}));
    assert_eq!(mended.requests.lock().unwrap()[0].cases, [case(PLAIN)]);
    assert_eq!(told(&store), ["fixed wrong: dilated axis"]);
}

#[test]
fn a_substitution_changes_the_number_that_was_compared() {
    let shapes = |line, from, to| Vec::from_iter(substitutions(&case(line), from, to).into_iter().map(|new| new.x));
    assert_eq!(shapes("MaxPool x=2x5x9 kernel_shape=3", 5, 12), [[2, 12, 9]]);
    assert_eq!(shapes("MaxPool x=1x1x9 kernel_shape=3 strides=2", 4, 7), [[1, 1, 15]]);
    // 21 modulo 16.
    assert!(shapes("MaxPool x=1x1x21 kernel_shape=3", 5, 13).contains(&vec![1, 1, 29]));
    assert!(shapes(PLAIN, 9, i64::MAX).is_empty() && shapes(PLAIN, 9, 0).is_empty());
}

/// What `if (width == 123 && channels == 77)` reports.
fn coverage(case: &Case) -> Coverage {
    let compare = |place, value: i64, constant| Comparison {
        place,
        value,
        constant,
        outcomes: Comparison::outcome(value.cmp(&constant)),
    };
    let width = case.x[case.x.len() - 1];
    let second = (width == 123).then(|| compare(2, case.x[1], 77));
    Coverage { blocks: vec![(0, 0)], comparisons: [compare(1, width, 123)].into_iter().chain(second).collect() }
}

#[test]
fn a_guided_run_follows_comparisons_to_a_cell_that_the_generator_never_makes() {
    let (backend, generator) = (Fake::new([]).backend(), Generator::new(&[Op::MaxPool], Tier::Small));
    let reaches = |is_instrumented: bool| {
        let mut guide = Guide::default();
        (0..4).any(|batch| {
            let repros: Vec<Repro> = (0..64).filter_map(|nth| guide.choose(&generator, 1, batch * 64 + nth)).collect();
            let mut results = backend.executor().run(&repros, RunSettings::PACKED).unwrap();
            for observed in results.iter_mut().filter(|own| is_instrumented && own.answer().is_some()) {
                observed.coverage = Some(coverage(observed.repro.case()).into());
            }
            guide.learn(&results);
            repros.iter().any(|repro| repro.case().x.last() == Some(&123) && repro.case().x[1] == 77)
        })
    };
    assert!(reaches(true) && !reaches(false));
}
