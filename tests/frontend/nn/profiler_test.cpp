#include <nlohmann/json.hpp>
#include <sstream>

#include "harness/system.hpp"
#include "harness/tensors.hpp"

TEST_CASE("the profiler gives each kernel's work under the names of its operators", "[training]") {
  const std::string name = "a \"layer\"\n";
  const auto layer = bz::jit([](const Tensor& x, const Tensor& w) { return bz::relu(bz::matmul(x, w)); }, {name, true});
  const Tensor w = test::normal({40, 50});
  const Tensor x = test::normal({30, 40});
  const Tensor more = test::normal({60, 40});
  layer(x, w);

  const bz::Profiler profiler;
  layer(x, w);
  layer(more, w);
  {
    const bz::Profiler inner;
    bz::exp(x);
    REQUIRE(inner.kernels().size() == 1);
    CHECK(inner.kernels()[0].function == "");
    CHECK(inner.kernels()[0].flops == 1200);
  }
  REQUIRE(profiler.kernels().size() == 1);
  const bz::Profiler::Kernel kernel = profiler.kernels()[0];
  CHECK(kernel.function == name);
  CHECK(kernel.operators == std::vector<std::string>{"matmul", "relu"});
  CHECK(kernel.calls == 2);
  CHECK(kernel.bytes == 4 * (90 * 40 + 2 * 40 * 50 + 90 * 50));
  CHECK(kernel.flops == 90 * 50 * (2 * 40 + 1));

  std::ostringstream table;
  table << profiler;
  CHECK_THAT(table.str(), Catch::Matchers::Matches(R"( share.*\n100.0% +2 .*matmul, relu\n1 kernels?, .* ms\n)"));

  const test::TemporaryFolder folder;
  profiler.save_trace(folder.path() / "trace.json");
  const nlohmann::json events = nlohmann::json::parse(test::read_file(folder.path() / "trace.json")).at("traceEvents");
  REQUIRE(events.size() == 2);
  CHECK(events[1].at("name") == "matmul, relu");
  CHECK(events[1].at("ph") == "X");
  CHECK(events[1].at("args").at("function") == name);
  CHECK(events[1].at("args").at("flops") == 60 * 50 * 81);
}

TEST_CASE("the kernels of a backward pass are named after the forward operators", "[training]") {
  const Tensor x = test::normal({10});
  const bz::Profiler profiler;
  bz::grad([](const Tensor& v) { return bz::sum(bz::gelu(v)); })(x);
  CHECK(std::ranges::count(profiler.kernels().at(0).operators, "gelu_backward") == 1);
}

TEST_CASE("profilers may end in any order", "[training]") {
  const Tensor x = test::normal({10});
  auto profiler = std::make_unique<bz::Profiler>();
  profiler = std::make_unique<bz::Profiler>();
  bz::exp(x);
  CHECK(profiler->kernels().size() == 1);
  profiler.reset();
  CHECK_HOLDS(x - x, bz::zeros({10}));
}
