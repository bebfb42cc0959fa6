// Weights that would silently not be trained, or be trained though they should not.
#include <mutex>

#include "harness/system.hpp"
#include "harness/tensors.hpp"

using bz::nn::Linear;
using test::make;

namespace {

struct Two {
  Linear a{2, 2}, b{2, 2};
  BRAZE_FIELDS(a, b)
};

struct Forgets {
  Linear a{2, 2}, b{2, 2};
  BRAZE_FIELDS(a)
};

struct Derived : Two {
  std::vector<Linear> more{{2, 2}};
};

struct Nested {
  std::map<std::string, Forgets> blocks{{"first", {}}};
  BRAZE_FIELDS(blocks)
};

struct Points {
  Linear a{2, 2};
  std::shared_ptr<Linear> b = std::make_shared<Linear>(2, 2);
  BRAZE_FIELDS(a)
};

struct OnPurpose {
  Linear a{2, 2}, teacher{2, 2};
  std::shared_ptr<Linear> other = std::make_shared<Linear>(2, 2);
  std::string name = "student";
  Tensor not_yet_made;
  BRAZE_FIELDS(a)
  BRAZE_IGNORE(teacher, other)
};

struct Locked {
  bool is_ready = false;
  Linear a{2, 2};
  std::mutex mutex;
  BRAZE_FIELDS(is_ready, a)
};

struct LockedOnPurpose : Locked {
  BRAZE_IGNORE(mutex)
};

template <class Model>
void check_refused(std::string_view name) {
  const test::TemporaryFolder folder;
  Model model;
  bz::save(folder.path() / "other.safetensors", Two());
  CHECK_ERROR(bz::save(folder.path() / "model.safetensors", model), name, "BRAZE_IGNORE");
  CHECK_FALSE(std::filesystem::exists(folder.path() / "model.safetensors"));
  CHECK_ERROR(bz::load(folder.path() / "other.safetensors", model, {.strict = false}), name);
  CHECK_ERROR(bz::optim::AdamW(model), name);
  if constexpr (std::is_copy_constructible_v<Model>) {
    auto loss = [](const Model& /*unused*/) { return bz::zeros({}); };
    CHECK_ERROR(bz::grad(loss)(model), name);
    CHECK_ERROR(bz::jit([&] { return bz::grad(loss)(model); })(), name);
    CHECK_ERROR(bz::jit(loss)(model), name);
    CHECK_ERROR(bz::tree_map(bz::clone, std::vector{model}), name);
  }
}

Tensor first_only(const Two& model, const Tensor& x) { return bz::sum(model.a(x)); }

}  // namespace

TEST_CASE("a struct that holds a tensor and does not list it is refused as a tree", "[training]") {
  check_refused<Forgets>("Forgets holds a tensor");
  check_refused<Derived>("Derived holds a tensor");
  check_refused<Nested>("Forgets holds a tensor");
  check_refused<Points>("Points holds tensors through a pointer");
  check_refused<Locked>("Locked cannot be copied");
}

TEST_CASE("BRAZE_IGNORE leaves members out on purpose", "[training]") {
  const test::TemporaryFolder folder;
  const OnPurpose model;
  const Tensor x = make({1, 2});
  auto loss = [&](const OnPurpose& m) { return bz::sum(m.a(x) - m.teacher(x)); };
  CHECK_HOLDS(bz::grad(loss)(model).a.weight, {1, 2, 1, 2});
  bz::save(folder.path() / "model.safetensors", model);
  CHECK(bz::load(folder.path() / "model.safetensors").size() == 2);
  CHECK_NOTHROW(bz::save(folder.path() / "locked.safetensors", LockedOnPurpose()));
  CHECK_FALSE(bz::grad(loss)(model).teacher.weight.defined());
}

