// Reads a model's folder as transformers saves it.
#pragma once
#include <cmath>
#include <fstream>
#include <nlohmann/json.hpp>
#include <numbers>
#include <set>

#include "llama/model.hpp"

namespace llama {

class Folder {
 public:
  explicit Folder(const std::filesystem::path& path) : path_(path / "config.json") {
    std::ifstream file(path_);
    if (!file) fail("cannot be opened");
    json_ = nlohmann::json::parse(file, nullptr, false);
    if (!json_.is_object()) fail("is not a JSON object");
    if (const auto type = get<std::string>("model_type");
        !std::set<std::string>{"llama", "mistral", "qwen2", "qwen3"}.contains(type))
      fail("is of a '" + type + "', which is not in the Llama family");
    if (get<std::string>("hidden_act", "silu") != "silu") fail("has another activation than silu");
    if (has("quantization_config")) fail("is of weights that another tool has quantized");
    tensors_ = bz::load(path);
  }

  Config config() const {
    const int64_t width = size("hidden_size"), heads = size("num_attention_heads");
    const int64_t head_width = size("head_dim", width / heads);
    if (head_width % 2 != 0 || head_width > width * heads) fail("has heads that cannot be rotated");
    return {size("vocab_size"),
            width,
            size("intermediate_size"),
            size("num_hidden_layers"),
            heads,
            size("num_key_value_heads", heads),
            head_width,
            get<double>("rms_norm_eps", 1e-6),
            get<bool>("tie_word_embeddings", false),
            frequencies(head_width)};
  }

  /// Within a sliding window, attention sees all tokens.
  int64_t most_positions() const {
    const int64_t most = size("max_position_embeddings", 2048);
    return get<bool>("use_sliding_window", true) ? std::min(most, size("sliding_window", most)) : most;
  }

  std::vector<int64_t> last_tokens() const {
    if (has("eos_token_id") && !json_["eos_token_id"].is_array()) return {get<int64_t>("eos_token_id")};
    return get<std::vector<int64_t>>("eos_token_id", std::vector<int64_t>());
  }

  /// Each tensor can be had once, so that its memory is free when the model has converted it.
  std::optional<Tensor> take(const std::string& name, const bz::Shape& shape) {
    const auto found = tensors_.extract(name);
    if (found && found.mapped().shape() != shape) fail("does not fit the shape of " + name);
    return found ? std::optional(found.mapped()) : std::nullopt;
  }

  /// A layer's tensor that was not taken would have changed the results.
  void require_all_taken() const {
    for (const auto& [name, tensor] : tensors_) {
      if (name.starts_with("model.layers.") && !name.ends_with("inv_freq")) fail("does not account for " + name);
    }
  }

 private:
  [[noreturn]] void fail(const std::string& what) const { throw std::runtime_error(path_.string() + " " + what); }
  bool has(const std::string& key) const { return json_.contains(key) && !json_[key].is_null(); }

  template <class T>
  T get(const std::string& key, const std::optional<T>& otherwise = {}) const {
    if (!has(key) && !otherwise) fail("has no " + key);
    try {
      return has(key) ? json_[key].get<T>() : *otherwise;
    } catch (const nlohmann::json::exception&) {
      fail("has a value of the wrong type for " + key);
    }
  }

  int64_t size(const std::string& key, std::optional<int64_t> otherwise = {}) const {
    const auto value = get<int64_t>(key, otherwise);
    if (value < 1 || value > std::numeric_limits<int32_t>::max()) fail("has " + std::to_string(value) + " for " + key);
    return value;
  }

  /// Newer files have `rope_parameters`, and older ones `rope_scaling` and `rope_theta`.
  std::vector<double> frequencies(int64_t head_width) const {
    const auto rope =
        get<nlohmann::json>(has("rope_scaling") ? "rope_scaling" : "rope_parameters", nlohmann::json::object());
    const double base = rope.value("rope_theta", get<double>("rope_theta", 1e4));
    const std::string type = rope.value("rope_type", rope.value("type", "default"));
    if (type != "default" && type != "linear" && type != "llama3") fail("has the unknown rope_type '" + type + "'");
    if (rope.value("partial_rotary_factor", get<double>("partial_rotary_factor", 1)) != 1)
      fail("rotates only a part of each head");
    std::vector<double> all;
    for (int64_t feature = 0; feature < head_width; feature += 2) {
      const double plain = std::pow(base, -static_cast<double>(feature) / static_cast<double>(head_width));
      double kept = type == "linear" ? 0 : 1;  // the rest is slowed down
      if (type == "llama3") {
        const double turns = rope.at("original_max_position_embeddings").get<double>() * plain / (2 * std::numbers::pi);
        const double low = rope.at("low_freq_factor"), high = rope.at("high_freq_factor");
        kept = std::clamp((turns - low) / (high - low), 0.0, 1.0);
      }
      all.push_back(std::lerp(plain / rope.value("factor", 1.0), plain, kept));
    }
    return all;
  }

  std::filesystem::path path_;
  nlohmann::json json_;
  std::map<std::string, Tensor> tensors_;
};

}  // namespace llama
