// This wrote the files beside it, in version 1 of the format of programs: write FOLDER. They are never written again,
// since every later Braze must run them as they are. program_test.cpp does.
#include <braze/braze.hpp>
#include <braze/export.hpp>

namespace bz = braze;
using bz::Tensor;

int main(int /*argc*/, char** argv) {
  const std::filesystem::path folder = argv[1];
  const Tensor weight = bz::randn({32, 8}), table = bz::randn({4, 32});
  const auto mixed = bz::jit(
      [&](const Tensor& x, const Tensor& positions) {
        const Tensor hidden = bz::tanh(bz::linear(x, weight)) + bz::embedding(positions, table);
        const Tensor heads = bz::unsqueeze(hidden, 0);
        auto step = [](const Tensor& total, const Tensor& row) { return std::pair(total / 2 + row, total); };
        const Tensor decayed = bz::scan(step, bz::zeros({32}), hidden).first;
        const bz::Dim count = bz::detail::read_sizes(bz::reshape(bz::amax(positions), {1}))[0];
        return std::vector{bz::scaled_dot_product_attention(heads, heads, heads), bz::sort(decayed).values,
                           bz::cond(
                               bz::sum(x) > 0, [&] { return bz::sum(hidden, 0); }, [&] { return -decayed; }),
                           bz::erfc(bz::arange(count))};
      },
      {.name = "mixed", .pure = true});
  const Tensor x = bz::dynamic(bz::randn({5, 8}), 0), positions = bz::dynamic(bz::randint(4, {5}), 0);
  mixed.save_trace(folder / "mixed.trace", x, positions);
  bz::export_program(folder / "mixed.braze", {.targets = {"x86-64-v2", "aarch64"}, .cores = 2}, mixed, x, positions);
}
