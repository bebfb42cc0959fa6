// The sizes of tiles and launches that suit a GPU. Any that this allows give right results, and `tune` in the bundle
// of scripts/gpu-check finds the quickest.
#pragma once
#include <array>
#include <string>

namespace braze::fusion {

struct GpuTuning {
  int64_t block = 256;             // threads, where each has a point of the grid to itself
  int64_t team_block = 128;        // threads, where a team is at most a warp
  int64_t packs_in_thread = 8;     // of a row, if there are many rows
  int64_t filling_blocks = 512;    // about four for each multiprocessor
  int64_t row_block = 8192;        // elements of a row that are summed for one atomic operation
  int64_t column_block = 64;       // likewise of a column
  int64_t scan_block = 64;         // of a column
  int64_t key_block = 64;          // the most that the tensor cores take at once
  int64_t attention_rows = 32;     // of a tile with no tensor cores
  int64_t attention_columns = 16;  // with 64 features, the tiles of a backward pass fit in shared memory

  /// A row of the table. Its values are the powers of two in [least, most].
  struct Row {
    std::string_view name;
    int64_t GpuTuning::* field;
    int64_t least, most;
  };
  static const std::array<Row, 10> rows;

  /// Such as `block=128,key_block=32`. What it leaves out keeps its default.
  static GpuTuning parse(std::string_view text);
};

std::string to_string(const GpuTuning& tuning);

}  // namespace braze::fusion
