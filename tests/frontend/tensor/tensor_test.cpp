#include "harness/tensors.hpp"

using test::make;
using Strides = std::vector<int64_t>;

TEST_CASE("views have PyTorch's strides and share their storage", "[operators]") {
  const Tensor x = bz::reshape(bz::arange(24), {2, 3, 4});
  CHECK(x.strides() == Strides{12, 4, 1});
  CHECK(bz::permute(x, {2, 0, 1}).strides() == Strides{1, 12, 4});
  CHECK(bz::expand(bz::select(x, 1, 0), {5, -1, 4}).strides() == Strides{0, 12, 1});
  CHECK(bz::slice(x, -1, 1, {}, 2).strides() == Strides{12, 4, 2});
  CHECK(bz::slice(x, -1, 1).data_ptr<int64_t>() == x.data_ptr<int64_t>() + 1);
  CHECK(bz::reshape(bz::slice(x, 2, 0, 2), {6, 2}).strides() == Strides{4, 1});
  CHECK(bz::reshape(bz::permute(x, {2, 0, 1}), {2, 2, 6}).strides() == Strides{2, 1, 4});
  CHECK(bz::flatten(bz::transpose(x, 0, 1)).data_ptr() != x.data_ptr());
  CHECK(bz::contiguous(x).data_ptr() == x.data_ptr());
  CHECK(x.to(bz::i64).data_ptr() == x.data_ptr());
  CHECK_FALSE(bz::transpose(x, 0, 1).is_contiguous());
  CHECK(bz::transpose(bz::slice(x, 0, 1), 0, 1).is_contiguous());
  CHECK(x.size(-1) == 4);
  CHECK(x.numel() == 24);
  CHECK(x.device() == bz::cpu);
}

TEST_CASE("from_blob shares the caller's memory, and keeps its owner", "[operators]") {
  auto memory = std::make_shared<std::array<int16_t, 4>>(std::array<int16_t, 4>{1, 3, 2, 4});
  const std::weak_ptr<void> watch = memory;
  Tensor row = bz::select(bz::from_blob(memory->data(), {2, 2}, {.strides = {1, 2}, .owner = memory}), 0, 1);
  row += 10;
  CHECK(*memory == std::array<int16_t, 4>{1, 13, 2, 14});
  memory.reset();
  CHECK_HOLDS(row, {13, 14});
  row = {};
  CHECK(watch.expired());

  const std::array<uint16_t, 2> halves{0x3c00, 0xc000};
  CHECK_HOLDS(bz::from_blob(halves.data(), {2}, bz::f16) * 2, {2, -4});
  const std::array<uint8_t, 3> flags{0, 1, 255};
  CHECK_HOLDS(bz::sum(bz::from_blob(flags.data(), {3}, bz::boolean)), {2});
}

TEST_CASE("elements go in and come out in C++ types", "[operators]") {
  CHECK(bz::tensor({true, false}).to_vector<bool>() == std::vector{true, false});
  CHECK(bz::tensor(std::vector{true, false}).dtype() == bz::boolean);
  CHECK(bz::tensor(std::vector<double>{1, 2, 3, 4}, {2, -1}).shape() == bz::Shape{2, 2});
  CHECK(bz::tensor<int64_t>({(int64_t{1} << 60) + 1}).item<int64_t>() == (int64_t{1} << 60) + 1);
  CHECK(make({2.75}, bz::bf16).item<int>() == 2);
  CHECK(bz::tensor<float>({}).shape() == bz::Shape{0});
}

