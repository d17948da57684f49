//! Graphs that are no chain: their one-line form, their oracle, their generator and their shrink.

use crate::common::{case, changed_outputs_caught};
use crate::fake::{Effect, Fake, Run, accepted, told, when};
use crate::oracle::{answer, refusal, right_values};
use arbitrary::{Arbitrary, Unstructured};
use convict::features::{Feature, Features, Profile};
use convict::generate::{FuzzTarget, Generator, Tier};
use convict::judge::{Subject, Verdict::*};
use convict_core::oracle::{Expected, Oracle};
use convict_core::{Case, Op, onnx, operators};

/// `nodes` follow a window that passes the input on as `t`.
fn after_a_window(input: &str, nodes: &str) -> String {
    format!("Graph opset=21 x=Input({input}) t=MaxPool(x,kernel_shape=[1]) {nodes}")
}

#[test]
fn each_operator_gives_what_its_specification_says() {
    for (nodes, right) in [
        ("y=Concat(t,1x2x1:[7,8],axis=-1)", &[-4., 2., 7., 1., 6., 8.][..]),
        ("y=Transpose(t,perm=[0,2,1])", &[-4., 1., 2., 6.]),
        ("r=Reshape(t,int64:[0,-1]) y=Add(r,[1,2,3,4])", &[-3., 4., 4., 10.]),
        ("h=Div(t,4) y=Cast(h,to=3)", &[-1., 0., 0., 1.]),
        ("y=PRelu(t,2x1:[0.5,9])", &[-2., 2., 1., 6.]),
        ("y=HardSigmoid(t,alpha=0.25)", &[0., 1., 0.75, 1.]),
        ("y=Pad(t,int64:[0,0,1,0,-1,0],9)", &[9., -4., 2.]),
        ("q=QuantizeLinear(t,0.5,int4:1) y=DequantizeLinear(q,0.5,int4:1)", &[-4., 2., 1., 3.]),
        ("y=QuantizeLinear(t,[1,0.0625],uint16:[3,300])", &[0., 5., 316., 396.]),
        ("y=FusedConv(t,1x2x1:[1,2],[-1],1x1x2:[1,1],activation=Clip,activation_params=[0,6])", &[0., 6.]),
        ("q=QuantizeLinear(t,1,uint8:10) y=QLinearAdd(q,1,uint8:10,q,3,uint8:10,2,uint8:5)", &[0., 9., 7., 17.]),
        ("q=QuantizeLinear(t,1,int8:0) y=QLinearMul(q,1,int8:0,q,4,int8:0,1,int8:0)", &[64., 16., 4., 127.]),
        ("q=QuantizeLinear(t,1,int8:0) y=QLinearConcat(1,int8:1,q,2,int8:0,axis=1)", &[-7., 5., 3., 13.]),
        ("q=QuantizeLinear(t,1,int8:0) y=QLinearGlobalAveragePool(q,2,int8:0,1,int8:0,channels_last=1)", &[-3., 8.]),
    ] {
        assert_eq!(right_values(&after_a_window("1x2x2:[-4,2,1,6]", nodes)), right, "{nodes}");
    }
}

#[test]
fn a_function_without_a_stated_accuracy_has_a_bound_that_gross_errors_pass() {
    for (op, right) in [("Sigmoid", 0.731_058_6), ("Tanh", 0.761_594_2), ("HardSwish", 2.0 / 3.0)] {
        let verdict = |error: f64| answer(&after_a_window("1x1x1:[1]", &format!("y={op}(t)")), &[right + error], &[]);
        assert_eq!([0.0, 1e-7, 1e-3].map(verdict), [Agrees, Agrees, Wrong], "{op}");
    }
}

#[test]
fn behind_a_neighbour_a_value_that_is_not_finite_has_a_list_of_alternatives() {
    let verdicts = |words: &str, x: &str, ys: [f64; 3]| {
        ys.map(|y| answer(&format!("Conv x=1x1x1 w=1x1x1 {words} data=[{x}][2]"), &[y], &[]))
    };
    let (nan, inf, most) = (f64::NAN, f64::INFINITY, f32::MAX.into());
    assert_eq!(verdicts("after=Relu", "nan", [nan, 0.0, -12345.0]), [Agrees, Ambiguous, Wrong]);
    assert_eq!(verdicts("before=Relu", "nan", [nan, 0.0, 12345.0]), [Agrees, Ambiguous, Wrong]);
    assert_eq!(verdicts("after=Relu", "inf", [inf, most, 12345.0]), [Agrees, Wrong, Wrong]);
    assert_eq!(verdicts("after=Clip:0,6", "nan", [nan, 6.0, 7.0]), [Agrees, Ambiguous, Wrong]);
    assert_eq!(verdicts("after=Clip:0,none", "inf", [inf, most, 12345.0]), [Agrees, Ambiguous, Wrong]);
}

