// Making and comparing tensors in tests.
#pragma once
#include <braze/braze.hpp>
#include <limits>
#include <utility>

#include "harness/catch.hpp"

namespace bz = braze;
using bz::Tensor;

namespace test {

inline constexpr double inf = std::numeric_limits<double>::infinity();
inline constexpr double nan = std::numeric_limits<double>::quiet_NaN();
inline constexpr std::array all_dtypes{bz::boolean, bz::u8,  bz::i8,   bz::i16, bz::i32,
                                       bz::i64,     bz::f16, bz::bf16, bz::f32, bz::f64};

/// Where the inputs of a test go: the CPU, or with BRAZE_TEST_DEVICE=cuda the first GPU.
bz::Device& device();
/// With BRAZE_TEST_SHARE=n, one in n of the cases of a long list is taken.
bool is_taken(uint64_t number);

/// What `action` gives when the inputs that it makes are on the CPU.
template <class Action>
auto on_cpu(const Action& action) {
  const std::shared_ptr<void> restore(nullptr,
                                      [before = std::exchange(device(), bz::cpu)](void*) { device() = before; });
  return action();
}

/// These fill their tensors in plain C++, with no kernel.
Tensor make(const std::vector<double>& values, bz::DType dtype = bz::f32, const bz::Shape& shape = {-1});
Tensor normal(const bz::Shape& shape, uint64_t seed = 0, bz::DType dtype = bz::f32);
/// Whole numbers in [low, high].
Tensor integers(const bz::Shape& shape, int64_t low, int64_t high, uint64_t seed = 0, bz::DType dtype = bz::i64);

/// The first difference in words, or nothing. NaN equals NaN. The tolerance is relative above 1 and absolute below.
std::string difference(const Tensor& got, const std::vector<double>& want, double tolerance = 0);
/// Of dtype and shape too. A template, so that a list in braces is never taken for a tensor.
template <std::same_as<Tensor> T>
std::string difference(const Tensor& got, const T& want, double tolerance = 0);
bool same_bits(const Tensor& a, const Tensor& b);

/// What the braze::Error that `action` throws says, if it lacks any of `parts`; and nothing if it has them all.
std::string unlike_error(const std::function<void()>& action, std::initializer_list<std::string_view> parts);

/// Operators run in the interpreter while it exists.
struct Interpreting {
  Interpreting() { bz::set_interpret(true); }
  Interpreting(const Interpreting&) = delete;
  Interpreting& operator=(const Interpreting&) = delete;
  ~Interpreting() { bz::set_interpret(false); }
};

class Threads {
 public:
  explicit Threads(int count) { bz::set_num_threads(count); }
  Threads(const Threads&) = delete;
  Threads& operator=(const Threads&) = delete;
  ~Threads() { bz::set_num_threads(before_); }

 private:
  int before_ = bz::get_num_threads();
};

template <class Body, class... Args>
auto interpret(const Body& body, const Args&... args) {
  const Interpreting scope;
  return body(args...);
}

enum class Mode : uint8_t { eager, interpreted, jit, dynamic };

/// Calls `body` in one of the ways that must all agree.
template <class Body, class... Args>
auto run(Mode mode, const Body& body, const Args&... args) {
  if (mode == Mode::eager) return body(args...);
  if (mode == Mode::interpreted) return interpret(bz::jit(body), args...);
  return bz::jit(body, {.dynamic = mode == Mode::dynamic})(args...);
}

}  // namespace test

#define EACH_MODE GENERATE(test::Mode::eager, test::Mode::interpreted, test::Mode::jit, test::Mode::dynamic)
#define CHECK_HOLDS(...) CHECK(test::difference(__VA_ARGS__) == "")
#define CHECK_ERROR(expression, ...) CHECK(test::unlike_error([&] { (void)(expression); }, {__VA_ARGS__}) == "")