TEST_CASE("a bad argument is an error that names the operator and the values", "[operators]") {
  const Tensor x = bz::ones({2, 3});
  const Tensor whole = bz::ones({2, 3}, {bz::i64});
  std::array<float, 4> memory{};
  CHECK_ERROR(x + bz::ones({2}), "add: ", "[2, 3] and [2]");
  CHECK_ERROR(x * Tensor(), "mul: ", "undefined");
  CHECK_ERROR(x & x, "bitwise_and: ", "f32");
  CHECK_ERROR(-(x > 0), "neg: ", "boolean");
  CHECK_ERROR(bz::where(x, 1, 2), "where: ", "f32");
  CHECK_ERROR(bz::clamp(x, {}, {}), "clamp: ", "at least one");
  CHECK_ERROR(bz::pow(whole, -1), "pow: ", "-1");
  CHECK_ERROR(bz::sum(x, 2), "sum: ", "dimension 2", "-2 to 1");
  CHECK_ERROR(bz::sum(x, {0, -2}), "sum: ", "twice", "[0, -2]");
  CHECK_ERROR(bz::mean(whole), "mean: ", "i64");
  CHECK_ERROR(bz::argmax(x, {0, 1}), "argmax: ", "[0, 1]");
  CHECK_ERROR(bz::softmax(whole, 0), "softmax: ", "i64");
  CHECK_ERROR(bz::softmax(x, -3), "softmax: ", "dimension -3");
  CHECK_ERROR(bz::layer_norm(x, {2}), "layer_norm: ", "[2]", "[2, 3]");
  CHECK_ERROR(bz::layer_norm(x, {3}, {.weight = x}), "layer_norm: ", "weight is f32[2, 3]");
  CHECK_ERROR(bz::reshape(x, {4, -1}), "reshape: ", "[2, 3]", "[4, -1]");
  CHECK_ERROR(bz::reshape(x, {-1, -1}), "reshape: ", "[-1, -1]");
  CHECK_ERROR(bz::permute(x, {0}), "permute: ", "[0]", "[2, 3]");
  CHECK_ERROR(bz::expand(x, {4, 3}), "expand: ", "[2, 3]", "[4, 3]");
  CHECK_ERROR(bz::unsqueeze(x, 3), "unsqueeze: ", "dimension 3");
  CHECK_ERROR(bz::select(x, 1, -4), "select: ", "index -4", "size 3");
  CHECK_ERROR(bz::slice(x, 0, 0, 1, 0), "slice: ", "step");
  CHECK_ERROR(bz::cat({x, bz::ones({2, 2})}), "cat: ", "[2, 3] and [2, 2]");
  CHECK_ERROR(bz::gather(x, 0, x), "gather: ", "f32");
  CHECK_ERROR(bz::gather(x, 0, bz::ones({1, 4}, {bz::i64})), "gather: ", "[1, 4]", "[2, 3]");
  CHECK_ERROR(bz::index_select(x, 0, whole), "index_select: ", "[2, 3]");
  CHECK_ERROR(bz::scatter_add(x, 0, whole, whole), "scatter_add: ", "i64", "f32");
  CHECK_ERROR(bz::scatter(x, 0, whole, bz::ones({1, 3})), "scatter: ", "source of shape [1, 3]");
  CHECK_ERROR(bz::zeros({2, -3}), "zeros: ", "[2, -3]");
  CHECK_ERROR(bz::full({1}, 300, {bz::u8}), "full: ", "300", "u8");
  CHECK_ERROR(bz::clamp(x.to(bz::u8), 0, 256), "clamp: ", "256", "u8");
  CHECK_ERROR(bz::clamp_max(x.to(bz::i8), 255), "clamp_max: ", "255", "i8");
  CHECK_ERROR(bz::where(x > 0, x.to(bz::u8), 300), "where: ", "300", "u8");
  CHECK_ERROR(x * SIZE_MAX, "18446744073709551615", "i64");
  CHECK_ERROR(bz::arange(3, 1), "arange: ", "from 3 to 1");
  CHECK_ERROR(bz::tensor({1, 2, 3}, {2}), "tensor: ", "3 elements", "[2]");
  CHECK_ERROR(bz::from_blob(memory.data(), {2, 2}, {.strides = {1}}), "from_blob: ", "[1]");
  CHECK_ERROR(bz::from_blob(static_cast<float*>(nullptr), {1}), "from_blob: ", "null");
  CHECK_ERROR(x.size(2), "size: ", "[2, 3]", "2");
  CHECK_ERROR(x.item<float>(), "item: ", "[2, 3]");
  CHECK_ERROR(x.data_ptr<double>(), "data_ptr: ", "f32", "f64");
  CHECK_ERROR(bz::from_blob(std::as_const(memory).data(), {4}).data_ptr<float>(), "data_ptr: ", "read-only");
}

TEST_CASE("allclose allows what its tolerances say, and reads values", "[operators]") {
  const Tensor x = test::make({1, test::nan});
  CHECK(bz::allclose(x, x + 1e-6, {.equal_nan = true}));
  CHECK(!bz::allclose(x, x + 1e-4, {.equal_nan = true}));
  CHECK(!bz::allclose(x, x));
  CHECK_ERROR(bz::jit([](const Tensor& t) { return bz::allclose(t, t); })(x), "allclose: ", "while tracing");
}

TEST_CASE("a number among the indices selects, as in Python", "[operators]") {
  const Tensor x = bz::reshape(bz::arange(24), {2, 3, 4});
  const Tensor columns = bz::tensor({0, 1});
  CHECK_HOLDS(bz::index(x, {1, {}, columns}), bz::slice(bz::select(x, 0, 1), 1, 0, 2));
  CHECK_HOLDS(bz::index(x, {{}, -1, columns}), bz::slice(bz::select(x, 1, -1), 1, 0, 2));
  CHECK_HOLDS(bz::index(x, {1, {}, 2}), {14, 18, 22});
}

TEST_CASE("sizes too large for memory or for 64 bits are errors that name the operator", "[operators]") {
  constexpr int64_t most = std::numeric_limits<int64_t>::max();
  const Tensor x = bz::ones({3});
  CHECK_ERROR(bz::pad(x, {most, most}), "pad: ", "too large");
  CHECK_ERROR(bz::repeat(x, {int64_t{1} << 55}), "repeat: ", "out of memory");
  CHECK_ERROR(bz::chunk(bz::ones({0}), most), "chunk: ", "too many");
  CHECK_ERROR(bz::unbind(bz::empty({int64_t{1} << 40, 0})), "unbind: ", "too many");
  CHECK_ERROR(bz::repeat_interleave(x, bz::tensor<int64_t>({most, most, 2})), "repeat_interleave: ", "do not add up");
}

TEST_CASE("a GPU that is not there is a clear error", "[operators]") {
  const bz::Device absent = bz::cuda(bz::cuda_device_count());
  const char* cause = absent.index == 0 ? "CUDA" : "there is no";
  CHECK_ERROR(bz::ones({2}).to(absent), "to: ", cause);
  CHECK_ERROR(bz::zeros({2}, {.device = absent}), "zeros: ", cause);
  CHECK_ERROR(bz::jit([&] { return bz::rand({2}, {.device = absent}); })(), "rand: ", cause);
}

TEST_CASE("logspace of integers truncates its bounds, as PyTorch does", "[operators]") {
  CHECK_HOLDS(bz::logspace(4.3, 1.5, 4, {.base = 3, .dtype = bz::i64}), {81, 27, 9, 3});
  CHECK_HOLDS(bz::logspace(2.9, 2.9, 1, {.base = 3, .dtype = bz::i64}), {24});
}
