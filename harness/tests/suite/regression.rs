//! Public bugs, each with its right answer and the verdict of the release that has it.

use crate::support::{Sandbox, backend, case, checkout, judge, shared};
use convict::run::Cpu;
use convict_core::oracle::Oracle;

/// `right` is the output, and is empty where the right answer is an error or is undefined.
fn check(name: &str, line: &str, right: &[f64], verdicts: &[(&str, &str)]) {
    let corpus = std::fs::read_to_string(checkout("corpus/regression.cases")).unwrap();
    assert!(corpus.lines().any(|stored| stored == case(line).to_string()), "{line} is not in the corpus");
    let values = |oracle: Oracle| (0..oracle.outputs()).map(|at| oracle.at(at).value()).collect::<Option<Vec<_>>>();
    let plain = |values: &[f64]| Vec::from_iter(values.iter().map(|value| (!value.is_nan()).then_some(*value)));
    assert_eq!(plain(&Oracle::new(&case(line)).ok().and_then(values).unwrap_or_default()), plain(right));
    let folder = shared("cases").map(|cases| format!("{cases}/{}", name.replace('_', "-")));
    for (spec, verdict) in verdicts {
        assert_eq!(judge(&backend(spec), line).verdict.name(), *verdict, "{spec}");
        let Some(folder) = &folder else { continue };
        let ran = Sandbox::new().convict_with("run --json -b", &[spec, folder]).expect(i32::from(*verdict != "agrees"));
        let found: Vec<_> = ran.json().iter().map(|line| line["verdict"].clone()).collect();
        assert_eq!(found, [*verdict, "agrees"][..1 + usize::from(!right.is_empty())], "{spec} and the stored outputs");
    }
}

macro_rules! cases {
    ($($name:ident: $line:literal, $right:expr, $verdicts:expr;)+) => {
        $(#[test]
        fn $name() {
            check(stringify!($name), $line, &$right.map(|value: f32| f64::from(value)), &$verdicts);
        })+
    };
}

