#include "fusion/steps/arena.hpp"

#include <algorithm>
#include <utility>

namespace braze::fusion {

void Arena::remove_gap(std::map<int64_t, int64_t>::iterator gap) {
  sizes_.erase({gap->second, gap->first});
  gaps_.erase(gap);
}

int64_t Arena::take(int64_t bytes) {
  const auto fit = sizes_.lower_bound({bytes, 0});
  if (fit == sizes_.end()) {
    size_ = std::max(size_, top_ + bytes);
    return std::exchange(top_, top_ + bytes);
  }
  const auto [length, start] = *fit;
  remove_gap(gaps_.find(start));
  if (length > bytes) give_back(start + bytes, length - bytes);
  return start;
}

void Arena::give_back(int64_t start, int64_t bytes) {
  int64_t end = start + bytes;
  if (const auto after = gaps_.find(end); after != gaps_.end()) {
    end += after->second;
    remove_gap(after);
  }
  const auto next = gaps_.lower_bound(start);
  if (const auto before = next == gaps_.begin() ? gaps_.end() : std::prev(next);
      before != gaps_.end() && before->first + before->second == start) {
    start = before->first;
    remove_gap(before);
  }
  if (end == top_) {
    top_ = start;
  } else {
    gaps_.emplace(start, end - start);
    sizes_.emplace(end - start, start);
  }
}

}  // namespace braze::fusion
