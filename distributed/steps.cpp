#include "distributed/steps.hpp"

#include <cstring>
#include <map>
#include <mutex>

#include "braze/ops/creation.hpp"

namespace braze::distributed {
namespace {

/// A transform outside `jit` finds its plan again only if it meets the same operators.
class Operators {
 public:
  static CustomOp get(CustomOpDefinition definition, const std::string& variant) {
    static Operators& all = *new Operators;
    const std::scoped_lock lock(all.mutex_);
    const std::pair key(definition.name, variant);
    if (!all.known_.contains(key)) all.known_[key] = custom_op(std::move(definition));
    return all.known_[key];
  }

 private:
  std::mutex mutex_;
  std::map<std::pair<std::string, std::string>, CustomOp> known_;
};

}  // namespace

Tensors run_step(CustomOpDefinition definition, const std::string& variant, const Tensors& inputs) {
  definition.cuda = definition.cpu;
  if (detail::is_tracing()) return Operators::get(std::move(definition), variant)(inputs);
  KernelCall call{{}, definition.outputs ? definition.outputs(inputs) : Tensors(), nullptr};
  for (const Tensor& input : inputs) call.inputs.push_back(contiguous(input));
  definition.cpu(call);
  return call.outputs;
}

// On the CPU it needs no kernel, which a frozen function must not compile.
void copy_elements(const Tensor& from, Tensor to) {
  const auto bytes = static_cast<size_t>(from.numel() * itemsize(from.dtype()));
  if (from.device() != cpu || to.device() != cpu) {
    to.copy_(from);
  } else if (bytes > 0) {
    std::memcpy(to.data_ptr(), from.data_ptr<const void>(), bytes);
  }
}

Tensor widened(const Tensor& x) {
  return itemsize(x.dtype()) >= 4 ? x : x.to(is_floating_point(x.dtype()) ? f32 : i32);
}

std::string describe(const Tensor& x) {
  std::string sizes;
  for (const Dim& size : x.shape()) sizes += (sizes.empty() ? "" : ", ") + std::to_string(static_cast<int64_t>(size));
  return std::string(to_string(x.dtype())) + '[' + sizes + ']';
}

}  // namespace braze::distributed
