#include "frontend/jit/recording/signature.hpp"

#include <algorithm>

#include "braze/jit.hpp"
#include "frontend/ops/common/operands.hpp"
#include "frontend/tensor/door/door.hpp"
#include "runtime/host/settings.hpp"

namespace braze::frontend {

bool Signature::Pattern::has_type_of(const TensorImpl* impl) const {
  if (impl == nullptr) return !is_defined;
  return is_defined && !impl->traced && impl->dtype == dtype && impl->is_weak == is_weak &&
         impl->memory.device == device && impl->memory.sizes.size() == sizes.size() &&
         (impl->dynamic_dims & ~dynamic_dims) == 0 && impl->gradient == gradient &&
         (!is_constant || *is_constant == impl->is_constant());
}

// The stride of a size of 1, and every stride of an empty tensor, can be anything.
bool Signature::Pattern::has_layout_of(const Memory& memory, std::span<const int64_t> symbols) const {
  for (size_t d = 0; d < sizes.size(); ++d) {
    if (memory.sizes[d] != evaluate(sizes[d], symbols)) return false;
  }
  for (size_t d = 0; d < sizes.size(); ++d) {
    if (memory.sizes[d] != 1 && memory.strides[d] != evaluate(strides[d], symbols)) return memory.elements() == 0;
  }
  return true;
}

Signature::Pattern pattern_of(const Input& input, DimSet symbolic) {
  const TensorImpl& impl = *input.impl;
  return {true,
          impl.dtype,
          impl.is_weak,
          input.sizes,
          input.strides,
          symbolic | impl.dynamic_dims,
          impl.memory.device,
          impl.gradient,
          input.is_constant};
}

// Symbols are numbered as they are made, so one that is next in line is new.
std::vector<Signature::Source> sources_in(const Input& input, int position, int64_t known) {
  std::vector<Signature::Source> sources;
  auto search = [&](const ir::Shape& exprs, Signature::Source::Kind kind) {
    for (int d = 0; d < std::ssize(exprs); ++d) {
      const ir::Atom* symbol = exprs[d].as_atom();
      if (symbol != nullptr && symbol->id == known + std::ssize(sources)) sources.push_back({kind, position, d});
    }
  };
  search(input.sizes, Signature::Source::Kind::size);
  search(input.strides, Signature::Source::Kind::stride);
  return sources;
}

void add_guesses(Trace& trace, size_t known, std::vector<Signature::Source>& sources) {
  for (size_t id = known; id < trace.graph().symbols.size(); ++id) {
    if (trace.graph().symbols[id].is_read)
      sources.push_back({.kind = Signature::Source::Kind::guess, .guess = trace.symbols().values()[id]});
  }
}

std::shared_ptr<TensorImpl> Signature::Capture::lock() const {
  std::shared_ptr<TensorImpl> held = impl.lock();
  return held && held->reassignments == reassignments ? held : nullptr;
}

bool Signature::is_stale() const {
  return std::ranges::any_of(captures, [](const Capture& capture) { return !capture.is_passed && !capture.lock(); });
}

Mismatch Signature::match(const detail::Flattened& arguments, Binding& binding) const {
  const Mismatch mismatch = match_arguments(arguments, binding);
  return mismatch != Mismatch::none ? mismatch : match_captures(binding);
}

Mismatch Signature::match_arguments(const detail::Flattened& arguments, Binding& binding) const {
  const runtime::Settings& settings = runtime::Settings::get();
  if (arguments.structure != structure || is_interpreted != settings.interpret ||
      is_deterministic != settings.is_deterministic || detects_nan != settings.detects_nan ||
      (autocast && *autocast != autocast_type()))
    return Mismatch::arguments;
  binding.inputs.clear();
  binding.symbols.clear();
  binding.captures.clear();
  for (size_t i = 0; i < tensors.size(); ++i) {
    const TensorImpl* impl = Access::impl(*arguments.tensors[i]).get();
    if (!tensors[i].has_type_of(impl)) return Mismatch::arguments;
    if (!written.empty() && written[i] && impl->memory.is_read_only) return Mismatch::arguments;
    binding.inputs.push_back(impl);
  }
  for (const auto& [kind, argument, dim, guess] : symbols) {
    if (kind == Source::Kind::guess) {
      binding.symbols.push_back(guess);
    } else if (kind == Source::Kind::dim_argument) {
      const Dim& given = *arguments.dims[argument];
      binding.symbols.push_back(Access::symbolic(given) == nullptr ? show(given) : static_cast<int64_t>(given));
    } else {
      const Memory& memory = binding.inputs[argument]->memory;
      binding.symbols.push_back(kind == Source::Kind::size ? memory.sizes[dim] : memory.strides[dim]);
    }
  }
  for (size_t i = 0; i < tensors.size(); ++i) {
    if (tensors[i].is_defined && !tensors[i].has_layout_of(binding.inputs[i]->memory, binding.symbols))
      return Mismatch::arguments;
  }
  for (const ir::Guard& guard : guards) {
    if (!guard.holds(binding.symbols)) return Mismatch::guard;
  }
  return Mismatch::none;
}

Mismatch Signature::match_captures(Binding& binding) const {
  for (size_t i = 0; i < captures.size(); ++i) {
    if (i == binding.captures.size()) binding.captures.push_back(nullptr);
    if (!captures[i].is_passed) binding.captures[i] = captures[i].lock();
    if (!binding.captures[i]) return Mismatch::capture;
    binding.inputs.push_back(binding.captures[i].get());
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
           return frontend::are_the_same_handle(*x, *y);
         });
}

bool braze::detail::have_the_same_handles(const Flattened& a, const Flattened& b) {
  auto impl_of = [](const Tensor* tensor) { return Access::impl(*tensor).get(); };
  return have_the_same_form(a, b) && std::ranges::equal(a.tensors, b.tensors, {}, impl_of, impl_of);
}

braze::Tensor braze::dynamic(const Tensor& x, const Dims& dims) {
  BRAZE_DIRECT_OPERATOR(dynamic, x, dims);
  for (const int dim : frontend::wrap_dims(dims, x.dim())) frontend::resolve(x).dynamic_dims |= frontend::bit_of(dim);
  return x;
}
