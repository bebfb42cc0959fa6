#include "frontend/tensor/call_table.hpp"

#include "harness/tensors.hpp"

TEST_CASE("a full table of calls drops the entry that was used longest ago", "[jit]") {
  bz::frontend::CallTable<int, 3> table;
  auto key = [](uint64_t word) { return std::array{word}; };
  for (int i = 1; i <= 10; ++i) {
    table.update(key(i), [&](int& value) { value = i; });
    REQUIRE(table.find(key(1)) == 1);
  }
  CHECK(table.find(key(8)) == 0);
  CHECK(table.find(key(9)) == 9);
  CHECK(table.find(key(10)) == 10);
}
