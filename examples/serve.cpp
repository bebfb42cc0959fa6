// A service: several threads answer requests of any size, while the weights are replaced from files.
#include <atomic>
#include <braze/braze.hpp>
#include <iostream>
#include <mutex>
#include <random>
#include <thread>

namespace bz = braze;
using bz::Tensor;

namespace {

constexpr int64_t vocabulary = 100, width = 32;

struct Encoder {
  bz::nn::Embedding words{vocabulary, width};
  bz::nn::MultiheadAttention attention{width, 4, {.batch_first = true}};
  bz::nn::LayerNorm norm{width};
  bz::nn::Linear output{width, 4};
  BRAZE_FIELDS(words, attention, norm, output)

  /// From [batch, tokens] to [batch, tokens, 4].
  Tensor forward(const Tensor& tokens) const {
    const Tensor x = words(tokens);
    return output(norm(x + attention(x, x, x)));
  }
};

class Service {
 public:
  explicit Service(const std::filesystem::path& weights) {
    load(weights);
    for (const int batch : {1, 8}) forward_.compile(*model(), bz::dynamic(bz::zeros({batch, 16}, {bz::i64})));
    forward_.freeze();
  }

  /// A request keeps the model that it started with.
  Tensor answer(const Tensor& tokens) const { return forward_(*model(), tokens); }

  void load(const std::filesystem::path& weights) {
    const auto next = std::make_shared<Encoder>(bz::clone(*model()));
    bz::load(weights, *next);
    const std::scoped_lock lock(mutex_);
    model_ = next;
  }

  int64_t traces() const { return forward_.stats().traces; }

 private:
  std::shared_ptr<const Encoder> model() const {
    const std::scoped_lock lock(mutex_);
    return model_;
  }

  mutable std::mutex mutex_;
  std::shared_ptr<const Encoder> model_ = std::make_shared<Encoder>();
  bz::Function<Tensor(const Encoder&, const Tensor&)> forward_ = bz::jit(&Encoder::forward, {.name = "encoder"});
};

/// Some tokens, and what each version of the model makes of them.
struct Request {
  Tensor tokens;
  std::vector<std::vector<float>> answers;
};

/// Returns how many answers were those of no version.
int serve(const std::vector<std::filesystem::path>& versions) {
  Service service(versions[0]);
  std::vector<Request> requests;
  for (const int batch : {0, 1, 2, 5}) {
    for (const int length : {0, 1, 3, 40}) requests.push_back({bz::randint(vocabulary, {batch, length}), {}});
  }
  const bz::Stats warm = bz::stats();
  for (const std::filesystem::path& version : versions) {
    service.load(version);
    for (Request& request : requests) request.answers.push_back(service.answer(request.tokens).to_vector<float>());
  }

  std::atomic<int> answered = 0;
  std::atomic<int> torn = 0;
  auto work = [&](const std::stop_token& stop, unsigned seed) {
    const bz::Context context({.threads = 1});
    for (std::minstd_rand random(seed); !stop.stop_requested(); ++answered) {
      const Request& request = requests[random() % requests.size()];
      if (std::ranges::count(request.answers, service.answer(request.tokens).to_vector<float>()) == 0) ++torn;
    }
  };
  size_t swaps = 0;
  {
    std::vector<std::jthread> workers;
    for (const unsigned seed : {1, 2, 3, 4}) workers.emplace_back(work, seed);
    while (swaps < 100 || answered < 2000) service.load(versions[swaps++ % versions.size()]);
  }
  std::cout << answered << " requests during " << swaps << " swaps\n"
            << "traces: " << service.traces()
            << ", kernels compiled while serving: " << bz::stats().kernels_compiled - warm.kernels_compiled
            << ", torn answers: " << torn << '\n';
  return torn;
}

}  // namespace

int main() try {
  const std::filesystem::path folder =
      std::filesystem::temp_directory_path() / ("braze-serve-" + std::to_string(std::random_device()()));
  std::filesystem::create_directory(folder);
  const std::vector versions{folder / "old.safetensors", folder / "new.safetensors"};
  for (const std::filesystem::path& version : versions) bz::save(version, Encoder());
  const int torn = serve(versions);
  std::filesystem::remove_all(folder);
  return torn == 0 ? 0 : 1;
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
