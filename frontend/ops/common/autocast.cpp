// PyTorch's lists, with the operators that it makes of those on them.
#include "braze/autocast.hpp"

#include <map>
#include <sstream>

#include "frontend/ops/common/operands.hpp"
#include "support/fork.hpp"

namespace braze {

using namespace frontend;

namespace {

enum class Precision : uint8_t { unchanged, low, full, widest };

struct Rule {
  Precision on_cpu = Precision::unchanged, on_gpu = Precision::unchanged;
};

struct List {
  Rule rule;
  std::string_view names;
};

using enum Precision;
constexpr std::array lists{
    List{{low, low},
         "addmm attention_with_logsumexp baddbmm bmm conv1d conv2d conv3d conv_transpose1d conv_transpose2d "
         "conv_transpose3d einsum linalg::vecdot linear matmul mm multi_head_attention prelu "
         "scaled_dot_product_attention"},
    List{{low, widest}, "tensordot"},
    List{{unchanged, low}, "mv"},
    List{{full, full},
         "binary_cross_entropy binary_cross_entropy_with_logits cdist cross_entropy huber_loss kl_div l1_loss mse_loss "
         "nll_loss prod smooth_l1_loss"},
    List{{full, widest}, "grid_sample"},
    List{{full, unchanged},
         "adaptive_avg_pool3d adaptive_max_pool3d avg_pool3d cholesky_inverse cholesky_solve fft::fft fft::fft2 "
         "fft::fftn "
         "fft::hfft fft::ifft fft::ifft2 fft::ifftn fft::ihfft fft::irfft fft::irfft2 fft::irfftn fft::rfft fft::rfft2 "
         "fft::rfftn linalg::cholesky linalg::cholesky_ex linalg::cond linalg::eig linalg::eigh linalg::eigvals "
         "linalg::eigvalsh linalg::inv linalg::inv_ex linalg::lstsq linalg::matrix_rank linalg::qr linalg::solve "
         "linalg::svd linalg::svdvals max_pool3d polar stft trace view_as_complex"},
    List{{widest, unchanged}, "index_copy"},
    List{{unchanged, full},
         "acos asin cosh cosine_similarity cumprod cumsum erfinv exp expm1 group_norm interpolate layer_norm "
         "linalg::matrix_norm log log10 log1p log2 log_softmax logsumexp norm pdist pow reciprocal rms_norm rsqrt sinh "
         "softmax softplus sum tan"},
    List{{unchanged, widest}, "addcdiv addcmul atan2 dot index_put linalg::cross scatter_add vdot"},
};

using Rules = std::map<std::string, Rule, std::less<>>;

const Rules& rules() {
  return support::forever([] {
    Rules all;
    for (const auto& [rule, names] : lists) {
      std::istringstream words{std::string(names)};
      for (std::string name; words >> name;) all[name] = rule;
    }
    return all;
  });
}

bool is_eligible(const Tensor& x) { return x.defined() && !is_weak(x) && (x.dtype() == f32 || ir::is_half(x.dtype())); }

/// Undefined for those that stay as they are.
Tensors cast_by(const Rule& rule, const DType& low_type, const Tensors& given) {
  auto any_has = [&](const auto& property) {
    return std::ranges::any_of(given, [&](const Tensor& x) { return is_eligible(x) && property(x); });
  };
  const Precision precision = any_has([](const Tensor& x) { return x.device() != cpu; }) ? rule.on_gpu : rule.on_cpu;
  const bool is_mixed = any_has([&](const Tensor& x) { return x.dtype() != low_type; });
  const DType dtype = precision == full || (precision == widest && is_mixed) ? f32 : low_type;
  Tensors casts(given.size());
  auto holds_codes = [](const Tensor& x) { return x.defined() && !is_weak(x) && ir::is_integer(x.dtype()); };
  if (precision == low && std::ranges::any_of(given, holds_codes)) return casts;  // rounding would change their scales
  for (size_t i = 0; i < given.size() && precision != unchanged; ++i) {
    if (is_eligible(given[i]) && given[i].dtype() != dtype) casts[i] = cast(given[i], dtype);
  }
  return casts;
}

}  // namespace

bool frontend::has_autocast_rule(std::string_view name) { return rules().contains(name); }

void frontend::autocast(const char* name, const detail::Slots& arguments, DType low_type) {
  Tensors given;
  for (const Tensor* tensor : arguments.tensors) given.push_back(*tensor);
  const Tensors casts = enter(name, cast_by, rules().find(name)->second, low_type, given);
  for (size_t i = 0; i < casts.size(); ++i) {
    if (casts[i].defined()) Access::rebind(*arguments.tensors[i], Access::impl(casts[i]));
  }
}

Autocast::Autocast(DType dtype) : outer_(autocast_type()) {
  if (dtype != f32 && !ir::is_half(dtype)) fail("Autocast: needs bf16, f16 or f32, and got {}", to_string(dtype));
  autocast_type() = dtype;
}

Autocast::~Autocast() { autocast_type() = outer_; }

}  // namespace braze
