//! Every operator that the oracle knows. Each file is all that convict knows of its operators: see [`Operator`].

pub use crate::evaluate::Operator;
use crate::proto::Node;
use std::sync::LazyLock;

/// The domain of ONNX Runtime's own operators.
pub const MICROSOFT: &str = "com.microsoft";

macro_rules! operators {
    ($($file:ident,)+) => {
        $(mod $file;)+
        pub static ALL: LazyLock<Vec<&Operator>> =
            LazyLock::new(|| [$($file::OPERATORS),+].into_iter().flatten().collect());
    };
}

operators! {
    window,
    arithmetic,
    batch_normalization,
    cast,
    clip,
    concat,
    fused_conv,
    hard_sigmoid,
    hard_swish,
    integer_conv,
    leaky_relu,
    pad,
    qlinear,
    quantize,
    relu,
    reshape,
    sigmoid,
    sign,
    transpose,
}

pub fn of(node: &Node) -> Option<&'static Operator> {
    ALL.iter().copied().find(|operator| operator.is_of(node))
}

/// By its name, in any letter case. The domain is needed only where ONNX has an operator of that name too.
pub fn named(name: &str) -> Option<&'static Operator> {
    let is_it = |own: &&Operator| own.name.eq_ignore_ascii_case(name) || own.full_name().eq_ignore_ascii_case(name);
    ALL.iter().copied().find(is_it)
}
