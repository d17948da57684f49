// `torch::nn::functional::lp_pool` lives in a header, so no library exports it.
#include <torch/nn/functional/pooling.h>

#include <string>

// A new tensor, or null and an error that lasts until the next call. `kernel` and `stride` have a value for each spatial axis.
extern "C" torch::Tensor *convict_lp_pool(const torch::Tensor *x, double p, const int64_t *kernel, const int64_t *stride,
                                          bool ceil_mode, const char **error) {
    namespace F = torch::nn::functional::detail;
    static std::string text;
    const at::IntArrayRef k(kernel, x->dim() - 2), s(stride, x->dim() - 2);
    try {
        if (k.size() == 1) return new torch::Tensor(F::lp_pool1d(*x, p, k, s, ceil_mode));
        if (k.size() == 2) return new torch::Tensor(F::lp_pool2d(*x, p, k, s, ceil_mode));
        return new torch::Tensor(F::lp_pool3d(*x, p, k, s, ceil_mode));
    } catch (const std::exception &exception) {
        text = exception.what();
        *error = text.c_str();
        return nullptr;
    }
}
