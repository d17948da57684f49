//! The pools and the float convolutions. Their schemas are in `schema.rs`, and their geometry in `geometry/`.

use super::Operator;
use crate::proto::Attribute;

/// One that the operator lacks makes the node invalid, which is a verdict of its own.
pub const ATTRIBUTES: &[(&str, i32)] = &[
    ("kernel_shape", Attribute::INTS),
    ("strides", Attribute::INTS),
    ("dilations", Attribute::INTS),
    ("pads", Attribute::INTS),
    ("auto_pad", Attribute::STRING),
    ("ceil_mode", Attribute::INT),
    ("count_include_pad", Attribute::INT),
    ("storage_order", Attribute::INT),
    ("group", Attribute::INT),
    ("output_padding", Attribute::INTS),
    ("output_shape", Attribute::INTS),
    ("p", Attribute::INT),
];

const POOL: Operator = Operator { since: 1, attributes: ATTRIBUTES, compute: |call| call.window(), ..Operator::PLAIN };
const CONV: Operator = Operator { inputs: 2..=3, ..POOL };

pub const OPERATORS: &[Operator] = &[
    Operator { name: "MaxPool", python: MAX_POOL, ..POOL },
    Operator { name: "AveragePool", python: AVERAGE_POOL, ..POOL },
    Operator { name: "LpPool", since: 2, python: LP_POOL, ..POOL },
    Operator { name: "GlobalMaxPool", python: GLOBAL_MAX_POOL, ..POOL },
    Operator { name: "GlobalAveragePool", python: GLOBAL_AVERAGE_POOL, ..POOL },
    Operator { name: "GlobalLpPool", since: 2, python: GLOBAL_LP_POOL, ..POOL },
    Operator { name: "Conv", python: CONVOLUTION, ..CONV },
    Operator { name: "ConvTranspose", python: CONV_TRANSPOSE, ..CONV },
    Operator { name: "MaxUnpool", since: 9, python: MAX_UNPOOL, ..CONV },
];

const MAX_POOL: &str = "
def MaxPool(x, kernel_shape, storage_order=0, with_indices=False, **geometry):
    shape, taps, _ = windows(x, kernel_shape, **geometry)
    y, indices = np.full(shape, -np.inf), np.empty(shape, object)  # each is the set of right ones
    for out, _, at in taps:
        y[(..., *out)] = np.maximum(y[(..., *out)], x[(..., *at)])
    for (out, _, at), plane in itertools.product(taps if with_indices else [], np.ndindex(shape[:2])):
        if np.array_equal(x[plane + at], y[plane + out], equal_nan=True):
            within = np.ravel_multi_index(at, x.shape[2:], order='F' if storage_order else 'C')
            index = np.ravel_multi_index(plane, shape[:2]) * math.prod(x.shape[2:]) + within
            indices[plane + out] = (indices[plane + out] or set()) | {int(index)}
    return (y, indices) if with_indices else y";

const AVERAGE_POOL: &str = "
def AveragePool(x, kernel_shape, count_include_pad=0, **geometry):
    shape, taps, with_pads = windows(x, kernel_shape, **geometry)
    total, count = np.zeros(shape), np.zeros(shape[2:])
    for out, _, at in taps:
        total[(..., *out)] += x[(..., *at)]
        count[out] += 1
    return total / (with_pads if count_include_pad else count)";

const LP_POOL: &str = "
def LpPool(x, kernel_shape, p=2, **geometry):
    shape, taps, _ = windows(x, kernel_shape, **geometry)
    total = np.zeros(shape)
    for out, _, at in taps:
        total[(..., *out)] += abs(x[(..., *at)]) ** p
    return total ** (1 / p)";

const GLOBAL_MAX_POOL: &str = "
def GlobalMaxPool(x):
    return x.max(tuple(range(2, x.ndim)), keepdims=True)";

const GLOBAL_AVERAGE_POOL: &str = "
def GlobalAveragePool(x):
    return x.mean(tuple(range(2, x.ndim)), keepdims=True)";

const GLOBAL_LP_POOL: &str = "
def GlobalLpPool(x, p=2):
    return (abs(x) ** p).sum(tuple(range(2, x.ndim)), keepdims=True) ** (1 / p)";

const CONVOLUTION: &str = "
def Conv(x, w, b=None, group=1, kernel_shape=None, **geometry):
    shape, taps, _ = windows(x, w.shape[2:], **geometry)
    y = np.zeros((len(x), len(w), *shape[2:]))
    for out, tap, at in taps:
        inputs, weights = x[(..., *at)].reshape(len(x), group, 1, -1), w[(..., *tap)].reshape(group, -1, w.shape[1])
        y[(..., *out)] += (inputs * weights).sum(3).reshape(len(x), -1)
    return y if b is None else y + b.reshape(-1, *[1] * (x.ndim - 2))";

const CONV_TRANSPOSE: &str = "
def ConvTranspose(x, w, b=None, group=1, kernel_shape=None, **geometry):
    shape, taps, _ = windows(x, w.shape[2:], transposed=True, **geometry)
    y = np.zeros((len(x), group * w.shape[1], *shape[2:]))
    for at, tap, out in taps:
        inputs, weights = x[(..., *at)].reshape(len(x), group, -1, 1), w[(..., *tap)].reshape(group, -1, w.shape[1])
        y[(..., *out)] += (inputs * weights).sum(2).reshape(len(x), -1)
    return y if b is None else y + b.reshape(-1, *[1] * (x.ndim - 2))";

const MAX_UNPOOL: &str = "
def MaxUnpool(x, indices, output_shape=None, kernel_shape=None, **geometry):
    y = np.zeros(windows(x, kernel_shape, transposed=True, **geometry)[0] if output_shape is None else output_shape)
    for value, index in zip(x.flat, indices.flat):
        y.flat[min(index) if isinstance(index, set) else index] = value
    return y";
