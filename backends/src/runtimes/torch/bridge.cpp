// The only code that is built against libtorch. It has the C functions that tch calls for convict's adapter, with the
// signatures of torch-sys 0.27.0, and at the end a few that tch lacks. link.rs lists them all.
#include <ATen/Parallel.h>
#include <ATen/core/dispatch/Dispatcher.h>
#include <torch/csrc/autograd/autograd.h>
#include <torch/nn/functional/pooling.h>

#include <algorithm>
#include <cstring>
#include <string>
#include <utility>

using at::Tensor;

namespace {

// tch asks for it after each call, and frees it.
thread_local char *last_error;

// An exception becomes the last error, and a result of zero.
template <typename Work> auto caught(Work work) {
    try {
        return work();
    } catch (const std::exception &exception) {
        last_error = strdup(exception.what());
        return decltype(work())();
    }
}

void give(Tensor **out, const Tensor &result) { *out = new Tensor(result); }
void give(Tensor **out, const std::vector<Tensor> &results) {
    for (const Tensor &result : results) give(out++, result);
}
template <typename... Each> void give(Tensor **out, const std::tuple<Each...> &results) {
    std::apply([&](const auto &...each) { (give(out++, each), ...); }, results);
}

Tensor or_none(const Tensor *tensor) { return tensor ? *tensor : Tensor(); }
template <typename T> std::optional<T> unless(bool is_absent, T value) { return is_absent ? std::nullopt : std::optional(value); }
at::Device device_of(int number) { return number < 0 ? at::Device(at::kCPU) : at::Device(at::kCUDA, number); }
at::TensorOptions options_of(int type, int device) { return at::dtype(at::ScalarType(type)).device(device_of(device)); }

// The quantised convolutions have no C++ declarations, and are called by name.
c10::IValue call_quantised(const std::string &name, const char *overload, std::vector<c10::IValue> stack) {
    c10::Dispatcher::singleton().findSchemaOrThrow(("quantized::" + name).c_str(), overload).callBoxed(&stack);
    return stack[0];
}

}  // namespace

// A list is two parameters, and one argument.
#define LIST(name) const int64_t *name##_start, int name##_count
#define L(name) at::IntArrayRef(name##_start, name##_count)
#define SPREAD(...) __VA_ARGS__
// A function that writes the tensors of `result` to its first parameter.
#define DEFINE(name, parameters, result) \
    void name(Tensor **out, SPREAD parameters) { caught([&] { give(out, result); }); }

#define POOL LIST(kernel), LIST(stride), LIST(padding)
#define POOL_ARGUMENTS L(kernel), L(stride), L(padding)
#define MAX_POOL POOL, LIST(dilation), int ceil
#define MAX_POOL_ARGUMENTS POOL_ARGUMENTS, L(dilation), ceil
#define AVG_POOL POOL, int ceil, int count_pads, int64_t divisor, uint8_t has_no_divisor
#define AVG_POOL_ARGUMENTS POOL_ARGUMENTS, ceil, count_pads, unless(has_no_divisor, divisor)
#define CONV Tensor *x, Tensor *w, Tensor *b, LIST(stride)
#define CONV_ARGUMENTS *x, *w, or_none(b), L(stride)

