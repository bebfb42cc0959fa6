#include <fmt/format.h>

#include <set>
#include <sstream>
#include "command.hpp"
#include "harness/system.hpp"
#include "harness/tensors.hpp"

namespace fs = std::filesystem;
using Catch::Contains;
using test::each;
using test::Json;
using test::make;

namespace {

struct Files : test::Command {
  template <class Body, class... Args>
  std::string trace(const Body& body, const Args&... args) const {
    bz::jit(body, {.name = test::awkward_name}).save_trace(path() / "f.trace", args...);
    return path() / "f.trace";
  }

  std::string npy(const std::string& name, const Tensor& tensor) const {
    bz::save_npy(path() / name, tensor);
    return path() / name;
  }
};

Tensor centred(const Tensor& x, const Tensor& by) { return x * by - bz::sum(bz::sum(x, 0)); }

std::string example(const char* name) { return fs::path(BRAZE_TRACES_DIR) / name; }

}  // namespace

TEST_CASE("explain counts each kernel's bytes and FLOPs, and says why it stands alone", "[tools]") {
  const Files braze;
  const Json report = braze.json({"explain", example("mlp.trace"), "--size", "s0=64"});
  REQUIRE(report["steps"].size() == 2);
  CHECK(report["steps"][0]["operators"] == Json{"linear"});
  CHECK(report["steps"][0]["bytes"] == 4 * (64 * 784 + 256 * 784 + 64 * 256));
  CHECK(report["steps"][0]["flops"] == 64 * 256 * 2 * 784);
  CHECK(report["flops"] == 64 * 256 * 2 * 784 + 64 * 10 * (2 * 256 + 1));
  REQUIRE(report["refusals"].size() == 1);
  CHECK(report["refusals"][0]["producer"] == "linear");
  CHECK_THAT(braze.text({"explain", example("mlp.trace")}), Contains(report["refusals"][0]["reason"]));

  CHECK(braze.json({"explain", example("softmax.trace")})["bytes"] == "8192*s0");
  CHECK(braze.json({"explain", example("softmax.trace"), "--size", "s0=0"})["bytes"] == 0);
  CHECK(braze.json({"explain", example("softmax.trace"), "--device", "cuda"})["device"] == "cuda(0)");
  CHECK_THAT(braze.error({"explain", example("mlp.trace"), "--size", "n=1"}), Contains("It has s0"));
  CHECK_THAT(braze.error({"explain", example("mlp.trace"), "--size", "s0=-1"}), Contains("negative"));
  CHECK_THAT(braze.error({"explain", example("mlp.trace"), "--device", "tpu"}), Contains("and not tpu"));
  CHECK_THAT(braze.error({"explain", braze.path()}), Contains(braze.path()));
}

TEST_CASE("the page needs no other file, has every kernel's code, and keeps names as text", "[tools]") {
  const Files braze;
  using Named = std::map<std::string, Tensor>;
  auto body = [](const Named& named) {
    const Tensor& x = named.begin()->second;
    auto twice = [](const Tensor& each) { return bz::matmul(each, each); };
    return bz::cond(bz::sum(x) > 0, twice, [](const Tensor& each) { return bz::cumsum(each, 0); }, x);
  };
  const std::string trace = braze.trace(body, Named{{test::awkward_name, test::normal({8, 8})}});
  const Json steps = braze.json({"explain", trace, "--html", braze.path() / "page.html"})["steps"];
  const std::string page = test::read_file(braze.path() / "page.html");
  REQUIRE(steps.size() >= 4);
  for (const int number : each(steps, "number")) {
    CHECK(test::occurrences(page, fmt::format("<aside id=\"step{}\">", number)) == 1);
    CHECK(test::occurrences(page, fmt::format("href=\"#step{}\"", number)) >= 2);
  }
  CHECK(test::occurrences(page, "<h3>Code</h3>") == test::occurrences(steps.dump(), "\"code\":"));
  CHECK(test::occurrences(page, "href=") == test::occurrences(page, "href=\"#"));
  for (const char* absent : {"<script", "src=", "url(", "\x1b"}) CHECK(test::occurrences(page, absent) == 0);
  CHECK_THAT(braze.error({"explain", trace, "--html", trace}), Contains("would replace the trace"));
}

