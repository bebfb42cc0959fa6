#include "harness/samples.hpp"

#include <fmt/format.h>

#include "runtime/host/settings.hpp"
#include "support/environment.hpp"

namespace test {
namespace {

using Tensors = std::vector<Tensor>;

std::filesystem::path folder() { return bz::support::environment("BRAZE_TEST_SAMPLES"); }

}  // namespace

bool wants_samples() { return !folder().empty(); }

void save_sample(const std::string& name, const std::function<Tensors(const Tensors&)>& body, bool is_symbolic,
                 const std::vector<int>& variants, const std::function<Tensors(int)>& make) {
  const Interpreting oracle;
  const auto function = bz::jit(body, {.dynamic = is_symbolic});
  try {
    const Tensors arguments = make(variants.front());
    bz::manual_seed(0);
    function.save_trace(folder() / (name + ".trace"), arguments);
    function.compile(arguments);
  } catch (const bz::Error& error) {
    REQUIRE(!std::string_view(error.what()).starts_with("internal"));
    return;
  }
  function.freeze();
  for (const int variant : variants) {
    std::map<std::string, Tensor> call;
    auto keep = [&](const char* pattern, const Tensors& tensors) {
      for (size_t i = 0; i < tensors.size(); ++i) {
        if (!tensors[i].defined()) continue;
        const Tensor reals = is_complex(tensors[i].dtype()) ? bz::view_as_real(tensors[i]) : tensors[i];
        call[fmt::format(fmt::runtime(pattern), i)] = bz::clone(reals);
      }
    };
    try {
      const Tensors arguments = make(variant);
      keep("arg0.{}", arguments);
      bz::manual_seed(0);
      Tensors results = function(arguments);
      std::erase_if(results, std::not_fn(&Tensor::defined));
      keep("result{}", results);
      keep("arg0.{}_out", arguments);
    } catch (const bz::Error& error) {
      if (std::string_view(error.what()).find("frozen") != std::string_view::npos) continue;
      call["fails"] = bz::ones({});
    }
    bz::save(folder() / fmt::format("{}.{}.safetensors", name, variant), call);
  }
}

}  // namespace test
