//! How a timed run chooses its cases, and what a gate runs first.

use crate::fake::{Effect::*, Fake, Run, bug, has, told, when};
use convict::campaign::Guide;
use convict::generate::{BLOCK, Generator, Strategy, Tier};
use convict::judge::{Subject, Verdict};
use convict::run::{Odds, Repro, RunSettings};
use convict::store::Known;
use convict_core::{Case, Op, Outcome};
use std::collections::HashSet;

fn convs() -> Generator {
    Generator::new(&[Op::Conv], Tier::Small)
}

fn subjects(generator: &Generator, count: u64) -> Vec<Subject> {
    (0..count).map(|nth| Subject::new(generator.nth(1, nth))).filter(|own| own.oracle.is_ok()).collect()
}

#[test]
fn odds_blame_three_features_together_and_no_two_of_them() {
    let (words, all, mut odds) = ("bias; stride > 1; dilated axis", subjects(&convs(), 3000), Odds::default());
    let (earlier, later) = all.split_at(2000);
    earlier.iter().for_each(|own| odds.learn(own, has(own, words)));
    let blamed = |is_guilty: bool| {
        let own = Vec::from_iter(later.iter().filter(|own| has(own, words) == is_guilty));
        100 * own.iter().filter(|own| odds.exceed(own, 60, 2)).count() / own.len()
    };
    assert!(blamed(true) > 90 && blamed(false) < 3, "{}% and {}%", blamed(true), blamed(false));
}

#[test]
fn a_guided_run_makes_a_crash_rarer_than_a_wrong_answer() {
    let count = |effect, verdict| {
        let (backend, mut guide) = (Fake::new([bug("bias; stride > 1", effect)]).backend(), Guide::default());
        let mut batch = |first: u64| {
            let repros: Vec<Repro> = (first..first + 1500).filter_map(|nth| guide.choose(&convs(), 1, nth)).collect();
            let results = backend.executor().run(&repros, RunSettings::PACKED).unwrap();
            guide.learn(&results);
            results.iter().filter(|own| own.judgement.verdict == verdict).count()
        };
        [batch(0), batch(1500)][1]
    };
    let (crashes, wrong) = (count(Crash("lib+0x1"), Verdict::Crashes), count(Off(1.0), Verdict::Wrong));
    assert!(crashes > 0 && 2 * crashes < wrong, "{crashes} and {wrong}");
}

fn count_triples<'a>(subjects: impl Iterator<Item = &'a Subject>) -> usize {
    let mut triples = HashSet::new();
    for features in subjects.map(|own| Vec::from_iter(own.profile.all.essential().iter().filter(|one| !one.is_opset())))
    {
        for (first, &a) in features.iter().enumerate() {
            for (second, &b) in features[..first].iter().enumerate() {
                triples.extend(features[..second].iter().map(|&c| [a, b, c]));
            }
        }
    }
    triples.len()
}

#[test]
fn a_flat_stream_has_more_triples_of_features_and_a_guided_one_more_still() {
    let (generator, guide) = (convs().with_neighbours(), Guide::default());
    let guided = Vec::from_iter((0..3000).filter_map(|nth| guide.choose(&generator, 1, nth)));
    let guided = count_triples(guided.iter().map(|own| &*own.subject).filter(|own| own.oracle.is_ok()).take(1500));
    let [aimed, flat] = [false, true]
        .map(|is_flat| count_triples(subjects(&Generator { is_flat, ..generator.clone() }, 3000)[..1500].iter()));
    assert!(aimed < flat && flat < guided, "{aimed}, {flat} and {guided}");
}

#[test]
fn an_operator_for_which_the_runtime_names_many_kernels_gets_more_cases() {
    let generator = Generator::new(&[Op::MaxPool, Op::AveragePool], Tier::Small);
    let max_pools = |kernels: usize| {
        let mut guide = Guide::default();
        let repros: Vec<Repro> = vec!["MaxPool x=1x1x2 kernel_shape=2".parse::<Case>().unwrap().into(); 8];
        let mut results = Fake::new([]).backend().executor().run(&repros, RunSettings::PACKED).unwrap();
        for (nth, observed) in results.iter_mut().enumerate().take(kernels) {
            let Outcome::Answered(answers) = &mut observed.outcome else { panic!("the fake answers") };
            answers[0].kernel = Some(format!("kernel {nth}"));
        }
        guide.learn(&results);
        (0..1000)
            .filter_map(|nth| guide.choose(&generator, 1, nth))
            .filter(|own| own.case().op() == Op::MaxPool)
            .count()
    };
    assert!(max_pools(8) > max_pools(0) + 100);
}

#[test]
fn the_candidates_for_one_place_differ_and_fit_the_same_model() {
    for index in (0..20).map(|block| block * BLOCK) {
        let all = [0, 1, 2].map(|nth| convs().alternative(1, index, nth));
        assert!(all[0] == convs().nth(1, index) && all[0] != all[1] && all[1] != all[2]);
        assert!(all.iter().all(|own| own.plan().is_err() || own.isa == all[0].isa));
    }
}

#[test]
fn a_guided_run_takes_every_cheap_large_case_and_some_of_the_heavy_ones() {
    let counts = |strategy| {
        let fake = Fake::new([]);
        Run { tier: Tier::Large, strategy, ..Run::of(&fake) }.fuzz(400, 0);
        let requests = fake.requests.lock().unwrap();
        let heavy = requests.iter().filter(|own| own.cases[0].plan().unwrap().work() > 1 << 28).count();
        (requests.len() - heavy, heavy)
    };
    let ((all_cheap, all_heavy), (cheap, heavy)) = (counts(Strategy::Aimed), counts(Strategy::Guided));
    assert!(cheap == all_cheap && heavy > 0 && 4 * heavy < all_heavy, "{heavy} of {all_heavy}");
}

/// A small case of the catalogue that accuses ONNX Runtime, and has only a core operator.
fn catalogued() -> Case {
    let entries = Known::catalogue().unwrap().entries_for(&Fake::new([]).backend().target);
    let mut cases = entries.iter().filter_map(|entry| Some(entry.repro()?.case().clone()));
    let is_plain = |own: &Case| Tier::of(own) == Tier::Small && own.plan().is_ok() && !own.has_neighbours();
    cases.find(|own| Op::CORE.contains(&own.op()) && is_plain(own)).unwrap()
}

#[test]
fn a_gate_meets_a_bug_that_came_back_on_a_catalogued_case_and_a_blind_run_does_not() {
    let build = || {
        let only = catalogued();
        Fake::new([when(move |own| own.case == only, Crash("lib+0x1"))])
    };
    let gated = Run { baseline: Some(Fake::new([])), ..Run::of(&build()) }.fuzz(300, 0);
    assert_eq!(Vec::from_iter(gated.findings.iter().map(|own| own.case.clone())), [catalogued()]);
    assert_eq!(told(&Run::of(&build()).fuzz(300, 0)), [""; 0]);
}

#[test]
fn a_gate_s_opening_keeps_to_the_operators_that_were_asked_for() {
    let build = Fake::new([]);
    Run { baseline: Some(Fake::new([])), ops: vec![Op::LpPool], ..Run::of(&build) }.fuzz(300, 0);
    let requests = build.requests.lock().unwrap();
    assert!(requests.iter().flat_map(|request| &request.cases).all(|own| own.op() == Op::LpPool));
}
