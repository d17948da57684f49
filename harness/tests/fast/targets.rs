//! Providers and architectures: how they are named, whose a finding is, and where their cases are spent.

use crate::common::Sandbox;
use crate::fake::{Effect::*, Fake, Run, bug, has, told, when};
use convict::campaign::Guide;
use convict::generate::{Generator, Tier};
use convict::judge::{Subject, Verdict};
use convict::run::{Repro, RunSettings};
use convict_backends::Spec;
use convict_core::{Case, DType, Op};

#[test]
fn a_finding_belongs_to_the_provider_and_the_architecture_and_to_no_other_option() {
    for (typed, accused) in [
        ("ort:EP=WebGpuExecutionProvider:opt=basic:ep.preferredLayout=NCHW:driver=lavapipe", "ort:ep=webgpu"),
        ("ort:ep=cuda:threads=4", "ort:device=cuda"),
        ("ort:ep=cpu:config.session.x64quantprecision=1", "ort"),
        ("ort:ep=/opt/a:b/libep.so", "ort:ep=/opt/a:b/libep.so"),
        ("ort@1.22.1:arch=aarch64:cpu=cortex-a53", "ort:arch=aarch64"),
        ("openvino:device=gpu.1:precision=f16:property.CACHE_DIR=c", "openvino:device=GPU.1"),
    ] {
        let spec: Spec = typed.parse().unwrap();
        assert_eq!((spec.accused(), spec.to_string().parse::<Spec>().unwrap()), (accused.into(), spec));
    }
}

#[test]
fn options_that_do_not_fit_are_named() {
    for (flags, cause) in [
        ("-b ort:provider=webgpu", "ep.KEY"),
        ("-b ort:ep.x=1", "needs the option ep"),
        ("-b ort:cpu=max", "needs the option arch"),
        ("-b ort:arch=aarch64:ep=webgpu", "the CPU alone"),
        ("-b ort:ep=xnnpack:config.session.disable_cpu_ep_fallback=0", "never answers for another provider"),
        ("-b openvino:property.INFERENCE_PRECISION_HINT=f16", "the option precision"),
        ("--ranks 4", "from 1 to 3"),
        ("--ops AveragePool --dtypes bfloat16 --opsets 19", "no small case of AveragePool fits"),
    ] {
        Sandbox::new().convict(&format!("fuzz {flags}")).expect_error(cause);
    }
}

#[test]
fn narrowed_cases_keep_to_every_flag_and_still_vary() {
    let flags = "generate --cases 1000 --dtypes float16,float64 --opsets 13,17..18 --ranks 1,3 --valid-only";
    let cases: Vec<Case> = Sandbox::new().convict(flags).expect(0).out.lines().map(|l| l.parse().unwrap()).collect();
    assert!(cases.iter().all(|case| case.plan().is_ok()));
    let seen: std::collections::BTreeSet<_> = cases.iter().map(|case| (case.dtype, case.opset, case.x.len())).collect();
    let wanted =
        [DType::F64, DType::F16].map(|dtype| [13, 17, 18].map(|opset| [3, 5].map(|axes| (dtype, opset, axes))));
    assert_eq!(Vec::from_iter(seen), wanted.as_flattened().as_flattened());
}

/// As WebGPU: no MaxPool at opset 22, no LpPool, no Indices, and two types.
fn is_lacking(subject: &Subject) -> bool {
    let case = &subject.case;
    let has_type = [DType::F32, DType::F16].contains(&case.dtype);
    !has_type || case.op() == Op::LpPool || case.node.indices || case.op() == Op::MaxPool && case.opset >= 22
}

#[test]
fn a_timed_run_learns_what_a_backend_lacks_and_keeps_what_it_has() {
    let (backend, generator) = (Fake::new([when(is_lacking, Decline)]).backend(), Generator::new(Op::ALL, Tier::Small));
    let (mut guide, mut batches) = (Guide::default(), Vec::new());
    for first in (0..16_000).step_by(2000) {
        let repros: Vec<Repro> = (first..first + 2000).filter_map(|nth| guide.choose(&generator, 1, nth)).collect();
        batches.push(backend.executor().run(&repros, RunSettings::PACKED).unwrap());
        guide.learn(&batches[batches.len() - 1]);
    }
    let judged = |nth: usize| batches[nth].iter().filter(|one| one.judgement.verdict != Verdict::Unsupported);
    let percent = |nth: usize| judged(nth).count() * 100 / batches[nth].len();
    assert!(percent(0) < 70 && percent(7) >= 85, "{} and {}", percent(0), percent(7));
    assert!(judged(7).filter(|one| one.repro.case().op() == Op::MaxPool).count() > 100);
}

#[test]
fn a_shrink_stays_on_an_opset_that_the_backend_has_and_does_not_blame_it() {
    let fake = Fake::new([when(is_lacking, Decline), bug("dilated axis", Off(1.0))]);
    let store = Run::of(&fake).feed(&["MaxPool opset=12 x=2x3x9x4 kernel_shape=2,2 dilations=2,1 data=ints:1"]);
    assert_eq!(told(&store), ["new wrong: dilated axis"]);
    assert_eq!((store.findings[0].case.opset, &store.findings[0].case.x[..]), (12, &[1, 1, 1][..]));
}

#[test]
fn a_finding_says_whether_the_cpu_has_it_and_those_that_it_lacks_come_first() {
    let shared = bug("dilated axis", Off(1.0));
    let own = when(|subject| has(subject, "batch > 1"), Crash("lib+0x1"));
    let provider = Fake::new([shared.clone(), own]).named("ort:ep=webgpu", "2.0").beside(Fake::new([shared]));
    let store =
        Run::of(&provider).feed(&["MaxPool x=1x1x5 kernel_shape=2 dilations=2", "MaxPool x=2x1x1 kernel_shape=1"]);
    let told: Vec<_> = store.findings.iter().map(|finding| (finding.verdict, finding.also_on_cpu)).collect();
    assert_eq!(told, [(Verdict::Crashes, Some(false)), (Verdict::Wrong, Some(true))]);
}

#[test]
fn a_backend_that_says_what_it_takes_gets_that_however_rare_it_is() {
    let takes = |subject: &convict::judge::Subject| {
        let case = &subject.case;
        has(subject, "depthwise; float32") && case.node.kernel() == Some(&[3, 3])
    };
    let store = Run::of(&Fake::new([when(move |subject| !takes(subject), crate::fake::Effect::Decline)]).selective())
        .fuzz(300, 0);
    assert!(store.backends[0].cases() == 300 && store.backends[0].judged() > 280);
}
