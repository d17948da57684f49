//! convict's own CUDA kernels, and the faults that can be planted in them.

use crate::support::{Sandbox, backend, text};
use convict::generate::{Generator, Tier};
use convict::judge::{Class, Verdict};
use convict::run::{Observed, Repro, RunSettings};
use convict_backends::{compile_for_gpu, faults};
use convict_core::Op;
use convict_core::oracle::Reading;

#[test]
fn the_kernels_match_the_oracle_on_100_000_cases() {
    let (host, generator) = (backend("cuda-host"), Generator::new(&Op::CORE, Tier::Small));
    let mut agreed = 0;
    for first in (0..100_000).step_by(1000) {
        let repros: Vec<Repro> = (first..first + 1000).map(|nth| generator.nth(2, nth).into()).collect();
        for Observed { repro, judgement, .. } in host.executor().run(&repros, RunSettings::PACKED).unwrap() {
            // With an undefined element, any answer is ambiguous. The defined ones have been compared all the same.
            let undefined = Some(Class::Unclear { reading: Reading::EmptyWindow, refused: false });
            let unjudgeable = ["no output can be judged", "the kernels take attributes of up to"]
                .iter()
                .any(|why| judgement.message.starts_with(why));
            assert!(
                judgement.verdict == Verdict::Agrees || judgement.class == undefined || unjudgeable,
                "{}: {judgement:?}",
                repro.case()
            );
            agreed += usize::from(judgement.verdict == Verdict::Agrees);
        }
    }
    assert!(agreed > 90_000, "{agreed}");
}

#[test]
fn nvrtc_compiles_the_kernels_for_sm_90_with_and_without_faults() {
    let cubins = |spec: &str| compile_for_gpu(&spec.parse().unwrap(), 90).unwrap();
    let cubin = |spec: &str| std::fs::read(&cubins(spec)[2]).unwrap();
    let plain = cubin("cuda");
    assert!(plain.starts_with(b"\x7fELF") && plain.windows(21).any(|name| name == b"implicit_gemm_float32"));
    let all = convict_core::join(faults::ALL.iter().map(|fault| fault.name), "+");
    assert_ne!(cubin(&format!("cuda:fault={all}")), plain);
}

#[test]
fn the_selftest_catches_every_fault_and_nothing_without_one() {
    let mut hunts = Sandbox::new().convict("selftest --json --memory 4G").expect(0).json();
    assert_eq!(hunts.len(), faults::ALL.len() + 3);
    // A large fault takes seconds for each seed. `scripts/bench faults` gives those five too.
    let small: Vec<_> = faults::ALL.iter().filter(|fault| !fault.large).map(|fault| fault.name).collect();
    let more = Sandbox::new().convict_with("selftest --seed 1 --seeds 4 --json --fault", &[&small.join(",")]);
    hunts.extend(more.expect(0).json());
    assert_eq!(hunts.len(), faults::ALL.len() + 3 + small.len() * 4);
    for hunt in hunts {
        let fault = text(&hunt, "fault");
        assert_eq!(hunt["caught"], fault != "none", "{hunt}");
        if fault == "clamp-start" {
            assert!(hunt["cases"].as_u64() <= Some(1000) && hunt["input_elements"].as_u64() <= Some(4), "{hunt}");
        }
        if ["int32-count", "int32-offset", "int32-narrow", "int32-divmod"].contains(&fault) {
            let boundary = &hunt["boundary"];
            assert!(boundary["quantity"] == "im2col matrix" && boundary["bits"].as_u64() >= Some(31), "{hunt}");
        }
    }
}