#[test]
fn a_tie_goes_to_even_unless_a_sum_or_a_rescaling_could_have_moved_it() {
    let verdicts = |line: &str| [2., 3.].map(|y| answer(line, &[y], &[]));
    assert_eq!(verdicts("MaxPool uint8 x=1x1x2 kernel_shape=2 qx=1:0 qy=2:0 data=[1,5]"), [Agrees, Wrong]);
    assert_eq!(verdicts("MaxPool uint8 x=1x1x2 kernel_shape=2 qx=3:0 qy=6:0 data=[1,5]"), [Agrees, Ambiguous]);
    assert_eq!(verdicts("Conv uint8 x=1x1x2 w=1x1x2 qx=1:0 qy=2:0 data=[1,4][1,1]"), [Agrees, Ambiguous]);
}

#[test]
fn a_batch_of_0_is_valid() {
    assert_eq!(["0x1x4", "1x1x1"].map(|x| refusal(&format!("MaxPool x={x} kernel_shape=2"))), [RefusesValid, Agrees]);
}

#[test]
fn a_graph_that_cannot_be_judged_says_why() {
    for (nodes, cause) in [
        ("y=Softmax(t)", "`Softmax` is not"),
        ("y=Relu(u)", "nothing writes `u`"),
        ("t=Relu(t)", "a name of its own"),
        ("y=Add(t,[1,2,3])", "does not broadcast"),
        ("y=Add(t,float16:1)", "differ in element type"),
        ("y=Relu(t,alpha=1)", "no attribute `alpha`"),
        ("y=Reshape(t,int64:[3])", "does not fit"),
        ("y=Pad(t,int64:[0,0,0,0,0,99999999])", "too large"),
        ("y=QuantizeLinear(t,1,uint4:0)", "4 bits"),
        ("y=Mul(t,1:random(3,1))", "ends in order"),
    ] {
        let error = after_a_window("1x2x2:[1]", nodes).parse::<Case>().unwrap_err();
        assert!(format!("{error:#}").contains(cause), "{nodes}: {error:#}");
    }
    let error = "Graph x=Input(1x1x2:[1]) y=Relu(x)".parse::<Case>().unwrap_err();
    assert!(error.to_string().contains("no pooling or convolution"));
}

fn networks(count: u64) -> impl Iterator<Item = Case> {
    (0..count).map(|nth| FuzzTarget::Networks.generator().nth(1, nth))
}

#[test]
fn generated_networks_read_back_from_their_lines_and_their_models() {
    for network in networks(150) {
        assert_eq!(case(&network.to_string()), network);
        let Ok(oracle) = Oracle::new(&network) else { continue };
        let model = onnx::read_model(&onnx::model(&[&network])).unwrap();
        let encoded = |(slot, tensor): (usize, convict_core::tensor::Tensor)| {
            let bytes = tensor.encode(&convict_core::data::Source::of(&network, slot));
            tensor.fed.then(|| onnx::raw_tensor(String::new(), tensor.dtype.onnx(), &tensor.shape, bytes))
        };
        let inputs = Vec::from_iter(network.tensors().into_iter().enumerate().filter_map(encoded));
        let read = Oracle::new(&onnx::case_from(&model, &inputs).unwrap().unwrap()).unwrap();
        assert!((0..oracle.outputs()).all(|at| read.at(at).value() == oracle.at(at).value()), "{network}");
    }
}

#[test]
fn networks_have_every_feature_of_a_graph_and_nearly_every_operator() {
    let all = networks(1500).map(|network| Profile::of(&network).all).fold(Features::default(), |all, own| all | own);
    let missing = Feature::ALL.iter().filter(|&&feature| feature >= Feature::Graph && !all.has(feature));
    assert_eq!(Vec::from_iter(missing), [&Feature::Graph; 0]);
    let is_made = |name: &&str| all.operators().any(|operator| operator.name == *name);
    let absent: Vec<&str> = operators::ALL.iter().map(|operator| operator.name).filter(|name| !is_made(name)).collect();
    // The small tier has these.
    assert_eq!(absent, ["LpPool", "GlobalLpPool", "MaxUnpool", "ConvInteger", "Abs", "Neg"]);
}

#[test]
fn a_tenth_of_the_range_in_one_output_of_a_network_is_caught() {
    assert!(changed_outputs_caught(networks(300)) >= 0.95);
}

#[test]
fn every_chain_is_a_graph_that_the_oracle_evaluates() {
    let generator = Generator::new(Op::ALL, Tier::Small).with_neighbours();
    for chain in (0..3000).map(|nth| generator.nth(3, nth)) {
        let Ok(oracle) = Oracle::new(&chain) else { continue };
        assert_eq!(oracle.shape, chain.shape_after(chain.after.len(), &chain.node_output()), "{chain}");
    }
}

