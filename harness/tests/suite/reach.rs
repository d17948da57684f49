//! The sibling operators, and the neighbours that optimisers fuse.

use crate::export::{export_made_up, repro, repro_command, reproduces};
use crate::support::{Sandbox, backend, case, has_trigger, judge, run, text};
use convict::judge::Verdict;

#[test]
fn what_the_text_leaves_open_is_never_wrong() {
    let ort = backend("ort");
    for line in [
        "ConvTranspose x=1x1x1 w=1x1x1 output_shape=2",
        "ConvTranspose opset=10 x=1x1x1 w=1x1x1 strides=2 auto_pad=SAME_UPPER",
        "ConvTranspose x=1x1x1 w=1x1x1 dilations=2 output_padding=1",
        "MaxUnpool x=1x1x2 kernel_shape=1 output_shape=1",
    ] {
        assert_eq!(judge(&ort, line).verdict, Verdict::Ambiguous, "{line}");
    }
}

#[test]
fn a_neighbour_that_refuses_a_shape_which_the_text_allows_is_ambiguous() {
    let verdict = |opset: u32| {
        let line = format!("MaxPool opset={opset} x=1x1x4 kernel_shape=1 strides=2 ceil_mode=1 after=Add:D");
        Sandbox::new().convict_with("run --json -b openvino", &[&line]).expect(1).json()[0]["verdict"].clone()
    };
    assert_eq!([verdict(12), verdict(22)], ["ambiguous", "refuses-valid"]);
}

#[test]
fn blind_fuzzing_finds_the_conv_transpose_that_ignores_same() {
    let sandbox = Sandbox::new();
    sandbox.convict("fuzz --cases 200 --ops ConvTranspose -b openvino@2025.1.0 --known none --timeout 60s").expect(1);
    let findings = sandbox.findings("reports/latest");
    let is_it = |f: &&serde_json::Value| {
        f["kind"] == "shape" && has_trigger(f, "SAME padding") && !text(f, "case").contains("dynamic")
    };
    let finding = findings.iter().find(is_it).unwrap();
    sandbox.convict_with("export --to out", &[text(finding, "id")]).expect(0);
    reproduces(&sandbox.path("out"), finding);
}

mod full {
    use super::*;

    /// A script that failed on a right answer would be a false alarm, so each form of its loop is put to one.
    #[test]
    fn every_form_of_the_exported_loop_accepts_a_right_answer() {
        let sandbox = Sandbox::new();
        let on_both = [
            "ConvTranspose x=2x4x2x3 w=4x3x2x2 b=6 strides=2,3 dilations=2,1 pads=1,0,1,0 output_padding=1,1 group=2 data=ints:1",
            "LpPool x=1x2x5 kernel_shape=2 strides=2 ceil_mode=1 p=3 data=ints:2",
            "LpPool x=1x2x4x4 kernel_shape=2,3 pads=1,1,1,1 data=real:2",
            "GlobalAveragePool x=2x2x3x2 data=ints:3",
            "GlobalMaxPool x=2x2x3 data=ints:4",
            "GlobalLpPool opset=21 x=2x2x3x2 p=1 data=ints:5",
            "MaxUnpool x=2x2x2 kernel_shape=2 strides=2 data=ints:6",
            "MaxUnpool x=1x2x2x1x2 kernel_shape=2,1,2 strides=2,1,2 data=ints:6",
            "LpPool x=1x2x4x5 kernel_shape=2,3 strides=2,1 x_gaps data=ints:7",
            "Conv x=16x2x3 w=3x2x1 no_onednn data=ints:3",
            "Conv x=1x3x4x1 w=2x3x2x1 channels_last no_onednn w_gaps w_channels_last x_free_strides w_free_strides data=ints:8",
        ];
        let chains = [
            "ConvTranspose x=1x1x3 w=1x2x3 strides=2 auto_pad=SAME_LOWER after=Mul:Cx1+Relu data=ints:1",
            "ConvTranspose x=1x1x3 w=1x2x3 output_shape=4 data=ints:1",
            "Conv x=1x2x5x4 w=3x2x2x2 before=Add:D+Pad:1,0,1,1:reflect after=BatchNormalization:0.5+Clip:none,6 data=ints:2",
            "MaxPool x=1x1x4 kernel_shape=2 indices before=Pad:-1,2:-3+Mul:scalar after=Add:NxCxD+Clip:0,none data=ints:3",
            "MaxUnpool x=1x2x3 kernel_shape=2 strides=2 pads=1,0 output_shape=6 before=MaxPool:2 data=ints:4",
            "Conv x=2x2x3 w=1x2x2 before=Mul:Wx1+Output+LeakyRelu:0.5 after=Sub:Nx3x1:first:input:rank+Div:D+Abs data=ints:5",
            "MaxPool x=1x2x3 kernel_shape=2 before=BatchNormalization:0.5+Neg after=Clip:0,6+Output+Add:2x1x1 fed=constants data=ints:6",
            "MaxPool x=1x1x3 kernel_shape=2 strides=4294967297 dynamic=rank",
            "Conv int8 x=1x2x4 w=3x2x2 b=3 pads=1,0 after=Output+Relu qx=0.5:-5 qw=int8:[1,0.5]:[0] qy=uint8:4:10 data=ints:7",
            "ConvTranspose uint8 x=1x2x2 w=2x2x2 b=2 qx=[1,2]:[3,128] qw=uint8:[1,0.5]:[128] qb=4 fed=scales data=ints:8",
            "QLinearConv uint8 x=1x2x4 w=2x2x2 b=2 qx=0.5:128 qw=int8:[1,0.5]:[0] qy=uint8:4:128 data=ints:9",
            "ConvInteger uint8 x=1x2x4 w=2x2x2 pads=1,1 qx=1 qw=uint8:1:4 data=ints:10",
        ];
        let all = on_both.iter().flat_map(|line| [("ort", "1.32.0", line), ("torch", "2.15.0", line)]);
        for (backend, version, line) in all.chain(chains.iter().map(|line| ("ort", "1.32.0", line))) {
            export_made_up(&sandbox, backend, version, "wrong", line);
            // The parent process only watches for a crash, and would import the runtime a second time.
            let ran = run(repro_command(&sandbox.path("out/it"), backend, version).arg("--child"));
            assert!(ran.expect(0).out.contains("the outputs are right"), "{line}");
        }
    }

    #[test]
    fn blind_fuzzing_finds_the_pad_that_is_folded_into_a_max_pool_and_drops_the_other_neighbours() {
        let sandbox = Sandbox::new();
        sandbox
            .convict("fuzz --cases 12000 --ops MaxPool,Pad,Add,Relu -b ort@1.22.1 -b ort@1.22.1:opt=off --known none")
            .expect(1);
        let findings = sandbox.findings("reports/latest");
        let finding = findings.iter().find(|f| f["verdict"] == "wrong" && has_trigger(f, "Pad before")).unwrap();
        let minimal = case(text(finding, "case"));
        assert!(
            minimal.before.len() == 1 && minimal.after.is_empty() && finding["needs_optimiser"] == true,
            "{finding}"
        );
        assert!(finding["misreadings"].to_string().contains("the Pad is folded"));
        sandbox.convict_with("export --to out", &[text(finding, "id")]).expect(0);
        reproduces(&sandbox.path("out"), finding);
        repro(&sandbox.path("out").join(text(finding, "id")), "ort", "1.32.0").expect(0);
    }
}
