// Trains a small GPT on the characters of a text file, and then writes some text of its own:
//
//     char_gpt TEXT_FILE CHECKPOINT [STEPS [PROMPT]]
//
// It trains until it has taken STEPS in all, by default 2000, and resumes from the checkpoint if that is there.
#include <cmath>
#include <fstream>
#include <sstream>

#include "command_line.hpp"
#include "gpt.hpp"

namespace bz = braze;
using bz::Tensor;
using gpt::context;
using gpt::Gpt;

namespace {

constexpr int64_t batch = 16, steps_between_saves = 200, sampled_characters = 400;
constexpr double peak_rate = 3e-3, warmup_steps = 100, temperature = 0.8;

/// All that a run needs to go on as if it had never stopped.
struct Training {
  Gpt model;
  Tensor alphabet;
  bz::optim::AdamW optimizer{model};
  bz::Generator random = bz::default_generator();
  int64_t steps = 0;
  BRAZE_FIELDS(model, alphabet, optimizer, random, steps)
};

/// Numbers the characters of UTF-8 text as they come. Other encodings work too, in slightly longer pieces.
class Alphabet {
 public:
  std::vector<int64_t> encode(std::string_view text) {
    std::vector<int64_t> ids;
    while (!text.empty()) {
      size_t length = 1;
      while (length < std::min<size_t>(text.size(), 4) && (text[length] & 0xc0) == 0x80) ++length;
      const auto [entry, is_new] = ids_.emplace(text.substr(0, length), size());
      if (is_new) characters_.push_back(entry->first);
      ids.push_back(entry->second);
      text.remove_prefix(length);
    }
    return ids;
  }

  Tensor bytes() const {
    std::vector<uint8_t> all;
    for (const std::string& each : characters_) all.insert(all.end(), each.begin(), each.end());
    return bz::tensor(all);
  }

  int64_t size() const { return std::ssize(characters_); }
  const std::string& operator[](int64_t id) const { return characters_[id]; }

 private:
  std::map<std::string, int64_t> ids_;
  std::vector<std::string> characters_;
};

Tensor loss(const Gpt& model, const Tensor& windows) {
  const Tensor logits = model(bz::slice(windows, 1, 0, context), true);
  return bz::cross_entropy(bz::flatten(logits, 0, 1), bz::flatten(bz::slice(windows, 1, 1)));
}

void train(Training& training, const Tensor& text, int64_t steps, const std::filesystem::path& checkpoint) {
  const auto step = bz::jit(
      [&](const Tensor& rate) {
        const Tensor starts = bz::randint(text.size(0) - context, {batch, 1});
        auto [value, gradients] =
            bz::value_and_grad(loss)(training.model, bz::take(text, starts + bz::arange(context + 1)));
        bz::optim::clip_grad_norm_(gradients, 1);
        training.optimizer.step(training.model, gradients, rate);
        return value;
      },
      {.name = "train_step"});
  Progress progress(training.steps, steps);
  while (training.steps < steps) {
    const double age = static_cast<double>(++training.steps) / warmup_steps;
    progress.show(training.steps, step(peak_rate * std::min(age, 1 / std::sqrt(age))).item<double>());
    if (training.steps % steps_between_saves == 0 || training.steps == steps) bz::save(checkpoint, training);
  }
}

// No character sees those after it, so the window can always be a whole one.
BRAZE_JIT(draw_next, (const Gpt& model, const Tensor& window, const bz::Dim& last)->Tensor) {
  return bz::multinomial(bz::softmax(bz::select(model(window, false), 0, last) / temperature, 0), 1);
}

void sample(const Gpt& model, std::vector<int64_t> ids, const Alphabet& alphabet) {
  for (const int64_t id : ids) std::cout << alphabet[id];
  for (int64_t i = 0; i < sampled_characters; ++i) {
    const int64_t length = std::min(std::ssize(ids), context);
    std::vector<int64_t> window(ids.end() - length, ids.end());
    window.resize(context);
    ids.push_back(draw_next(model, bz::tensor(window), length - 1).item<int64_t>());
    std::cout << alphabet[ids.back()] << std::flush;
  }
  std::cout << '\n';
}

std::string read_text(const std::filesystem::path& path) {
  std::ostringstream contents;
  if (!(contents << std::ifstream(path, std::ios::binary).rdbuf()))
    throw std::runtime_error(path.string() + " cannot be read, or is empty");
  const std::string text = contents.str();
  if (text.starts_with("\xff\xfe") || text.starts_with("\xfe\xff"))
    throw std::runtime_error(path.string() + " is UTF-16. Save it as UTF-8.");
  return text.substr(text.starts_with("\xef\xbb\xbf") ? 3 : 0);
}

void run(const std::vector<std::string>& arguments) {
  if (arguments.size() < 2 || arguments.size() > 4)
    throw std::runtime_error("char_gpt TEXT_FILE CHECKPOINT [STEPS [PROMPT]]");
  Alphabet alphabet;
  const std::vector<int64_t> text = alphabet.encode(read_text(arguments[0]));
  if (std::ssize(text) <= context)
    throw std::runtime_error("the text needs over " + std::to_string(context) + " characters");
  const int64_t known = alphabet.size();
  std::vector<int64_t> prompt = alphabet.encode(arguments.size() > 3 ? arguments[3] : "");
  if (alphabet.size() > known)
    throw std::runtime_error("the text has no '" + alphabet[known] + "', which the prompt has");
  if (prompt.empty()) prompt = {text.front()};

  bz::manual_seed(0);
  Training training{Gpt(known), alphabet.bytes()};
  if (std::filesystem::exists(arguments[1])) {
    bz::load(arguments[1], training);
    if (!bz::equal(training.alphabet, alphabet.bytes()))
      throw std::runtime_error(arguments[1] + " is for another text");
    std::cerr << "resuming after step " << training.steps << '\n';
  } else {
    bz::save(arguments[1], training);  // a bad path fails now, and not after minutes
  }
  train(training, bz::tensor(text), arguments.size() > 2 ? parse_count(arguments[2]) : 2000, arguments[1]);
  sample(training.model, prompt, alphabet);
}

}  // namespace

int main(int argc, char** argv) { return run_example(argc, argv, run); }
