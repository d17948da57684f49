//! Every parser of outside input, for the `parse_*` fuzz targets and for the tests.
//!
//! Each function panics if something that was accepted cannot be used or written back.

use crate::judge::{Subject, Tolerance};
use crate::scan::{self, Network, Sizes};
use crate::store::{Known, Shard, Store};
use convict_backends::Spec;
use convict_backends::protocol::Reply;
use convict_core::{Case, Outcome, onnx};

/// A model, as `run` and `scan` read it, a tensor, and an archive of arrays.
pub fn onnx(bytes: &[u8]) {
    if let Ok(mut model) = onnx::read_model(bytes) {
        if let Ok(network) = Network::new(&model) {
            let _ = Sizes::new(&network, &[], &[]).map(|sizes| sizes.each(&sizes.guesses()[0], &mut vec![]));
        }
        model.graph.iter_mut().for_each(onnx::proto::Graph::fold_constants);
        if let Ok(Ok(case)) = onnx::case_from(&model, &[]) {
            use_case(case);
        }
    }
    let _ = scan::npz::arrays(bytes);
    if let Ok(tensor) = onnx::read_tensor(bytes) {
        let _ = (tensor.integers(), convict_core::DType::from_onnx(tensor.data_type).map(|dtype| tensor.values(dtype)));
    }
}

/// What people type: a case, a backend, a shard and a shape.
pub fn words(bytes: &[u8]) {
    let Ok(text) = str::from_utf8(bytes) else { return };
    if let Ok(case) = text.parse() {
        use_case(case);
    }
    let _ = (text.parse::<Spec>(), text.parse::<Shard>(), text.parse::<crate::scan::Given>());
}

/// What convict itself wrote: a store, a known list, and a worker's reply.
pub fn stored(bytes: &[u8]) {
    if let Ok(Reply::Each(outcomes)) = Reply::from_frame(bytes, 1) {
        let case = "MaxPool x=1x1x3 kernel_shape=2 indices".parse().expect("a fixed case");
        Subject::new(case).judge(&outcomes[0], Tolerance::PLAIN);
    }
    let Ok(text) = str::from_utf8(bytes) else { return };
    if let Ok(store) = Store::parse(text) {
        crate::report::summary(&store, "reports".as_ref());
        store.findings.iter().for_each(|finding| drop(crate::report::text::finding(finding, "reports".as_ref())));
    }
    let _ = Known::parse(text);
}

fn use_case(case: Case) {
    assert_eq!(case.to_string().parse::<Case>().ok().as_ref(), Some(&case), "the one-line form does not round-trip");
    Subject::new(case).judge(&Outcome::Refused("no".into()), Tolerance::PLAIN);
}