cases! {
    founding_dilated_pad: "MaxPool opset=12 x=1x1x9 kernel_shape=2 strides=1 dilations=2 pads=1,1 indices data=[1,9,2,8,3,7,4,6,5]",
        [9., 2., 9., 3., 8., 4., 7., 5., 6.],
        [("ort", "agrees"), ("openvino", "agrees"), ("torch", "agrees"), ("cuda-host", "agrees"), ("cuda-host:fault=clamp-start", "wrong")];
    founding_pad_ge_kernel: "MaxPool opset=13 x=1x1x8x8 kernel_shape=3,3 strides=1,1 pads=3,3,3,3 auto_pad=NOTSET",
        [], [("ort", "ambiguous"), ("openvino", "ambiguous"), ("torch", "ambiguous")];
    ort_pool_same_ignores_dilation: "MaxPool x=1x1x3 kernel_shape=2 dilations=2 auto_pad=SAME_UPPER",
        [2., 3., 2.], [("ort", "wrong")];
    ort_maxpool_neg_inf: "MaxPool x=1x1x3 kernel_shape=2 data=[-inf,-inf,1]",
        [f32::NEG_INFINITY, 1.], [("ort", "wrong")];
    ort_max_valid_ceil: "MaxPool opset=13 x=1x1x3 kernel_shape=2 strides=2 auto_pad=VALID ceil_mode=1",
        [2.], [("ort", "ambiguous")];
    ort_conv_same_dilation: "Conv opset=13 x=1x1x3 w=1x1x2 dilations=2 auto_pad=SAME_UPPER",
        [4., 7., 2.], [("ort", "refuses-valid")];
    ort_avg_ceil_divisor: "AveragePool opset=13 x=1x1x3 kernel_shape=2 strides=2 ceil_mode=1 count_include_pad=1",
        [1.5, 3.], [("ort@1.22.1", "wrong"), ("ort", "agrees")];
    ort_conv_zero_stride: "Conv opset=13 x=1x1x2 w=1x1x1 strides=0",
        [], [("ort@1.22.1", "crashes"), ("ort", "agrees")];
    ort_pad_max_fusion: "MaxPool opset=13 x=1x1x3 kernel_shape=2 pads=0,0 before=Pad:1,0 data=[-1,-2]",
        [0., -1.], [("ort@1.22.1", "wrong"), ("ort@1.22.1:opt=off", "agrees"), ("ort", "agrees")];
    ov_convt_same_shape: "ConvTranspose opset=13 x=1x1x2 w=1x1x3 auto_pad=SAME_UPPER data=[1,2][1,2,3]",
        [4., 7.], [("openvino@2025.1.0", "wrong"), ("openvino", "agrees")];
    ov_storage_order: "MaxPool x=1x1x2x3 kernel_shape=1,1 storage_order=1 indices",
        [1., 2., 3., 4., 5., 6.], [("openvino", "wrong"), ("ort", "agrees")];
    ov_maxpool_ceil_extra_window: "MaxPool x=1x1x2 kernel_shape=1 strides=2 ceil_mode=1",
        [1.], [("openvino", "wrong")];
    ov_avgpool_ceil_divisor: "AveragePool x=1x1x4 kernel_shape=3 strides=2 pads=1,1 ceil_mode=1 count_include_pad=1 data=[6,6,6,6]",
        [4., 6., 3.], [("openvino", "wrong")];
    ov_dynamic_error_swallowed_then_segv: "MaxPool x=1x1x2 kernel_shape=3 strides=2 ceil_mode=1 dynamic=all",
        [2.], [("openvino", "wrong")];
    ov_ceil_kernel_gt_input_refused: "MaxPool x=1x1x2 kernel_shape=3 strides=2 ceil_mode=1",
        [2.], [("openvino", "refuses-valid")];
    ov_invalid_accepted: "Conv x=1x1x3 w=1x1x1 b=2 fed=w,b data=[1,2,3][1][10,20]",
        [], [("openvino", "accepts-invalid")];
    pt_max_dilated_pad_refused: "MaxPool opset=13 x=1x1x3x3 kernel_shape=3,3 dilations=2,2 pads=2,2,2,2",
        [9., 8., 9., 6., 5., 6., 9., 8., 9.], [("torch", "refuses-valid")];
    ort_convt_output_padding_dilation: "ConvTranspose opset=13 x=1x1x3x3 w=1x1x2x2 dilations=2,2 pads=1,1,1,1 output_padding=1,1 data=[1,2,3,4,5,6,7,8,9][1,10,100,1000]",
        [5., 46., 50., 60., 208., 1379., 2080., 3090., 500., 4600., 5000., 6000., 800., 7900., 8000., 9000.], [("ort@1.26.0", "wrong")];
    ort_convt_group0_unknown_rank: "ConvTranspose opset=13 x=1x1x2 w=1x1x1 group=0 dynamic=rank",
        [], [("ort", "crashes")];
    ort_pad_fusion_short_pads: "Conv opset=13 x=1x1x5x5 w=1x1x2x2 pads=0,0 before=Pad:1,1,1,1 dynamic=rank",
        [], [("ort@1.26.0", "crashes"), ("ort", "agrees")];
    ov_mul_conv_channel_broadcast: "Conv opset=13 x=1x2x2x2 w=1x2x1x1 before=Mul:1xWx1x1 data=[1,2,3,4][1,2][1,2]",
        [5., 10., 15., 20.], [("openvino", "refuses-valid"), ("ort", "agrees")];
    ov_conv_sum_dynamic_broadcast: "Conv opset=21 x=2x1x2 w=1x1x1 after=Add:1x1xD:input:batch data=[1,2,3,4][3][10,20]",
        [13., 26., 19., 32.], [("openvino", "wrong"), ("ort", "agrees")];
    ov_relu_conv1x1_stride_pads: "Conv opset=19 x=1x1x1x4 w=1x1x1x1 strides=1,2 pads=0,1,0,0 before=Relu data=[1,2,3,4][3]",
        [0., 6., 12.], [("openvino", "wrong"), ("ort", "agrees")];
    pt_convt_zero_dilation: "ConvTranspose opset=19 x=2x3x8x8 w=3x4x1x1 dilations=7,0",
        [], [("torch", "accepts-invalid")];
    pt_convt_f16_accumulation: "ConvTranspose float16 x=1x1x64x64 w=1x1x64x64 pads=63,63,63,63 data=positive",
        [4096.], [("torch", if Cpu::of_this_machine() == Cpu::Avx512Fp16 { "agrees" } else { "ambiguous" })];
    ort_qdq_avg_dilations: "AveragePool opset=19 uint8 x=1x1x1x3 kernel_shape=1,2 dilations=1,1 qy=1:0 data=[2,4,8]",
        [3., 6.], [("ort", "refuses-valid"), ("ort:opt=off", "agrees")];
    ort_qdq_conv_bias_scale: "Conv opset=19 uint8 x=1x1x1x2 w=1x1x1x1 b=1 qw=uint8:1:0 qb=4:0 qy=1:0 data=[1,2][3][5]",
        [23., 26.], [("ort@1.26.0", "wrong"), ("ort", "agrees")];
    ort_qdq_avg_tie: "AveragePool opset=19 uint8 x=1x1x1x8 kernel_shape=1,2 strides=1,2 qy=1:1 data=[0,1,1,2,2,3,3,4]",
        [1., 3., 3., 5.], [("ort", "ambiguous")];
    ort_qconv_u8s8_saturation: "QLinearConv opset=13 uint8 x=1x2x1x1 w=1x2x1x1 qy=500:0 data=[250,250][120,120]",
        [120.], [("ort", if Cpu::this_machine_has_vnni() { "agrees" } else { "wrong" })];
    ov_q_avgpool_zp_pad: "AveragePool opset=21 uint8 x=1x1x1x2 kernel_shape=1,2 pads=0,1,0,1 count_include_pad=1 qx=1:10 qy=1:10 data=[10,20]",
        [10., 15., 15.], [("openvino", "wrong"), ("ort", "agrees")];
    ort_qdq_conv_float_weights: "Graph opset=17 x=Input(uint8:1x1x2x2:[8,16,40,80]) t1=DequantizeLinear(x,1,uint8:0) t2=Conv(t1,2x1x1x1:[64,0.125]) y=QuantizeLinear(t2,0.125,uint8:0)",
        [255., 255., 255., 255., 8., 16., 40., 80.], [("ort", "wrong"), ("ort:opt=off", "agrees")];
    ort_qdq_conv_float_bias_overflow: "Conv opset=17 uint8 x=1x1x2x2 w=1x1x1x1 b=1 qx=0.5:0 qw=int8:2.3283064e-10:0 qy=uint8:0.125:0 qb=float data=[8,16,40,80][3][6]",
        [48., 48., 48., 48.], [("ort", "wrong"), ("ort:opt=off", "agrees")];
    ort_convt_rank1_weights: "ConvTranspose opset=17 x=1x1x4x4 w=1",
        [], [("ort@1.26.0", "crashes")];
    ov_conv_relu_nan: "Conv opset=17 x=1x1x1x4 w=1x1x1x1 after=Relu data=[1,nan,-2,3][2]",
        [2., f32::NAN, 0., 6.], [("openvino", "ambiguous")];
    ov_qlinearconv_per_channel: "QLinearConv opset=21 uint8 x=1x2x1x1 w=2x2x1x1 qw=int8:[1,4]:[0] data=[1,1][1,2,3,4]",
        [3., 28.], [("openvino", "wrong"), ("ort", "agrees")];
}