TEST_CASE("run takes .npy files in order or by name, and writes either format", "[tools]") {
  const Files braze;
  const std::string trace = braze.trace(centred, bz::dynamic(test::normal({5, 2}), 0), test::normal({}));
  const std::string x = braze.npy("x.npy", make({1, 2, 3, 4}, bz::f32, {2, 2}));
  const std::string by = braze.npy("by=.npy", make({10}, bz::f32, {}));
  const fs::path npy = braze.path() / "y.npy", safetensors = braze.path() / "y.safetensors";
  CHECK(braze.json({"run", trace, x, by, "-o", npy, "--check"})["agrees_with_interpreter"] == true);
  CHECK_HOLDS(bz::load_npy(npy), {0, 10, 20, 30});
  braze.text({"run", trace, "arg1=" + by, x, "-o", safetensors});
  CHECK_HOLDS(bz::load(safetensors).at("result0"), {0, 10, 20, 30});
  CHECK(braze.json({"run", trace, "--random", "--size", "s0=0"})["outputs"][0]["shape"] == Json{0, 2});

  const Json profile = braze.json({"run", trace, x, by, "--profile"})["profile"];
  REQUIRE(!profile.empty());
  for (const Json& kernel : profile) CHECK((kernel["calls"] == 10 && kernel["seconds"] > 0));

  CHECK_THAT(braze.error({"run", trace, x}), Contains("no input for arg1"));
  CHECK_THAT(braze.error({"run", trace, x, by, by}), Contains("one input too many"));
  CHECK_THAT(braze.error({"run", trace, by, x}), Contains("arg0 must be f32[s0, 2], and is f32[]"));
  CHECK_THAT(braze.error({"run", trace, "y=" + x}), Contains("It takes arg0, arg1"));
  CHECK_THAT(braze.error({"run", trace, x, by, "--size", "s0=3"}), Contains("s0 is 3, and 2"));
  CHECK_THAT(braze.error({"run", trace, "--random"}), Contains("--size s0=64"));
  CHECK_THAT(braze.error({"run", trace, x, by, "-o", braze.path() / "y.txt"}), Contains("has 1 output"));
}

TEST_CASE("run takes a checkpoint, and gives what the trace writes, with its inputs unchanged", "[tools]") {
  const Files braze;
  const bz::nn::Linear layer(2, 1);
  auto decay = [](const bz::nn::Linear& each, const Tensor& x) {
    Tensor(each.weight).mul_(0.5);
    return each(x);
  };
  const Tensor x = make({1, 2}, bz::f32, {1, 2});
  const fs::path before = braze.path() / "before.safetensors", after = braze.path() / "after.safetensors";
  bz::save(before, layer);
  const std::string bytes = test::read_file(before);
  braze.text({"run", braze.trace(decay, layer, x), before, braze.npy("x.npy", x), "-o", after, "--check", "--profile"});
  CHECK_HOLDS(bz::load(after).at("result0"), decay(layer, x), 1e-6);
  CHECK_HOLDS(bz::load(after).at("arg0.weight"), layer.weight);
  CHECK(test::read_file(before) == bytes);
  CHECK_THAT(braze.error({"run", example("mlp.trace"), before}),
             Contains("has bias, weight, and the trace takes arg0"));
}

TEST_CASE("run converts NumPy's default dtypes, unless a value would be lost", "[tools]") {
  const Files braze;
  auto scale = [](const Tensor& x, const Tensor& count) { return x * count; };
  const std::string trace = braze.trace(scale, make({1, 2}), make({1}, bz::i32));
  const std::string x = braze.npy("x.npy", make({0.1, 2}, bz::f64));
  const fs::path in = braze.path() / "in.npz", out = braze.path() / "out.npz";
  braze.text({"run", trace, x, braze.npy("n.npy", make({2}, bz::i64)), "-o", out});
  CHECK_HOLDS(bz::load(out).at("result0"), make({0.2, 4}));
  bz::save(in, std::map<std::string, Tensor>{{"arg0", make({1, 2}, bz::i64)}, {"arg1", make({3}, bz::i64)}});
  braze.text({"run", trace, in, "-o", out});
  CHECK_HOLDS(bz::load(out).at("result0"), make({3, 6}));
  CHECK_THAT(braze.error({"run", trace, x, braze.npy("n.npy", make({5e9}, bz::i64))}),
             Contains("arg1 holds 5000000000, which does not fit i32"));
  CHECK_THAT(braze.error({"run", trace, x, braze.npy("n.npy", make({2.5}, bz::f64))}), Contains("must be i32[1]"));
}

