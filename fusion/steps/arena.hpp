#pragma once
#include <cstdint>
#include <map>
#include <set>

namespace braze::fusion {

/// Offsets for blocks that come and go: the best fit, and free neighbours are joined.
class Arena {
 public:
  int64_t take(int64_t bytes);
  void give_back(int64_t start, int64_t bytes);
  /// The most that it has needed.
  int64_t size() const { return size_; }

 private:
  void remove_gap(std::map<int64_t, int64_t>::iterator gap);

  std::map<int64_t, int64_t> gaps_;              // from start to length
  std::set<std::pair<int64_t, int64_t>> sizes_;  // the same, the other way
  int64_t top_ = 0, size_ = 0;
};

}  // namespace braze::fusion
