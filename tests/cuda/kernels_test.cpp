// Each form of CUDA kernel against the interpreter, at sizes on both sides of a warp, a pack, a block and a tile.
#include <numeric>

#include "fusion/gpu_tuning.hpp"
#include "harness/gpu.hpp"

using test::check_on_gpu;
using test::integers;
using test::normal;

TEST_CASE("elementwise work, packed or not", "[cuda]") {
  auto body = [](const Tensor& x, const Tensor& y) { return bz::tanh(x) * y + 1.0 / 3; };
  const auto function = bz::jit(body, {.dynamic = true});
  for (const int size : {0, 1, 31, 1024, 1027, 70'000}) {
    const Tensor x = normal({size + 1}), y = normal({size}, 1);
    for (const int start : {0, 1}) {
      const Tensor window = bz::narrow(x.to(bz::cuda()), 0, start, size);
      CHECK_HOLDS(function(window, y.to(bz::cuda())), test::interpret(body, bz::narrow(x, 0, start, size), y), 1e-6);
    }
  }
  for (const bz::DType dtype : {bz::bf16, bz::f16, bz::f64, bz::u8}) {
    check_on_gpu([](const Tensor& x, const Tensor& bias) { return bz::where(x > bias, x, x * bias).to(bz::i64); },
                 integers({40, 64}, 0, 9, 0, dtype), integers({64}, 0, 9, 1, dtype));
  }
}

TEST_CASE("constants keep their bits", "[cuda]") {
  auto body = [](const Tensor& x) {
    return bz::stack({x * (1.0 / 3), x * 1e-42, bz::where(x > 0, -0.0, x), bz::where(x > 0, -test::inf, x), x * 1e30});
  };
  for (const bz::DType dtype : {bz::f32, bz::f64, bz::bf16}) {
    const Tensor x = normal({9}, 0, dtype);
    CHECK(test::same_bits(bz::jit(body)(x.to(bz::cuda())), test::interpret(body, x)));
  }
  check_on_gpu([](const Tensor& x) { return bz::where(x > 0, test::nan, x); }, normal({9}));
  check_on_gpu([](const Tensor& x) { return x + INT64_MIN; }, integers({3}, 0, 9));
}

TEST_CASE("transposes go through tiles, ragged ones too", "[cuda]") {
  for (const auto& [rows, columns] : {std::pair(64, 32), {33, 95}}) {
    check_on_gpu([](const Tensor& x, const Tensor& y) { return bz::transpose(x, 1, 2) + y; },
                 normal({2, rows, columns}), normal({2, columns, rows}, 1));
  }
}

TEST_CASE("rows are shared by a warp or a block", "[cuda]") {
  auto body = [](const Tensor& x) { return std::tuple(bz::softmax(x, -1), bz::argmax(x, -1), bz::var(x, -1)); };
  for (const auto& [rows, length] : {std::pair(300, 3), {70, 100}, {70, 1000}, {3, 5001}, {64, 8200}})
    check_on_gpu(body, normal({rows, length}));
}

TEST_CASE("rows of any length and alignment, from several in a warp to one over a vocabulary", "[cuda]") {
  auto body = [](const Tensor& x) { return bz::log_softmax(x, -1); };
  const auto symbolic = bz::jit(body, {.dynamic = true});
  for (const auto& [rows, length] : {std::pair(1030, 5), {1030, 16}, {530, 49}, {9, 1027}, {2, 50'257}}) {
    CAPTURE(length);
    const auto exact = bz::jit(body);
    const Tensor all = normal({rows * length + 3});
    for (const int start : {0, 3}) {
      auto window = [&, shape = bz::Shape{rows, length}](const Tensor& x) {
        return bz::reshape(bz::narrow(x, 0, start, shape[0] * shape[1]), shape);
      };
      const Tensor want = test::interpret(body, window(all));
      CHECK_HOLDS(exact(window(all.to(bz::cuda()))), want, 1e-5);
      CHECK_HOLDS(symbolic(window(all.to(bz::cuda()))), want, 1e-5);
    }
  }
}

TEST_CASE("every size in the table of tiles and launches gives the same results", "[cuda]") {
  auto body = [](const Tensor& x, const Tensor& weight) {
    const Tensor heads = bz::narrow(bz::narrow(x, 0, 0, 70), 1, 0, 16);
    auto loss = [&](const Tensor& each) {
      return bz::sum(bz::sin(bz::layer_norm(x, {x.size(1)}, {.weight = each}))) / 100;
    };
    return std::tuple(bz::grad(loss)(weight), bz::cumsum(x, 0), bz::sum(x, 0) / 100,
                      bz::scaled_dot_product_attention(heads, heads, heads));
  };
  for (const auto end : {&bz::fusion::GpuTuning::Row::least, &bz::fusion::GpuTuning::Row::most}) {
    bz::fusion::GpuTuning tuning;
    for (const auto& row : bz::fusion::GpuTuning::rows) tuning.*row.field = row.*end;
    const test::GpuTuningScope scope(to_string(tuning));
    check_on_gpu(body, normal({1100, 72}), normal({72}, 1));
  }
  for (const auto& [settings, message] :
       {std::pair("blocks=128", "no setting `blocks`"), {"block=100", "from 128 to 512"}, {"block", "power of two"}}) {
    const test::GpuTuningScope scope(settings);
    CHECK_ERROR(check_on_gpu(bz::neg, normal({3})), "BRAZE_GPU_TUNING", message);
  }
}

TEST_CASE("many kinds of reduction fit beside a row that fills shared memory", "[cuda]") {
  auto body = [](const Tensor& x) {
    const Tensor shares = bz::softmax(x, 1), wide = x.to(bz::f64), whole = (x * 100).to(bz::i64);
    const Tensor others = bz::amax(wide, 1) + bz::amin(wide, 1) + bz::amin(x, 1) + bz::amax(whole, 1) +
                          bz::amin(whole, 1) + bz::sum(whole, 1);
    return shares * bz::unsqueeze(others, 1).to(bz::f32);
  };
  check_on_gpu(body, normal({64, 12'032}));
}

TEST_CASE("few long rows, columns and whole tensors are split, and joined atomically", "[cuda]") {
  auto body = [](const Tensor& x) { return std::tuple(bz::sum(x), bz::amax(x, 0), bz::sum(x, 0), bz::amin(x, 1)); };
  for (const bz::DType dtype : {bz::f32, bz::i8, bz::boolean}) {
    check_on_gpu(body, integers({2, 50'001}, -3, 3, 0, dtype));
    check_on_gpu(body, integers({1500, 37}, -3, 3, 0, dtype));
  }
  Tensor with_nan = normal({60'000});
  bz::select(with_nan, 0, 41'234).fill_(test::nan);
  check_on_gpu([](const Tensor& x) { return bz::amax(x); }, with_nan);
  CHECK(bz::sum(bz::full({70'000}, 1e-44, {.device = bz::cuda()})).item<float>() == 70'000 * 1e-44F);
}

TEST_CASE("scans run along a row together, and down columns apart", "[cuda]") {
  auto body = [](const Tensor& x) { return std::tuple(bz::cumsum(x, 1), bz::cummax(x, 1), bz::cumsum(x, 0)); };
  for (const auto& [rows, length] : {std::pair(5, 70), {3, 777}, {1, 9001}}) check_on_gpu(body, normal({rows, length}));
}

TEST_CASE("sorts are stable, within a tile and across tiles", "[cuda]") {
  auto body = [](const Tensor& x) { return std::tuple(bz::sort(x), bz::topk(x, 1 + x.size(1) / 3)); };
  const auto function = bz::jit(body, {.dynamic = true});
  for (const auto& [rows, length] : {std::pair(700, 3), {5, 100}, {2, 1024}, {2, 1025}, {1, 5000}}) {
    for (const bz::DType dtype : {bz::f32, bz::i64}) {
      const Tensor x = integers({rows, length}, -50, 50, 0, dtype);
      test::check_trees(function(x.to(bz::cuda())), test::interpret(body, x));
    }
  }
  check_on_gpu(body, test::make({2, test::nan, -0.0, 0, -test::inf, 1}, bz::f64, {1, 6}));
}

TEST_CASE("scatters add atomically, and the last duplicate that overwrites wins", "[cuda]") {
  auto body = [](Tensor x, const Tensor& index, const Tensor& source) {
    auto copies = std::tuple(bz::scatter(x, 0, index, source), bz::scatter_add(x, 0, index, source),
                             bz::scatter_reduce(x, 0, index, source, bz::Reduce::amax));
    return std::tuple(copies, x.scatter_(0, bz::slice(index, 0, 0, 9), bz::slice(source, 0, 0, 9)));
  };
  for (const auto& [count, columns] : {std::pair(40, 1), {40'000, 1}, {50, 70}}) {
    for (const bz::DType dtype : {bz::f32, bz::i16}) {
      check_on_gpu(body, integers({11, columns}, 0, 5, 0, dtype), integers({count, columns}, 0, 9, 1),
                   integers({count, columns}, -3, 3, 2, dtype));
    }
  }
}

TEST_CASE("products of every dtype and layout", "[cuda]") {
  auto body = [](const Tensor& a, const Tensor& b) {
    const Tensor heads = bz::transpose(bz::unflatten(a, -1, {2, -1}), 1, 2);
    return std::tuple(bz::relu(bz::matmul(a, b)), bz::matmul(bz::transpose(a, 1, 2), a),
                      bz::matmul(heads, bz::transpose(heads, 2, 3)),
                      bz::matmul(bz::slice(a, 2, 0, {}, 2), bz::slice(b, 0, 9)));
  };
  for (const bz::DType dtype : {bz::f32, bz::f64, bz::bf16, bz::f16, bz::i32})
    check_on_gpu(body, integers({3, 67, 18}, -2, 2, 0, dtype), integers({18, 70}, -2, 2, 1, dtype));
  check_on_gpu([](const Tensor& x, const Tensor& w) { return bz::conv2d(x, w, {.padding = 1}); }, normal({2, 3, 9, 8}),
               normal({5, 3, 3, 3}, 1));

  const auto symbolic = bz::jit([](const Tensor& a, const Tensor& b) { return bz::matmul(a, b); }, {.dynamic = true});
  for (const auto& [rows, depth, columns] :
       {std::tuple(9, 8, 7), {1, 8, 7}, {9, 1, 7}, {9, 0, 7}, {0, 8, 7}, {9, 8, 1}}) {
    const Tensor a = integers({rows, depth}, -2, 2, 0, bz::f32), b = integers({depth, columns}, -2, 2, 1, bz::f32);
    CHECK_HOLDS(symbolic(a.to(bz::cuda()), b.to(bz::cuda())), bz::matmul(a, b));
  }
}

TEST_CASE("the norms and their gradients, at the widths of real models", "[cuda][models]") {
  using Tensors = std::vector<Tensor>;
  using Norm = std::function<Tensor(const Tensors&)>;
  const auto [dtype, tolerance] = GENERATE(std::pair(bz::f32, 1e-4), std::pair(bz::bf16, 2e-2));
  const auto check = [dtype = dtype, tolerance = tolerance](const char* name, const bz::Shape& shape,
                                                            const Norm& norm) {
    CAPTURE(name, dtype);
    const Tensors in{normal(shape, 1, dtype), normal({shape[1]}, 2, dtype), normal({shape[1]}, 3, dtype)};
    const auto passes = [&](const Tensors& given, const Tensor& cotangent) {
      Tensors all = bz::grad([&](const Tensors& each) { return bz::sum((norm(each) * cotangent).to(bz::f32)); })(given);
      all.push_back(norm(given));
      return all;
    };
    const Tensor cotangent = normal(shape, 4, dtype) / 8;
    const Tensors got =
        bz::jit(passes)(bz::tree_map([](const Tensor& x) { return x.to(bz::cuda()); }, in), cotangent.to(bz::cuda()));
    const Tensors want = test::interpret(passes, in, cotangent);
    for (size_t i = 0; i < want.size(); ++i) test::check_trees(got[i], want[i], tolerance);
  };
  check("layer", {70, 768},
        [](const Tensors& in) { return bz::layer_norm(in[0], {768}, {.weight = in[1], .bias = in[2]}); });
  check("rms", {9, 4096}, [](const Tensors& in) { return bz::rms_norm(in[0], {4096}, {.weight = in[1]}) + in[2]; });
  check("group", {3, 32, 14, 14},
        [](const Tensors& in) { return bz::group_norm(in[0], 8, {.weight = in[1], .bias = in[2]}); });
  check("batch", {8, 16, 14, 14}, [](const Tensors& in) {
    return bz::batch_norm(in[0], {}, {}, {.weight = in[1], .bias = in[2], .training = true});
  });
}

TEST_CASE("attention with heads of 128, and its gradients", "[cuda][models]") {
  using Tensors = std::vector<Tensor>;
  const auto [dtype, tolerance] = GENERATE(std::pair(bz::f32, 2e-5), std::pair(bz::bf16, 2e-2));
  const int queries = GENERATE(1, 70);
  CAPTURE(dtype, queries);
  const auto passes = [is_causal = queries > 1](const Tensors& given) {
    const auto attend = [&](const Tensors& in) {
      return bz::scaled_dot_product_attention(in[0], in[1], in[2], {.is_causal = is_causal});
    };
    Tensors all = bz::grad([&](const Tensors& in) { return bz::sum(bz::sin(attend(in).to(bz::f32))); })(given);
    all.push_back(attend(given));
    return all;
  };
  const Tensors in{normal({2, queries, 128}, 1, dtype), normal({2, 70, 128}, 2, dtype), normal({2, 70, 128}, 3, dtype)};
  const Tensors got = bz::jit(passes)(bz::tree_map([](const Tensor& x) { return x.to(bz::cuda()); }, in));
  const Tensors want = test::interpret(passes, in);
  for (size_t i = 0; i < want.size(); ++i) test::check_trees(got[i], want[i], tolerance);
}

TEST_CASE("random numbers have the bits of the CPU's", "[cuda]") {
  auto draw = [](bz::Device device) {
    const bz::Generator generator(7);
    auto noisy = bz::jit([&](const Tensor& x) { return bz::dropout(x, 0.3, true, {generator}); });
    return std::tuple(bz::rand({1000}, {.generator = generator, .device = device}),
                      noisy(bz::ones({2000}, {.device = device})),
                      bz::randperm(50, {.generator = generator, .device = device}));
  };
  test::check_trees(draw(bz::cuda()), draw(bz::cpu), 0);
}

TEST_CASE("any batch and any number of arguments fit the limits of a launch", "[cuda]") {
  check_on_gpu([](const Tensor& a, const Tensor& b) { return bz::matmul(a, b); }, normal({65'536, 2, 4}),
               normal({65'536, 4, 1}, 1));

  auto total = [](const std::vector<Tensor>& terms) {
    return std::accumulate(terms.begin() + 1, terms.end(), terms[0]);
  };
  CHECK_HOLDS(bz::jit(total)(bz::unbind(bz::ones({600, 3}, {.device = bz::cuda()}))), {600, 600, 600});
}

TEST_CASE("quantized weights give on a GPU what they give in the interpreter", "[cuda]") {
  const bz::QuantizeOptions options{.bits = GENERATE(8, 4), .symmetric = false};
  const Tensor weight = normal({40, 70}) / 8;
  const bz::Quantized on_host = bz::quantize(weight, options);
  const bz::Quantized on_gpu = bz::constant(bz::quantize(weight.to(bz::cuda()), options));
  CHECK_HOLDS(on_gpu.codes, Tensor(on_host.codes));
  auto body = [](const Tensor& x, const bz::Quantized& w) { return bz::linear(x, w); };
  for (const int rows : {1, 12}) {
    const Tensor x = normal({rows, 70}, 1);
    CHECK_HOLDS(bz::jit(body)(x.to(bz::cuda()), on_gpu), test::interpret(body, x, on_host), 1e-5);
  }
}

TEST_CASE("work on constants is done once on the GPU", "[cuda]") {
  auto body = [](const Tensor& x, const Tensor& w, const Tensor& scale) {
    return bz::linear(x, w * 2) * bz::exp(scale) + bz::sum(w, 1);
  };
  const Tensor weight = normal({40, 30}), scale = normal({}, 1);
  const auto [fixed, on_host] = bz::constant(std::pair(weight.to(bz::cuda()), scale));
  const auto function = bz::jit(body);
  for (const int rows : {9, 9, 1}) {
    const Tensor x = normal({rows, 30}, 2);
    test::check_trees(function(x.to(bz::cuda()), fixed, on_host), test::interpret(body, x, weight, scale), 1e-4);
  }
  CHECK_HOLDS(fixed, weight);
}