TEST_CASE("ignored tensors pass through a jitted function", "[training]") {
  const Tensor x = make({1, 2});
  const auto teach = bz::jit([&](const OnPurpose& m) { return m.teacher(x); });
  OnPurpose model;
  for (const OnPurpose& each : {model, OnPurpose()}) CHECK_HOLDS(teach(each), each.teacher(x), 1e-6);
  CHECK(teach.stats().traces == 1);
  CHECK_HOLDS(bz::jit([](const OnPurpose& m) { return m; })(model).teacher.weight, model.teacher.weight);
  bz::jit([](OnPurpose& m) { m.teacher.weight = m.a.weight * 2; })(model);
  CHECK_HOLDS(model.teacher.weight, model.a.weight * 2);
}

TEST_CASE("a function that captures its argument in place of using it is refused", "[autodiff]") {
  const Two model;
  const Tensor x = make({1, 2});
  auto all = [&](const Two& /*unused*/) { return bz::sum(model.a(x)); };
  auto half = [&](const Two& own) { return bz::sum(own.a(model.b(x))); };
  CHECK_ERROR(bz::grad(all)(model), "grad: ", "capture");
  CHECK_ERROR(bz::jit([&] { return bz::value_and_grad(half)(model); })(), "value_and_grad: ", "capture");
  CHECK_ERROR(bz::vjp(half, model), "vjp: ", "capture");
  CHECK_ERROR(bz::jvp(all, std::tuple(model), {model}), "jvp: ", "capture");
  auto in_a_branch = [&](const Tensor& /*unused*/) {
    return bz::cond(Tensor(true), [&] { return bz::sum(x); }, [] { return bz::zeros({}); });
  };
  CHECK_ERROR(bz::grad(in_a_branch)(x), "capture");

  CHECK_HOLDS(bz::grad([&](const Tensor& y) { return bz::sum(y * x); })(x), {1, 2});
  CHECK_HOLDS(bz::grad([&](const Tensor& /*unused*/) { return bz::sum(bz::detach(x)); })(x), {0, 0});
  CHECK_HOLDS(bz::grad([](const Tensor& /*unused*/, const Tensor& y) { return bz::sum(y); })(x, x), {0, 0});
}

TEMPLATE_TEST_CASE("a weight that the loss does not use stays as it is", "[training]", bz::optim::AdamW,
                   bz::optim::SGD) {
  Two model;
  TestType optimizer(model, {.lr = 0.1, .weight_decay = 0.5});
  const Two before = bz::tree_map(bz::clone, model);
  const Tensor x = make({1, 2});
  auto backward = [&] { return bz::grad(first_only)(model, x); };
  auto update = [&](const Two& gradients) { optimizer.step(model, gradients); };
  CHECK_HOLDS(backward().b.weight, {0, 0, 0, 0});

  update(backward());
  bz::jit([&] { update(backward()); })();
  bz::jit(update)(bz::jit(backward)());
  update(std::get<0>(bz::vjp(first_only, model, x).second(1.0)));
  Two total = bz::tree_map([](const Tensor& w, const Tensor& g) { return w * 0 + g / 2; }, model, backward());
  bz::optim::clip_grad_norm_(total, 0.1);
  update(total);
  CHECK_HOLDS(model.b.weight, before.b.weight);
  CHECK_FALSE(test::same_bits(model.a.weight, before.a.weight));

  // Its first step comes when it first has a gradient.
  Two fresh = bz::tree_map(bz::clone, before);
  total.b.weight += 1;
  update(total);
  TestType(fresh, {.lr = 0.1, .weight_decay = 0.5}).step(fresh, total);
  CHECK_HOLDS(model.b.weight, fresh.b.weight);
  CHECK_FALSE(test::same_bits(model.b.weight, before.b.weight));
}

TEST_CASE("a weight that is used decays, even if its gradient is zero", "[training]") {
  const Tensor weight = make({2});
  bz::optim::AdamW optimizer(weight, {.lr = 0.5, .weight_decay = 0.5});
  optimizer.step(weight, bz::grad([](const Tensor& w) { return bz::sum(w * 0); })(weight));
  CHECK_HOLDS(weight, {1.5});
}
