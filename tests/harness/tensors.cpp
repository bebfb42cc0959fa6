#include "harness/tensors.hpp"

#include <cmath>
#include <cstring>
#include <random>
#include <sstream>

#include "ir/graph/scalar.hpp"
#include "runtime/host/settings.hpp"
#include "support/diagnostics.hpp"
#include "support/environment.hpp"

namespace test {
namespace {

Tensor fill(const bz::Shape& shape, bz::DType dtype, const std::function<double()>& next) {
  const Tensor made = bz::empty(shape, {dtype});
  auto* bytes = static_cast<std::byte*>(made.data_ptr());
  for (int64_t i = 0, count = static_cast<int64_t>(made.numel()); i < count; ++i) {
    bz::ir::Scalar::from_real(next(), dtype).store(bytes + i * itemsize(dtype));
  }
  return made.to(device());
}

std::string type_of(const Tensor& tensor) {
  std::ostringstream text;
  text << tensor.dtype() << tensor.shape();
  return text.str();
}

}  // namespace

bz::Device& device() {
  static bz::Device chosen = bz::support::environment("BRAZE_TEST_DEVICE") == "cuda" ? bz::cuda() : bz::cpu;
  return chosen;
}

bool is_taken(uint64_t number) {
  const std::string_view share = bz::support::environment("BRAZE_TEST_SHARE");
  return share.empty() || number % std::stoull(std::string(share)) == 0;
}

Tensor make(const std::vector<double>& values, bz::DType dtype, const bz::Shape& shape) {
  return bz::reshape(fill({values.size()}, dtype, [next = values.begin()]() mutable { return *next++; }), shape);
}

Tensor normal(const bz::Shape& shape, uint64_t seed, bz::DType dtype) {
  std::mt19937_64 engine(seed);
  std::normal_distribution<double> draw;
  return fill(shape, dtype, [&] { return draw(engine); });
}

Tensor integers(const bz::Shape& shape, int64_t low, int64_t high, uint64_t seed, bz::DType dtype) {
  std::mt19937_64 engine(seed);
  return fill(shape, dtype,
              [&] { return static_cast<double>(low + static_cast<int64_t>(engine() % (high - low + 1))); });
}

std::string difference(const Tensor& got, const std::vector<double>& want, double tolerance) {
  const std::vector<double> values = got.to_vector<double>();
  if (values.size() != want.size()) return fmt::format("{} has not {} elements", type_of(got), want.size());
  for (size_t i = 0; i < want.size(); ++i) {
    const bool is_close =
        std::isfinite(want[i]) && std::abs(values[i] - want[i]) <= tolerance * std::max(1.0, std::abs(want[i]));
    if (values[i] == want[i] || is_close || (std::isnan(values[i]) && std::isnan(want[i]))) continue;
    return fmt::format("element {} of {} is {}, not {}", i, type_of(got), values[i], want[i]);
  }
  return "";
}

template <std::same_as<Tensor> T>
std::string difference(const Tensor& got, const T& want, double tolerance) {
  if (type_of(got) != type_of(want)) return fmt::format("{} is not {}", type_of(got), type_of(want));
  if (got.dtype() == bz::i64 && got.to_vector<int64_t>() != want.template to_vector<int64_t>()) {
    return "i64 elements differ. " + difference(got, want.template to_vector<double>());
  }
  return difference(got, want.template to_vector<double>(), bz::is_floating_point(got.dtype()) ? tolerance : 0);
}
template std::string difference(const Tensor&, const Tensor&, double);

bool same_bits(const Tensor& a, const Tensor& b) {
  return type_of(a) == type_of(b) &&
         std::memcmp(bz::contiguous(a.to(bz::cpu)).data_ptr(), bz::contiguous(b.to(bz::cpu)).data_ptr(),
                     static_cast<size_t>(a.numel()) * itemsize(a.dtype())) == 0;
}

std::string unlike_error(const std::function<void()>& action, std::initializer_list<std::string_view> parts) {
  try {
    action();
    bz::synchronize(device());
  } catch (const bz::Error& error) {
    const std::string_view message = error.what();
    auto is_there = [&](std::string_view part) { return message.find(part) != std::string_view::npos; };
    return std::ranges::all_of(parts, is_there) && !is_there("internal error") ? "" : error.what();
  }
  return "nothing was thrown";
}

}  // namespace test
