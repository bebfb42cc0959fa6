#include "frontend/jit/signature.hpp"

#include <algorithm>

#include "braze/jit.hpp"
#include "frontend/operands.hpp"
#include "runtime/settings.hpp"

namespace braze::frontend {
namespace {

bool has_type_of(const Signature::Pattern& pattern, const TensorImpl* impl) {
  if (impl == nullptr) return !pattern.is_defined;
  return pattern.is_defined && !impl->traced && impl->dtype == pattern.dtype && impl->is_weak == pattern.is_weak &&
         impl->memory.device == pattern.device && impl->memory.sizes.size() == pattern.sizes.size() &&
         (impl->dynamic_dims & ~pattern.dynamic_dims) == 0 && impl->is_unused_gradient == pattern.is_unused_gradient;
}

/// The stride of a size of 1, and every stride of an empty tensor, can be anything.
bool has_layout_of(const Signature::Pattern& pattern, const Memory& memory, std::span<const int64_t> symbols) {
  for (size_t d = 0; d < pattern.sizes.size(); ++d) {
    if (memory.sizes[d] != evaluate(pattern.sizes[d], symbols)) return false;
  }
  for (size_t d = 0; d < pattern.sizes.size(); ++d) {
    if (memory.sizes[d] != 1 && memory.strides[d] != evaluate(pattern.strides[d], symbols))
      return memory.elements() == 0;
  }
  return true;
}

}  // namespace

std::shared_ptr<TensorImpl> Signature::Capture::lock() const {
  std::shared_ptr<TensorImpl> held = impl.lock();
  return held && held->reassignments == reassignments ? held : nullptr;
}

bool Signature::is_stale() const {
  return std::ranges::any_of(captures, [](const Capture& capture) { return !capture.lock(); });
}

Mismatch Signature::match(const detail::Flattened& arguments, Binding& binding) const {
  const runtime::Settings& settings = runtime::Settings::get();
  if (arguments.structure != structure || is_interpreted != settings.interpret ||
      is_deterministic != settings.is_deterministic)
    return Mismatch::arguments;
  binding.inputs.clear();
  binding.symbols.clear();
  binding.captures.clear();
  for (size_t i = 0; i < tensors.size(); ++i) {
    const TensorImpl* impl = Access::impl(*arguments.tensors[i]).get();
    if (!has_type_of(tensors[i], impl)) return Mismatch::arguments;
    if (!written.empty() && written[i] && impl->memory.is_read_only) return Mismatch::arguments;
    binding.inputs.push_back(impl);
  }
  for (const auto& [kind, argument, dim] : symbols) {
    if (kind == Source::Kind::dim_argument) {
      binding.symbols.push_back(static_cast<int64_t>(*arguments.dims[argument]));
    } else {
      const Memory& memory = binding.inputs[argument]->memory;
      binding.symbols.push_back(kind == Source::Kind::size ? memory.sizes[dim] : memory.strides[dim]);
    }
  }
  for (size_t i = 0; i < tensors.size(); ++i) {
    if (tensors[i].is_defined && !has_layout_of(tensors[i], binding.inputs[i]->memory, binding.symbols))
      return Mismatch::arguments;
  }
  for (const ir::Guard& guard : guards) {
    if (!guard.holds(binding.symbols)) return Mismatch::guard;
  }
  for (const Capture& capture : captures) {
    std::shared_ptr<TensorImpl> held = capture.lock();
    if (!held) return Mismatch::capture;
    binding.inputs.push_back(held.get());
    binding.captures.push_back(std::move(held));
  }
  return written.empty() || find_overlaps(binding.inputs, written) == overlaps ? Mismatch::none : Mismatch::overlap;
}

}  // namespace braze::frontend

bool braze::detail::have_the_same_form(const Flattened& a, const Flattened& b) {
  return a.structure == b.structure && a.tensors.size() == b.tensors.size() &&
         std::ranges::equal(a.dims, b.dims, [](const Dim* x, const Dim* y) { return frontend::known_equal(*x, *y); });
}

bool braze::detail::have_the_same_leaves(const Flattened& a, const Flattened& b) {
  return have_the_same_form(a, b) && std::ranges::equal(a.tensors, b.tensors, [](const Tensor* x, const Tensor* y) {
           return Access::impl(*x) == Access::impl(*y);
         });
}

braze::Tensor braze::dynamic(const Tensor& x, const Dims& dims) {
  const frontend::OperatorScope scope("dynamic");
  for (const int dim : frontend::wrap_dims(dims, x.dim())) frontend::resolve(x).dynamic_dims |= frontend::bit_of(dim);
  return x;
}
