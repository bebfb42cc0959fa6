#include "braze/detail/components.hpp"

#include <algorithm>
#include <numeric>

#include "frontend/control/agreement.hpp"
#include "frontend/files/file.hpp"
#include "frontend/files/saved_trace.hpp"
#include "ir/passes.hpp"
#include "ir/text.hpp"
#include "runtime/devices.hpp"

namespace braze::detail {

using namespace frontend;

Snapshot Snapshot::read(const char* caller, const std::filesystem::path& path) {
  const OperatorScope scope(caller);
  reject_in_trace();
  SavedTrace saved = read_trace(path);
  return {print(saved.graph), std::move(saved.kept)};
}

void write_file(const char* caller, const std::filesystem::path& path, const std::vector<std::string_view>& pieces) {
  const OperatorScope scope(caller);
  NewFile file(path);
  for (const std::string_view piece : pieces) file.write(piece);
  file.publish();
}

Tensor as_tensor(const char* caller, const Tensor& x) {
  const OperatorScope scope(caller);
  return is_weak(x) ? as_tensors({x})[0] : x;
}

void with_context_of(Device device, const std::function<void()>& action) { runtime::with_context_of(device, action); }

std::vector<size_t> order_of_readiness(const Tensors& tensors) {
  const Values values = values_of(tensors);
  const Values ready = ir::find_readiness(Trace::current()->graph());
  std::vector<size_t> order(tensors.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::stable_sort(order, {}, [&](size_t position) { return ready[values[position]]; });
  return order;
}

}  // namespace braze::detail