#[test]
fn indices_are_numbered_as_the_specification_says() {
    let indices = |line: &str| {
        let oracle = Oracle::new(&case(line)).unwrap();
        (0..oracle.outputs()).map(|at| oracle.node.index_at(at).unwrap()).collect::<Vec<_>>()
    };
    let founding = "MaxPool x=1x1x9 kernel_shape=2 dilations=2 pads=1,1 indices data=[1,9,2,8,3,7,4,6,5]";
    assert_eq!(indices(founding), [1, 2, 1, 4, 3, 6, 5, 8, 7]);
    assert_eq!(
        indices("MaxPool x=1x2x2x3 kernel_shape=1,1 storage_order=1 indices"),
        [0, 2, 4, 1, 3, 5, 6, 8, 10, 7, 9, 11]
    );
    let clamped = judge(&backend("cuda-host:fault=clamp-start"), founding).message;
    assert!(clamped.starts_with("y[0,0,0] is 1, expected 9"), "{clamped}");
}

mod full {
    use super::*;

    cases! {
        mnn_convt_output_shape: "ConvTranspose opset=13 x=1x1x2x2 w=1x1x3x3 kernel_shape=3,3 strides=2,2 output_shape=4,4",
            [5., 14., 10., 12., 14., 36., 24., 30., 15., 34., 20., 24., 24., 55., 32., 36.], [("mnn", "wrong")];
    }
}