TEST_CASE("run writes all of its outputs or none, and none over the trace's files", "[tools]") {
  const Files braze;
  const Tensor weight = make({2});
  const std::string trace =
      braze.trace([&](const Tensor& x) { return std::pair(x * weight, x.to(bz::bf16)); }, make({1}));
  const std::string first = braze.npy("first.npy", make({7}));
  CHECK_THAT(braze.error({"run", trace, "--random", "-o", first, "-o", braze.path() / "second.npy"}), Contains("bf16"));
  CHECK_HOLDS(bz::load_npy(first), {7});
  CHECK_THAT(braze.error({"run", trace, "--random", "-o", first, "-o", first}), Contains("for two outputs"));
  CHECK_THAT(braze.error({"run", trace, "--random", "-o", trace + ".safetensors"}),
             Contains("would replace the trace"));
}

TEST_CASE("run fails if a check in the trace does, or if the interpreter disagrees", "[tools]") {
  const Files braze;
  const fs::path output = braze.path() / "y.npy";
  CHECK_THAT(braze.error({"run", example("one_hot.trace"), braze.npy("x.npy", make({12}, bz::i64)), "-o", output}),
             Contains("index 12 is out of bounds"));
  CHECK(!fs::exists(output));

  // In f32 the ones are lost beside the large numbers, and the interpreter sums in f64.
  const Tensor x = bz::cat({bz::full({64}, 1e12), bz::ones({64}), bz::full({64}, -1e12)});
  const std::string trace = braze.trace([](const Tensor& each) { return bz::sum(each); }, x);
  CHECK_THAT(braze.text({"run", trace, braze.npy("x.npy", x), "--check"}, 1), Contains("The interpreter disagrees"));
}

TEST_CASE("a trace from the CPU runs on a GPU, and the cache shows its source and PTX", "[emulated]") {
  const Files braze;
  const Tensor x = make({1, 2, 3, 4}, bz::f32, {2, 2}).to(bz::cpu), by = make({10}, bz::f32, {}).to(bz::cpu);
  const std::string trace = braze.trace(centred, x, by);
  const auto loaded = bz::load_trace<Tensor(Tensor, Tensor)>(trace, {.device = bz::cuda()});
  CHECK_HOLDS(loaded(x.to(bz::cuda()), by.to(bz::cuda())), {0, 10, 20, 30});

  const fs::path output = braze.path() / "y.npy";
  braze.text({"run", trace, braze.npy("x.npy", x), braze.npy("by.npy", by), "--device", "cuda", "-o", output});
  CHECK_HOLDS(bz::load_npy(output), {0, 10, 20, 30});
  const std::string id = braze.json({"cache", "list", "--target", "sm_"})["entries"][0]["id"];
  CHECK_THAT(braze.text({"cache", "show", id, "--cuda"}), Contains("__global__"));
  CHECK_THAT(braze.text({"cache", "show", id, "--ptx"}), Contains("emulated PTX for compute_80"));
  CHECK_THAT(braze.error({"cache", "show", id, "--llvm"}), Contains("has --cuda and --ptx"));
  CHECK_THAT(
      braze.text({"doctor"}),
      Contains("cuda:0") && Contains("multiprocessors; a test kernel compiles and runs, and so does a matrix product"));
}

TEST_CASE("explain lists the passes, and shows the program after each", "[tools]") {
  const test::Command braze;
  const std::string trace = BRAZE_TRACES_DIR "/softmax.trace";
  std::istringstream names(braze.text({"explain", trace, "--passes"}));
  std::set<std::string> programs;
  for (std::string name; std::getline(names, name);) programs.insert(braze.text({"explain", trace, "--after", name}));
  CHECK(programs.size() >= 8);
  for (const std::string& program : programs) CHECK_THAT(program, Catch::Contains("exp"));
  CHECK_THAT(braze.error({"explain", trace, "--after", "nothing"}), Catch::Contains("there is no pass nothing"));
}
