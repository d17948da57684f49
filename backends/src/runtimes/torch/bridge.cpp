// The only code that is built against libtorch. A convict worker loads it and passes it calls that are already mapped.
#include <ATen/Parallel.h>
#include <torch/nn/functional/pooling.h>

#include <string>

namespace {

// These mirror abi.rs.
constexpr size_t MAX_RANK = 5;
struct View {
    void *data;
    size_t rank;
    int64_t shape[MAX_RANK], strides[MAX_RANK];
};
enum class Function : uint32_t {
    MaxPool, MaxPoolWithIndices, AvgPool, Conv, ConvTranspose, LpPool, PowersPooled, AdaptiveAvgPool, AdaptiveMaxPool, Norm, MaxUnpool
};
struct Call {
    Function function;
    int32_t element_type;
    bool cuda, onednn;
    int32_t threads;
    View x, weight, bias;
    int64_t kernel[3], stride[3], padding[3], dilation[3], output_padding[3], output_size[3], p, groups;
    bool ceil_mode, count_include_pad;
};
struct Reply {
    View y, indices;
    const char *error;
    size_t error_len;
};

at::ScalarType scalar_type(int32_t onnx) {
    switch (onnx) {
        case 1: return at::kFloat;
        case 2: return at::kByte;
        case 3: return at::kChar;
        case 10: return at::kHalf;
        case 11: return at::kDouble;
        case 16: return at::kBFloat16;
        default: throw std::invalid_argument("the bridge is not implemented for this element type");
    }
}

at::Tensor borrow(const Call &call, const View &view, at::ScalarType type) {
    if (!view.data) return {};
    const at::Tensor tensor = at::from_blob(view.data, {view.shape, view.rank}, {view.strides, view.rank}, at::dtype(type));
    if (!call.cuda) return tensor;
    // A plain copy would make a tensor with gaps dense, and so choose another kernel.
    return at::empty_strided(tensor.sizes(), tensor.strides(), tensor.options().device(at::kCUDA)).copy_(tensor);
}

// The 1-D, 2-D or 3-D form of a function.
#define BY_RANK(name, ...) (axes == 1 ? name##1d(__VA_ARGS__) : axes == 2 ? name##2d(__VA_ARGS__) : name##3d(__VA_ARGS__))

std::tuple<at::Tensor, at::Tensor> run(const Call &call) {
    const at::ScalarType type = scalar_type(call.element_type);
    const at::Tensor x = borrow(call, call.x, type), b = borrow(call, call.bias, type);
    const at::Tensor w = borrow(call, call.weight, call.function == Function::MaxUnpool ? at::kLong : type);
    const size_t axes = call.x.rank - 2;
    const at::IntArrayRef k(call.kernel, axes), s(call.stride, axes), p(call.padding, axes), d(call.dilation, axes);
    const at::IntArrayRef extra(call.output_padding, axes), size(call.output_size, axes);
    const std::vector<int64_t> ones(axes, 1), all = {2, 3, 4};
    const bool ceil = call.ceil_mode;
    const auto only = [](const at::Tensor &y) { return std::tuple(y, at::Tensor()); };
    switch (call.function) {
        case Function::MaxPool: return only(BY_RANK(at::max_pool, x, k, s, p, d, ceil));
        case Function::MaxPoolWithIndices:
            return (axes == 1 ? at::max_pool1d_with_indices : axes == 2 ? at::max_pool2d_with_indices : at::max_pool3d_with_indices)(x, k, s, p, d, ceil);
        case Function::AvgPool: return only(BY_RANK(at::avg_pool, x, k, s, p, ceil, call.count_include_pad));
        case Function::Conv: return only(BY_RANK(at::conv, x, w, b, s, p, d, call.groups));
        case Function::ConvTranspose: return only(BY_RANK(at::conv_transpose, x, w, b, s, p, extra, call.groups, d));
        case Function::LpPool: return only(BY_RANK(torch::nn::functional::detail::lp_pool, x, call.p, k, s, ceil));
        case Function::PowersPooled: {
            const at::Tensor powers = x.abs().pow(call.p);
            const at::Tensor sums = axes == 1 ? at::avg_pool2d(powers.unsqueeze(2), {1, k[0]}, {1, s[0]}, {0, p[0]}, ceil, true, 1).squeeze(2)
                                  : axes == 2 ? at::avg_pool2d(powers, k, s, p, ceil, true, 1)
                                              : at::avg_pool3d(powers, k, s, p, ceil, true, 1);
            return only(sums.pow(1.0 / call.p));
        }
        case Function::AdaptiveAvgPool: return only(BY_RANK(at::adaptive_avg_pool, x, ones));
        case Function::AdaptiveMaxPool: return only(std::get<0>(BY_RANK(at::adaptive_max_pool, x, ones)));
        case Function::Norm: return only(at::norm(x, call.p, at::IntArrayRef(all.data(), axes), true));
        case Function::MaxUnpool: {
            const at::Tensor indices = w.remainder(std::max<int64_t>(c10::multiply_integers(size), 1));
            if (axes == 1) return only(at::max_unpool2d(x.unsqueeze(3), indices.unsqueeze(3), {size[0], 1}).squeeze(3));
            return only(axes == 2 ? at::max_unpool2d(x, indices, size) : at::max_unpool3d(x, indices, size, s, p));
        }
    }
    throw std::invalid_argument("the bridge is not implemented for this function");
}

// Moves `tensor` to the host, and describes it.
View view(const Call &call, at::Tensor &tensor) {
    if (!tensor.defined()) return {};
    if (call.cuda && !tensor.is_cuda()) throw std::runtime_error("the result was computed on the CPU, not on the GPU");
    tensor = tensor.cpu().contiguous();
    // An empty tensor has a null pointer, which would read as "absent".
    View view = {tensor.numel() ? tensor.data_ptr() : &tensor, std::min<size_t>(tensor.dim(), MAX_RANK)};
    std::copy_n(tensor.sizes().begin(), view.rank, view.shape);
    return view;
}

}  // namespace

// Runs `call` and hands the result to `done`, exactly once.
extern "C" void convict_torch_call(const Call &call, void *context, void (*done)(void *, const Reply &)) {
    at::Tensor y, indices;
    std::string error;
    Reply reply;
    try {
        if (at::get_num_threads() != call.threads) at::set_num_threads(call.threads);
        at::globalContext().setUserEnabledMkldnn(call.onednn);
        // Without oneDNN, a batch of 16 would get NNPACK, whose FFT rounds even a kernel of 1 unlike any sum.
        at::globalContext().setUserEnabledNNPACK(false);
        std::tie(y, indices) = run(call);
        reply = {view(call, y), view(call, indices)};
    } catch (const std::exception &exception) {
        error = exception.what();
        reply = {{}, {}, error.c_str(), error.size()};
    }
    done(context, reply);
}