#[test]
fn any_bytes_give_a_case_of_one_of_the_three_small_tiers() {
    let tiers = (0..1500).map(|seed| {
        let case = Case::arbitrary(&mut Unstructured::new(&convict_core::random::bytes::<400>(seed))).unwrap();
        case.check_limits().unwrap();
        Tier::of(&case)
    });
    assert!(tiers.collect::<std::collections::BTreeSet<_>>().into_iter().eq([
        Tier::Small,
        Tier::Layers,
        Tier::Networks
    ]));
}

const BRANCHED: &str = "Graph opset=17 x=Input(2x4x6x6:random(-8,8),dynamic=batch) \
    a=Conv(x,8x4x3x3:random(-3,3,seed=1),8:[1],pads=[1,1,1,1]) b=Tanh(a) c=MaxPool(b,kernel_shape=[3,3],pads=[1,1,1,1]) \
    d=Conv(b,4x8x1x1:random(-3,3,seed=2)) e=Concat(c,d,axis=1) f=Conv(e,4x12x3x3:random(-3,3,seed=3),strides=[2,2]) \
    g=Relu(f) y=GlobalAveragePool(g) rerun";

/// A backend that is wrong where a node of the first kind feeds one of the second.
fn wrong_between(first: &'static str, second: &'static str) -> Fake {
    let has_them = move |subject: &Subject| {
        let graph = subject.case.graph();
        let feeds = |name: &String| graph.writer(name).is_some_and(|writer| writer.op_type == first);
        graph.nodes.iter().any(|node| node.op_type == second && node.input.iter().any(feeds))
    };
    Fake::unheld([when(has_them, Effect::Off(100.0))])
}

#[test]
fn a_shrink_removes_nodes_and_branches() {
    let store = Run::of(&wrong_between("Concat", "Conv")).feed(&[BRANCHED]);
    assert_eq!(told(&store), ["new wrong: Concat node; Conv node"]);
    let minimal = &store.findings[0].case;
    assert!(minimal.graph().nodes.len() == 2 && minimal.hints.is_empty() && minimal.x.len() == 3, "{minimal}");
    assert!(minimal.tensors().iter().all(|tensor| tensor.elements() <= 3), "{minimal}");
}

#[test]
fn a_network_whose_bug_a_chain_has_is_filed_as_that_chain() {
    let fake = wrong_between("Conv", "Relu");
    let [of_network, of_chain] = [BRANCHED, "Conv x=1x2x4 w=2x2x2 after=Relu"].map(|line| Run::of(&fake).feed(&[line]));
    assert_eq!(of_network.findings[0].case, case("Conv x=1x1x1 w=1x1x1 after=Relu"));
    assert_eq!(of_network.findings[0].id, of_chain.findings[0].id);
    let again = Run::of(&fake).known(&accepted("", &of_network)).feed(&[BRANCHED]);
    assert_eq!(again.count_failing(), 0);
}

#[test]
fn an_entry_about_a_chain_does_not_excuse_a_network() {
    let in_chains = when(|own| own.case.network.is_none() && own.case.op() == Op::Conv, Effect::Off(100.0));
    let in_networks =
        when(|own| own.case.graph().nodes.iter().any(|node| node.op_type == "Concat"), Effect::Off(100.0));
    let fake = Fake::unheld([in_chains, in_networks]);
    let list = accepted("", &Run::of(&fake).feed(&["Conv x=1x1x2 w=1x1x1"]));
    assert_eq!(Run::of(&fake).known(&list).feed(&[BRANCHED]).count_failing(), 1);
}

#[test]
fn an_invalid_node_in_a_network_has_its_rule() {
    let line = "Graph x=Input(1x1x4x4:[1]) t=Tanh(x) y=ConvTranspose(t,[2])";
    assert_eq!(Oracle::new(&case(line)).err(), Some(convict_core::oracle::Rule::WeightRank));
    assert_eq!(refusal(line), Agrees);
}

#[test]
fn another_fair_shape_of_a_node_in_a_network_is_ambiguous() {
    let line = "Graph opset=19 x=Input(1x1x3:[1,2,3]) t=MaxPool(x,kernel_shape=[2],strides=[2],auto_pad=VALID,ceil_mode=1) \
                y=Concat(t,t,axis=2)";
    assert_eq!(Oracle::new(&case(line)).unwrap().at(0), Expected::exactly(2.0));
    assert_eq!([[2., 3., 2., 3.], [2., 9., 2., 9.]].map(|y| answer(line, &y, &[])), [Ambiguous, Wrong]);
}
