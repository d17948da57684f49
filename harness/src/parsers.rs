//! Every parser of outside input behind one function, for the `parsers` fuzz target and for the tests.

use crate::judge::{Subject, Tolerance};
use crate::store::{Known, Shard, Store};
use convict_backends::Spec;
use convict_backends::protocol::Reply;
use convict_core::{Case, Outcome, onnx};

/// Reads `bytes` as each kind of input. Panics if something that was accepted cannot be used or written back.
pub fn read_as_everything(bytes: &[u8]) {
    if let Ok(model) = onnx::read_model(bytes) {
        if let Ok(Ok(case)) = onnx::case_from(&model, &[]) {
            use_case(case);
        }
        let layers = crate::scan::layers(&model, &[]).unwrap_or_default();
        layers.iter().flat_map(|layer| &layer.case).for_each(|case| drop(crate::scan::affordable(case)));
    }
    if let Ok(tensor) = onnx::read_tensor(bytes) {
        let _ = (tensor.integers(), convict_core::DType::from_onnx(tensor.data_type).map(|dtype| tensor.values(dtype)));
    }
    if let Ok(Reply::Each(outcomes)) = Reply::from_frame(bytes, 1) {
        let case = "MaxPool x=1x1x3 kernel_shape=2 indices".parse().expect("a fixed case");
        Subject::new(case).judge(&outcomes[0], Tolerance::Derived);
    }
    let Ok(text) = str::from_utf8(bytes) else { return };
    if let Ok(case) = text.parse() {
        use_case(case);
    }
    if let Ok(store) = Store::parse(text) {
        crate::report::text::summary(&store, "reports".as_ref());
        store.findings.iter().for_each(|finding| drop(crate::report::text::finding(finding, "reports".as_ref())));
    }
    let _ = (Known::parse(text), text.parse::<Spec>(), text.parse::<Shard>());
}

fn use_case(case: Case) {
    assert_eq!(case.to_string().parse::<Case>().ok().as_ref(), Some(&case), "the one-line form does not round-trip");
    Subject::new(case).judge(&Outcome::Refused("no".into()), Tolerance::Derived);
}
