// Random numbers. They come from Philox. Unlike PyTorch, a seed gives other numbers; their distributions are the same.
#pragma once
#include "braze/tree.hpp"

#pragma GCC visibility push(default)
namespace braze {

/// A handle to a random state. Its copies share that, and threads that share it never draw the same numbers. A jitted
/// function may capture it or take it as an argument.
class Generator {
 public:
  explicit Generator(uint64_t seed = 0);

  void manual_seed(uint64_t seed);
  /// An `i64` tensor of two elements.
  Tensor get_state() const;
  void set_state(const Tensor& saved);

  BRAZE_FIELDS(state_)

 private:
  friend Generator default_generator();

  explicit Generator(std::shared_ptr<detail::TensorImpl> state);

  Tensor state_;
};

/// The one that serves when none is given. It starts from the system's entropy.
Generator default_generator();
void manual_seed(uint64_t seed);

struct RandomOptions {
  std::optional<Generator> generator{};
  std::optional<DType> dtype{};
  std::optional<Device> device{};
};
/// Uniform in [0, 1), and standard normal.
Tensor rand(const Shape& shape, const RandomOptions& options = {});
Tensor randn(const Shape& shape, const RandomOptions& options = {});
Tensor rand_like(const Tensor& x, const RandomOptions& options = {});
Tensor randn_like(const Tensor& x, const RandomOptions& options = {});
/// Uniform from `low` up to but not including `high`, after rounding too.
Tensor uniform_like(const Tensor& x, double low, double high, const RandomOptions& options = {});
/// From `low`, or 0, up to but not including `high`.
Tensor randint(const Dim& high, const Shape& shape, const RandomOptions& options = {});
Tensor randint(const Dim& low, const Dim& high, const Shape& shape, const RandomOptions& options = {});
Tensor randint_like(const Tensor& x, const Dim& low, const Dim& high, const RandomOptions& options = {});
Tensor randperm(const Dim& count, const RandomOptions& options = {});

struct GeneratorOptions {
  std::optional<Generator> generator{};
};
/// The two broadcast. It has the dtype of the first that is not a number.
Tensor normal(const Tensor& mean, const Tensor& std, const GeneratorOptions& options = {});
Tensor bernoulli(const Tensor& probabilities, const GeneratorOptions& options = {});
/// Returns `x` itself unless it is training.
Tensor dropout(const Tensor& x, double p = 0.5, bool training = true, const GeneratorOptions& options = {});

struct MultinomialOptions {
  bool replacement = false;
  std::optional<Generator> generator{};
};
/// Positions along the last dimension, in proportion to the weights.
Tensor multinomial(const Tensor& weights, const Dim& num_samples, const MultinomialOptions& options = {});

}  // namespace braze
#pragma GCC visibility pop
