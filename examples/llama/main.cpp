// Continues a list of token ids with a model of the Llama family, from its Hugging Face folder. See `llama --help`.
#include <CLI/CLI.hpp>
#include <chrono>
#include <iostream>

#include "llama/folder.hpp"

namespace bz = braze;
using bz::Tensor;

namespace {

struct Options {
  std::filesystem::path folder, logits_file;
  std::vector<int64_t> prompt;
  std::string precision = "8";
  int64_t count = 64;
  double temperature = 0, top_p = 1;
  uint64_t seed = 0;
};

class Stopwatch {
 public:
  double seconds() const { return std::chrono::duration<double>(std::chrono::steady_clock::now() - start_).count(); }

 private:
  std::chrono::steady_clock::time_point start_ = std::chrono::steady_clock::now();
};

template <class Model>
void generate(const Model& model, const Options& options, const std::vector<int64_t>& last_tokens) {
  // Only the caches change, and those in place. So the functions are pure.
  const auto read = bz::jit([&](const Tensor& tokens) { return model(tokens, 0); }, {.name = "prompt", .pure = true});
  const auto step = bz::jit([&](const Tensor& token, const bz::Dim& position) { return model(token, position); },
                            {.name = "step", .pure = true});
  const auto choose = bz::jit([&](const Tensor& logits) {
    return options.temperature == 0 ? bz::argmax(logits) : llama::sample(logits, options.temperature, options.top_p);
  });
  const Tensor prompt = bz::tensor(options.prompt);
  const int64_t length = std::ssize(options.prompt);

  const Stopwatch compiling;
  read.compile(prompt);
  if (options.count > 1) step.compile(bz::tensor({options.prompt.back()}), length);
  const double compile_seconds = compiling.seconds();

  const Stopwatch reading;
  std::vector<Tensor> logits{read(prompt)};
  const double prompt_seconds = reading.seconds();
  auto token = choose(logits.back()).template item<int64_t>();
  std::cout << token << std::flush;

  const Stopwatch decoding;
  int64_t steps = 0;
  for (; steps + 1 < options.count && std::ranges::count(last_tokens, token) == 0; ++steps) {
    if (options.logits_file.empty()) logits.clear();
    logits.push_back(step(bz::tensor({token}), length + steps));
    token = choose(logits.back()).template item<int64_t>();
    std::cout << ' ' << token << std::flush;
  }
  std::cout << '\n';
  std::cerr << "compiling: " << compile_seconds << " s\nprompt: " << static_cast<double>(length) / prompt_seconds
            << " tokens a second\ndecoding: " << static_cast<double>(steps) / decoding.seconds()
            << " tokens a second, traces: " << step.stats().traces << '\n';
  if (!options.logits_file.empty()) bz::save_npy(options.logits_file, bz::stack(logits));
}

void run(const Options& options) {
  llama::Folder folder(options.folder);
  if (options.count > folder.most_positions() + 1 - std::ssize(options.prompt))
    throw std::runtime_error("the model has only " + std::to_string(folder.most_positions()) + " positions");
  bz::manual_seed(options.seed);
  llama::with_model(folder.config(), std::bind_front(&llama::Folder::take, &folder), options.precision,
                    std::ssize(options.prompt) + options.count - 1, [&](const auto& model) {
                      folder.require_all_taken();
                      generate(model, options, folder.last_tokens());
                    });
}

}  // namespace

int main(int argc, char** argv) {
  try {
    Options options;
    CLI::App app("Continues a list of token ids with a Llama, a Mistral or a Qwen, and prints the new ones.");
    app.option_defaults()->always_capture_default();
    app.add_option("folder", options.folder, "The model's, from Hugging Face")->required();
    app.add_option("ids", options.prompt, "The tokens of the prompt")->required();
    app.add_option("--precision", options.precision, "Of the weights")->check(CLI::IsMember({"f32", "bf16", "8", "4"}));
    app.add_option("--count", options.count, "The most tokens to add")->check(CLI::PositiveNumber);
    app.add_option("--temperature", options.temperature, "0 takes the likeliest token")->check(CLI::NonNegativeNumber);
    app.add_option("--top-p", options.top_p, "The share of probability to draw from")
        ->check(CLI::PositiveNumber & CLI::Range(0.0, 1.0));
    app.add_option("--seed", options.seed, "Of the draws");
    app.add_option("--logits", options.logits_file, "An .npy file for the logits of each new token");
    CLI11_PARSE(app, argc, argv);
    run(options);
  } catch (const std::exception& error) {
    std::cerr << error.what() << '\n';
    return 1;
  }
}