#define OF_ANY_RANK(n)                                                                                                      \
    DEFINE(atg_max_pool##n, (Tensor *x, MAX_POOL), at::max_pool##n(*x, MAX_POOL_ARGUMENTS))                                 \
    DEFINE(atg_max_pool##n##_with_indices, (Tensor *x, MAX_POOL), at::max_pool##n##_with_indices(*x, MAX_POOL_ARGUMENTS))   \
    DEFINE(atg_adaptive_avg_pool##n, (Tensor *x, LIST(size)), at::adaptive_avg_pool##n(*x, L(size)))                        \
    DEFINE(atg_adaptive_max_pool##n, (Tensor *x, LIST(size)), at::adaptive_max_pool##n(*x, L(size)))                        \
    DEFINE(atg_conv##n, (CONV, LIST(padding), LIST(dilation), int64_t groups),                                              \
           at::conv##n(CONV_ARGUMENTS, L(padding), L(dilation), groups))                                                    \
    DEFINE(atg_conv##n##_padding, (CONV, const char *padding, int length, LIST(dilation), int64_t groups),                  \
           at::conv##n(CONV_ARGUMENTS, std::string(padding, length), L(dilation), groups))                                  \
    DEFINE(atg_conv_transpose##n, (CONV, LIST(padding), LIST(extra), int64_t groups, LIST(dilation)),                       \
           at::conv_transpose##n(CONV_ARGUMENTS, L(padding), L(extra), groups, L(dilation)))

#define OF_TWO_OR_THREE_AXES(n)                                                                                             \
    DEFINE(atg_avg_pool##n, (Tensor *x, AVG_POOL), at::avg_pool##n(*x, AVG_POOL_ARGUMENTS))                                 \
    DEFINE(atg_avg_pool##n##_backward, (Tensor *dy, Tensor *x, AVG_POOL), at::avg_pool##n##_backward(*dy, *x, AVG_POOL_ARGUMENTS)) \
    DEFINE(atg_max_pool##n##_with_indices_backward, (Tensor *dy, Tensor *x, MAX_POOL, Tensor *indices),                     \
           at::max_pool##n##_with_indices_backward(*dy, *x, MAX_POOL_ARGUMENTS, *indices))                                  \
    DEFINE(atg__adaptive_avg_pool##n##_backward, (Tensor *dy, Tensor *x), at::_adaptive_avg_pool##n##_backward(*dy, *x))    \
    DEFINE(atg_adaptive_max_pool##n##_backward, (Tensor *dy, Tensor *x, Tensor *indices), at::adaptive_max_pool##n##_backward(*dy, *x, *indices))

extern "C" {

char *get_and_reset_last_err() { return std::exchange(last_error, nullptr); }
int at_get_num_threads() { return caught([] { return at::get_num_threads(); }); }
void at_set_num_threads(int count) { caught([&] { at::set_num_threads(count); }); }

Tensor *at_tensor_of_blob(void *data, const int64_t *shape, size_t rank, const int64_t *strides, size_t, int type, int device) {
    return caught([&] { return new Tensor(at::from_blob(data, {shape, rank}, {strides, rank}, options_of(type, device))); });
}
void at_free(Tensor *x) { delete x; }
void *at_data_ptr(Tensor *x) { return caught([&] { return x->data_ptr(); }); }
int at_defined(Tensor *x) { return x->defined(); }
int at_device(Tensor *x) { return x->is_cuda() ? x->get_device() : -1; }
int at_scalar_type(Tensor *x) { return int(x->scalar_type()); }
size_t at_dim(Tensor *x) { return x->dim(); }
void at_shape(Tensor *x, int64_t *shape) { std::ranges::copy(x->sizes(), shape); }
void at_copy_(Tensor *to, Tensor *from) { caught([&] { to->copy_(*from); }); }
at::Scalar *ats_int(int64_t value) { return new at::Scalar(value); }
at::Scalar *ats_float(double value) { return new at::Scalar(value); }
void ats_free(at::Scalar *value) { delete value; }

DEFINE(atg_empty_strided, (LIST(shape), LIST(strides), int type, int device), at::empty_strided(L(shape), L(strides), options_of(type, device)))
DEFINE(atg_to, (Tensor *x, int device), x->to(device_of(device)))
DEFINE(atg_contiguous, (Tensor *x), x->contiguous())
DEFINE(atg_set_requires_grad, (Tensor *x, int is_required), x->set_requires_grad(is_required))
DEFINE(atg_unsqueeze, (Tensor *x, int64_t axis), x->unsqueeze(axis))
DEFINE(atg_squeeze_dim, (Tensor *x, int64_t axis), x->squeeze(axis))
DEFINE(atg_abs, (Tensor *x), x->abs())
DEFINE(atg_pow_tensor_scalar, (Tensor *x, at::Scalar *power), x->pow(*power))
DEFINE(atg_remainder, (Tensor *x, at::Scalar *divisor), x->remainder(*divisor))
DEFINE(atg_norm_scalaropt_dim, (Tensor *x, at::Scalar *p, LIST(axes), int keeps_axes), at::norm(*x, *p, L(axes), keeps_axes))
DEFINE(atg_pad, (Tensor *x, LIST(pads), const char *mode, int length, double value, uint8_t has_no_value),
       at::pad(*x, L(pads), std::string(mode, length), unless(has_no_value, value)))
DEFINE(atg__make_per_tensor_quantized_tensor, (Tensor *x, double scale, int64_t zero), at::_make_per_tensor_quantized_tensor(*x, scale, zero))
DEFINE(atg__make_per_channel_quantized_tensor, (Tensor *x, Tensor *scales, Tensor *zeros, int64_t axis),
       at::_make_per_channel_quantized_tensor(*x, *scales, *zeros, axis))
DEFINE(atg_int_repr, (Tensor *x), x->int_repr())

OF_ANY_RANK(1d) OF_ANY_RANK(2d) OF_ANY_RANK(3d)
OF_TWO_OR_THREE_AXES(2d) OF_TWO_OR_THREE_AXES(3d)
DEFINE(atg_avg_pool1d, (Tensor *x, POOL, int ceil, int count_pads), at::avg_pool1d(*x, POOL_ARGUMENTS, ceil, count_pads))
DEFINE(atg_max_unpool2d, (Tensor *x, Tensor *indices, LIST(size)), at::max_unpool2d(*x, *indices, L(size)))
DEFINE(atg_max_unpool3d, (Tensor *x, Tensor *indices, LIST(size), LIST(stride), LIST(padding)), at::max_unpool3d(*x, *indices, L(size), L(stride), L(padding)))

// The rest are convict's own, and extras.rs declares them.

// An empty name stands for the build's default engine. False if the build lacks the one that is named.
bool convict_choose_kernels(bool onednn, const char *engine, size_t length) {
    // A warning would pass for the last words of a later crash.
    static struct : c10::WarningHandler { void process(const c10::Warning &) override {} } silence;
    c10::WarningUtils::set_warning_handler(&silence);
    static const at::QEngine usual = at::globalContext().qEngine();
    at::globalContext().setUserEnabledMkldnn(onednn);
    // Without oneDNN, a batch of 16 would get NNPACK, whose FFT rounds even a kernel of 1 unlike any sum.
    at::globalContext().setUserEnabledNNPACK(false);
    for (at::QEngine own : at::globalContext().supportedQEngines()) {
        const bool is_it = length ? !strcasecmp(c10::toString(own).c_str(), std::string(engine, length).c_str()) : own == usual;
        if (is_it) return at::globalContext().setQEngine(own), true;
    }
    return !length;
}

// Mirrors `Window` in extras.rs. Each list has a number for each of the `axes`.
struct Window {
    size_t axes;
    const int64_t *kernel, *stride, *padding, *dilation, *output_padding;
    int64_t groups;
    bool ceil_mode, is_transposed;
};
#define OF(list) at::IntArrayRef(window->list, window->axes)

#define LP_POOL(n) torch::nn::functional::detail::lp_pool##n(*x, p, OF(kernel), OF(stride), window->ceil_mode)
DEFINE(convict_lp_pool, (Tensor *x, const Window *window, int64_t p), window->axes == 1 ? LP_POOL(1d) : window->axes == 2 ? LP_POOL(2d) : LP_POOL(3d))

// tch's own call of autograd takes only a gradient of ones.
void convict_gradients(Tensor **out, Tensor *y, Tensor *dy, Tensor *const *operands, size_t count) {
    std::vector<Tensor> wanted;
    for (size_t nth = 0; nth < count; nth++) wanted.push_back(*operands[nth]);
    caught([&] { give(out, torch::autograd::grad({*y}, wanted, {*dy})); });
}

DEFINE(convict_convolution_backward, (Tensor *dy, Tensor *x, Tensor *w, Tensor *b, const Window *window, const std::array<bool, 3> *wanted),
       at::convolution_backward(*dy, *x, *w, b ? at::OptionalIntArrayRef(b->sizes()) : std::nullopt, OF(stride), OF(padding), OF(dilation),
                                window->is_transposed, OF(output_padding), window->groups, *wanted))

void convict_quantised_conv(Tensor **out, Tensor *x, Tensor *w, Tensor *b, const Window *window, bool has_relu, double scale, int64_t zero) {
    caught([&] {
        const std::string name = (window->is_transposed ? "conv_transpose" : "conv") + std::to_string(window->axes) + "d";
        std::vector<c10::IValue> parts = {*w, b ? c10::IValue(*b) : c10::IValue(), OF(stride), OF(padding), OF(dilation), window->groups};
        if (window->is_transposed) parts.insert(parts.begin() + 4, OF(output_padding));
        const c10::IValue packed = call_quantised(name + "_prepack", "", parts);
        const char *overload = window->axes > 1 && !window->is_transposed ? "new" : "";
        give(out, call_quantised(name + (has_relu ? "_relu" : ""), overload, {*x, packed, scale, zero}).toTensor());
    });
}
}
