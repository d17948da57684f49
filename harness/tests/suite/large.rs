use crate::support::{Sandbox, backend, case, checkout, judge, limits};
use convict::judge::{Kind, Verdict};
use convict::run::{Backend, Repro, RunSettings};
use convict::shrink::Boundary;
use convict::signature::Failure;
use convict::triage::minimise;
use convict_backends::Limits;
use convict_core::Outcome;

#[test]
fn shrinking_finds_where_openvino_s_indices_wrap() {
    let line = "MaxPool uint8 x=1x1x46400x46400 kernel_shape=2,2 strides=46398,46398 indices dynamic=batch data=sparse";
    let openvino = backend("openvino");
    let judgement = judge(&openvino, line);
    assert_eq!((judgement.verdict, judgement.kind), (Verdict::Wrong, Some(Kind::Index)));
    assert_eq!(judge(&backend("ort"), line).verdict, Verdict::Agrees);

    let executor = &mut openvino.executor();
    let observed = executor.run_one(&case(&line.replace("uint8", "float32")).into(), RunSettings::ALONE).unwrap();
    let failure = Failure::of(&observed, &openvino.target).unwrap();
    let minimal = minimise(executor, &failure, None, &|_| true).unwrap();
    let boundary = Boundary::between(&minimal.control.unwrap(), minimal.failure.repro().case()).unwrap();
    assert_eq!(boundary.to_string(), "right at 2,147,395,600, wrong at 2,147,488,281 elements of input");
}

#[test]
fn a_case_over_the_memory_cap_is_unsupported_and_is_not_started() {
    let line = "MaxPool x=1x1x30000x30000 kernel_shape=1,1 data=sparse";
    let ran = Sandbox::new().convict_with("run --json -b ort --memory 1G", &[line]).expect(2);
    assert_eq!(ran.json()[0]["verdict"], "unsupported");
    assert!(ran.out.contains("needs 3.60 GB"), "{}", ran.out);
}

/// On a GPU the second opinion is `cuda`. A faulty one shows that its differences really become probes.
#[test]
fn outputs_that_differ_from_the_second_opinion_are_sent_to_the_oracle() {
    let repro = Repro::from(case("Conv x=1x1x160001 w=7x1x2 data=positive"));
    let probed = |opinion: &str| {
        let limits = Limits { second_opinion: Some(opinion.into()), ..limits() };
        let observed = Backend::start(&"ort".parse().unwrap(), &limits)
            .unwrap()
            .executor()
            .run_one(&repro, RunSettings::ALONE)
            .unwrap();
        assert_eq!(observed.judgement.verdict, Verdict::Agrees);
        let Outcome::Answered(answers) = observed.outcome else { unreachable!() };
        answers[0].positions.clone().unwrap()
    };
    let (sound, faulty) = (probed("cuda-host"), probed("cuda-host:fault=filter-tile-tail"));
    let added: Vec<_> = faulty.iter().filter(|position| !sound.contains(position)).collect();
    assert!(added.len() > 10 && added.iter().all(|&&position| position >= 6 * 160_000), "{added:?}");
}

mod full {
    use super::*;

    #[test]
    fn the_founding_conv_is_judged_on_every_runtime_and_trips_the_founding_faults() {
        let (sandbox, path) = (Sandbox::new(), checkout("corpus/founding-conv.cases"));
        let run =
            |flags: &str| sandbox.convict_with(&format!("run --json --memory 8G {flags}"), &[path.to_str().unwrap()]);
        let lines = run("-b ort -b openvino -b torch -b cuda-host").expect(0).json();
        assert_eq!(lines.iter().filter(|line| line["verdict"] == "agrees").count(), 4, "{lines:?}");
        let lines = run("-b cuda-host:fault=int32-count -b cuda-host:fault=int32-offset").expect(1).json();
        assert!(lines.iter().all(|line| line["verdict"] == "wrong"));
    }
}
