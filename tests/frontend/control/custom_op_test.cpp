#include "harness/same_program.hpp"

using test::make;
using test::Tensors;

namespace {

Tensors like_the_first(const Tensors& in) { return {bz::empty_like(in[0])}; }

void add_five(bz::KernelCall& call) {
  for (int which = 0; which < 2; ++which) {
    const std::span elements(call.inputs[which].data_ptr<float>(), static_cast<size_t>(call.inputs[which].numel()));
    for (float& element : elements) element += 5;
  }
  call.outputs[0].copy_(call.inputs[0]);
  call.outputs[1].copy_(call.inputs[1]);
  call.outputs[2].copy_(call.inputs[0] + call.inputs[1]);
}

bz::CustomOp make_add_five() {
  return bz::custom_op({.name = "add_five",
                        .outputs = [](const Tensors& in) { return Tensors(3, in[0]); },
                        .cpu = add_five,
                        .mutates = {0, 1}});
}

bz::CustomOpDefinition cube() {
  auto kernel = [](bz::KernelCall& call) { call.outputs[0].copy_(bz::pow(call.inputs[0], 3)); };
  return {.name = "cube", .outputs = like_the_first, .cpu = kernel, .cuda = kernel};
}

}  // namespace

TEST_CASE("a custom operator adds 5 to both of its arguments, and returns both and their sum", "[control]") {
  const auto mode = EACH_MODE;
  const bz::CustomOp op = make_add_five();
  auto body = [&](const Tensor& x, const Tensor& y) {
    const Tensor before = x * 1;
    const Tensors results = op({x, y});
    return bz::cat({before, results[0], results[1], results[2], y * 1});
  };
  const Tensor x = make({1}), y = make({2});
  CHECK_HOLDS(test::run(mode, body, x, y), {1, 6, 7, 13, 7});
  CHECK_HOLDS(bz::cat({x, y}), {6, 7});
  CHECK_HOLDS(test::run(mode, body, x, x), {6, 16, 16, 32, 16});
  CHECK(test::run(mode, body, make({}), make({})).numel() == 0);

  const Tensor matrix = make({1, 2, 3, 4}, bz::f32, {2, 2});
  test::run(mode, [&](const Tensor& m) { op({bz::select(m, 1, 0), bz::zeros({2}, {.device = m.device()})}); }, matrix);
  CHECK_HOLDS(matrix, {6, 2, 8, 4});
}

TEST_CASE("a mutated argument is copied only if its old value is needed", "[control][brief]") {
  std::vector<const void*> seen;
  auto kernel = [&](bz::KernelCall& call) { seen.push_back(call.inputs[0].add_(1).data_ptr()); };
  const bz::CustomOp bump = bz::custom_op({.name = "bump", .cpu = kernel, .cuda = kernel, .mutates = {0}});
  const Tensor x = make({1, 2});
  const auto twice = bz::jit([&](const Tensor& v) { bump({v}), bump({v}); });
  twice(x);
  CHECK(seen == std::vector<const void*>(2, x.data_ptr()));
  CHECK(twice.explain(x).kernels.empty());

  auto change = [&](const Tensor& v) {
    const Tensor old = bz::clone(v);
    bump({v});
    return v - old;
  };
  CHECK_HOLDS(bz::jit(change)(x), {1, 1});
  CHECK_HOLDS(x, {4, 5});
}

TEST_CASE("a custom operator refuses to mutate two views that overlap, at any size", "[control]") {
  const bz::CustomOp both = make_add_five();
  const auto ends =
      bz::jit([&](const Tensor& x) { both({bz::slice(x, 0, 0, 2), bz::slice(x, 0, -2)}); }, {.dynamic = true});
  const Tensor wide = make({1, 2, 3, 4, 5});
  ends(wide);
  CHECK_HOLDS(wide, {6, 7, 3, 9, 10});
  const Tensor narrow = make({1, 2, 3});
  CHECK_ERROR(ends(narrow), "add_five: ", "overlaps");
  CHECK_ERROR(both({bz::slice(narrow, 0, 0, 2), bz::slice(narrow, 0, 1)}), "add_five: ", "overlaps");
  CHECK_HOLDS(narrow, {1, 2, 3});
}

TEST_CASE("custom operators run in order, in loops and under vmap, and only in the branch taken", "[control]") {
  std::vector<float> seen;
  const bz::CustomOp log = bz::custom_op(
      {.name = "log", .cpu = [&](bz::KernelCall& call) { seen.push_back(call.inputs[0].item<float>()); }});
  auto if_odd = [&](const Tensor& x) { bz::cond(x % 2 == 1, [&] { log({x}); }, [] {}); };
  auto body = [&](const Tensor& xs) {
    log({bz::sum(xs)});
    bz::map(if_odd, xs);
    bz::vmap(if_odd)(xs + 10);
    log({-1.0});
  };
  test::run(EACH_MODE, body, make({1, 2, 3}));
  CHECK(seen == std::vector<float>{6, 1, 3, 11, 13, -1});
}

TEST_CASE("a custom operator has the derivative that it is given", "[control]") {
  bz::CustomOpDefinition definition = cube();
  definition.backward = [](const Tensors& g, const Tensors& in, const Tensors& out) {
    return Tensors{3 * g[0] * out[0] / in[0]};
  };
  const bz::CustomOp op = bz::custom_op(definition);
  auto one = [&](const Tensor& x) { return op({x})[0]; };
  test::check_same([&](const Tensors& in) { return bz::map(one, in[0]) + bz::vmap(one)(in[0]); },
                   [](const Tensors& in) { return 2 * bz::pow(in[0], 3); }, {test::real({3, 2})});

  definition.backward = [](const Tensors&, const Tensors&, const Tensors&) { return Tensors(2); };
  CHECK_ERROR(bz::grad([&](const Tensor& x) { return bz::custom_op(definition)({x})[0]; })(make({2})), "cube",
              "2 gradients for 1");
  const bz::CustomOp plain = bz::custom_op(cube());
  CHECK_ERROR(bz::grad([&](const Tensor& x) { return plain({x})[0]; })(make({2})), "cube", "no `backward`");
  CHECK_HOLDS(bz::grad([&](const Tensor& x) { return x * plain({bz::detach(x)})[0]; })(make({2})), {8});
}

TEST_CASE("two operators of one name stay apart", "[control]") {
  for (const double value : {1, 2}) {
    const bz::CustomOp op = bz::custom_op({.name = "fill", .outputs = like_the_first, .cpu = [=](bz::KernelCall& call) {
                                             call.outputs[0].fill_(value);
                                           }});
    CHECK_HOLDS(bz::map([&](const Tensor& x) { return op({x})[0]; }, make({0})), {value});
  }
}

TEST_CASE("mistakes in a custom operator are named", "[control]") {
  const Tensor x = make({1});
  auto call = [&](const std::function<void(bz::KernelCall&)>& kernel) {
    return bz::custom_op({.name = "mine", .outputs = like_the_first, .cpu = kernel})({x});
  };
  CHECK_ERROR(call([](bz::KernelCall& own) { own.inputs[0].add_(1); }), "read-only");
  CHECK_ERROR(call([](bz::KernelCall& own) { own.outputs[0] = own.inputs[0]; }), "mine", "assigns");
  CHECK_THROWS_AS(call([](bz::KernelCall&) { throw std::domain_error("its own"); }), std::domain_error);
  CHECK_ERROR(call({}), "mine", "kernel");
  CHECK_ERROR(make_add_five()({x}), "add_five", "input 1");
  CHECK_HOLDS(x, {1});
}
