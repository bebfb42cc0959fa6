// braze_decoding [--profile] [--checked] [135m | 1b ...] [f32 | bf16 | 8 | 4 ...] times the model of examples/llama
// with random weights, beside the processor's limits, and prints a table.
#include <algorithm>
#include <chrono>
#include <cmath>
#include <cstdio>
#include <iostream>
#include <map>
#include <set>

#include "limits.hpp"
#include "llama/model.hpp"
#include "timing.hpp"

namespace bz = braze;
using bz::Tensor;

namespace {

constexpr int64_t prompt_length = 128, decoded_tokens = 32;
constexpr int rounds = 3;

/// The shapes of SmolLM2-135M and of Llama 3.2 1B.
llama::Config config_of(const std::string& name) {
  const std::vector frequencies(32, 0.01);
  if (name == "135m") return {49152, 576, 1536, 30, 9, 3, 64, 1e-5, true, frequencies};
  return {128256, 2048, 8192, 16, 32, 8, 64, 1e-5, true, frequencies};
}

void measure(const std::string& name, const std::string& precision, const std::set<std::string>& words) {
  const llama::Config config = config_of(name);
  int64_t weights = 0;
  auto random = [&](const std::string& part, const bz::Shape& shape) -> std::optional<Tensor> {
    if (part.ends_with("bias") || part.ends_with("_norm.weight")) return std::nullopt;
    if (shape.size() == 1) return bz::ones(shape);
    weights += static_cast<int64_t>(shape[0] * shape[1]);
    return (bz::rand(shape) * 0.04 - 0.02).to(bz::bf16);
  };
  llama::with_model(config, random, precision, prompt_length + decoded_tokens, [&](const auto& model) {
    const bz::JitOptions options{.name = name, .pure = !words.contains("--checked")};
    const auto read = bz::jit([&](const Tensor& tokens) { return model(tokens, 0); }, options);
    const auto step =
        bz::jit([&](const Tensor& token, const bz::Dim& position) { return model(token, position); }, options);
    const Tensor prompt = bz::randint(0, config.vocabulary, {prompt_length});
    const Tensor token = bz::tensor({int64_t{7}});
    const double first = seconds_of([&] { read(prompt), step(token, prompt_length); });

    // A group of 32 codes has a scale in bf16. The cache is not counted, though a step reads that too.
    const std::map<std::string, double> bits{{"f32", 32}, {"bf16", 16}, {"8", 8.5}, {"4", 4.5}};
    const auto bytes = static_cast<int64_t>(static_cast<double>(weights) * bits.at(precision) / 8);
    const int64_t in_head = config.vocabulary * config.width;
    const int64_t flops = 2 * ((weights - in_head) * prompt_length + in_head);
    std::vector<double> prompts, steps, reads, peaks;
    for (int round = 0; round < rounds; ++round) {
      prompts.push_back(seconds_of([&] { read(prompt); }));
      for (int64_t i = 0; i < decoded_tokens; ++i) steps.push_back(seconds_of([&] { step(token, prompt_length + i); }));
      reads.push_back(seconds_to_read(bytes));
      peaks.push_back(seconds_to_compute(flops));
    }
    std::printf("| %s | %s | %.1f | %.1f | %.0f%% | %.0f | %.0f%% | %.1f |\n", name.c_str(),
                precision.c_str(),  // NOLINT(*-vararg)
                1 / median(steps), static_cast<double>(bytes) / median(reads) / 1e9,
                100 * median(reads) / median(steps), prompt_length / median(prompts),
                100 * median(peaks) / median(prompts), first);
    if (!words.contains("--profile")) return;
    for (const bool decodes : {false, true}) {
      const bz::Profiler profiler;
      for (int64_t i = 0; i < (decodes ? decoded_tokens : 1); ++i)
        decodes ? step(token, prompt_length + i) : read(prompt);
      std::cout << profiler << std::flush;
    }
  });
}

void measure_sampling() {
  constexpr int64_t vocabulary = 150'000;
  const auto sample = bz::jit([](const Tensor& logits) { return llama::sample(logits, 0.8, 0.9); });
  auto microseconds = [&](double spread) {
    std::vector<double> samples(101);
    for (double& each : samples) each = seconds_of([&, logits = bz::randn({vocabulary}) * spread] { sample(logits); });
    return std::round(median(samples) * 1e6);
  };
  std::cout << "\nTop-p sampling from " << vocabulary << " logits: " << microseconds(5)
            << " us if they are peaked, and " << microseconds(1) << " us if they are flat\n\n";
}

}  // namespace

int main(int argc, char** argv) {
  try {
    const std::set<std::string> words(argv + 1, argv + argc);
    auto chosen = [&](const std::vector<std::string>& all) {
      std::vector<std::string> named;
      std::ranges::copy_if(all, std::back_inserter(named),
                           [&](const std::string& each) { return words.contains(each); });
      return named.empty() ? all : named;
    };
    std::cout
        << "| Model | Weights | Decoding, tokens/s | A bare read, GB/s | Decoding over that | Prompt, tokens/s "
           "| Share of the `f32` peak | First calls, s |\n| --- | --- | ---: | ---: | ---: | ---: | ---: | ---: |\n";
    for (const std::string& name : chosen({"135m", "1b"})) {
      for (const std::string& precision : chosen({"f32", "bf16", "8", "4"})) measure(name, precision, words);
    }
    measure_sampling();
  } catch (const std::exception& error) {
    std::cerr << error.what() << '\n';
    return 1;
  }
}
