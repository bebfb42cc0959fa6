#include "fusion/gpu_tuning.hpp"

#include <algorithm>
#include <bit>
#include <charconv>
#include <ranges>

#include "support/diagnostics.hpp"

namespace braze::fusion {

const std::array<GpuTuning::Row, 10> GpuTuning::rows{{{"block", &GpuTuning::block, 128, 512},
                                                      {"team_block", &GpuTuning::team_block, 64, 256},
                                                      {"packs_in_thread", &GpuTuning::packs_in_thread, 2, 16},
                                                      {"filling_blocks", &GpuTuning::filling_blocks, 128, 2048},
                                                      {"row_block", &GpuTuning::row_block, 2048, 32768},
                                                      {"column_block", &GpuTuning::column_block, 16, 128},
                                                      {"scan_block", &GpuTuning::scan_block, 16, 256},
                                                      {"key_block", &GpuTuning::key_block, 16, 128},
                                                      {"attention_rows", &GpuTuning::attention_rows, 16, 64},
                                                      {"attention_columns", &GpuTuning::attention_columns, 8, 32}}};

GpuTuning GpuTuning::parse(std::string_view text) {
  GpuTuning tuning;
  for (const auto piece : std::views::split(text, ',')) {
    const std::string_view setting(piece.begin(), piece.end()), name = setting.substr(0, setting.find('='));
    const auto* row = std::ranges::find(rows, name, &Row::name);
    if (row == rows.end()) {
      support::fail("BRAZE_GPU_TUNING has no setting `{}`. It has {}.", name,
                    support::join(rows, [](const Row& each) { return std::string(each.name); }));
    }
    const std::string_view digits = setting.substr(std::min(name.size() + 1, setting.size()));
    int64_t value = 0;
    if (std::from_chars(digits.begin(), digits.end(), value).ptr != digits.end() || value < row->least ||
        value > row->most || !std::has_single_bit(static_cast<uint64_t>(value))) {
      support::fail("in BRAZE_GPU_TUNING, {} must be a power of two from {} to {}, and is `{}`", name, row->least,
                    row->most, digits);
    }
    tuning.*row->field = value;
  }
  return tuning;
}

std::string to_string(const GpuTuning& tuning) {
  return support::join(
      GpuTuning::rows, [&](const GpuTuning::Row& row) { return fmt::format("{}={}", row.name, tuning.*row.field); },
      ",");
}

}  // namespace braze::fusion
