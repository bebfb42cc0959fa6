#include "frontend/jit/argument_binder.hpp"

#include "ir/text.hpp"

namespace braze::frontend {

void ArgumentBinder::enter(const detail::Label& label) {
  path_.push_back((path_.empty() ? "arg" : path_.back() + ".") + label.name());
}

void ArgumentBinder::show(std::string_view text) { note(ir::quote_name(text)); }

void ArgumentBinder::leaf(Tensor& tensor) {
  const int position = static_cast<int>(patterns.size());
  const std::shared_ptr<TensorImpl> impl = Access::impl(tensor);
  if (impl != Access::impl(*arguments_.tensors[position])) {
    ir::fail("{}: a copy of {} holds its tensors in another order. Use an ordered container.", trace_.graph().name,
             path_.front());
  }
  if (!impl) {
    trace_.inputs().emplace_back();
    patterns.emplace_back();
    return note("undefined");
  }
  if (impl->traced) resolve(tensor);  // which rejects it, as it is from another trace

  const DimSet symbolic = sizes_(position, *impl);
  Access::rebind(tensor, trace_.add_input(impl, path_.back(), symbolic));
  const Input& input = trace_.inputs().back();
  patterns.push_back({true, impl->dtype, impl->is_weak, input.sizes, input.strides, symbolic | impl->dynamic_dims,
                      impl->memory.device, impl->is_unused_gradient});
  // Symbols are numbered as they are made, so one that is next in line is new.
  auto find_sources = [&](const ir::Shape& exprs, Signature::Source::Kind kind) {
    for (int d = 0; d < std::ssize(exprs); ++d) {
      const ir::Atom* symbol = exprs[d].as_atom();
      if (symbol != nullptr && symbol->id == std::ssize(sources)) sources.push_back({kind, position, d});
    }
  };
  find_sources(input.sizes, Signature::Source::Kind::size);
  find_sources(input.strides, Signature::Source::Kind::stride);

  const bool is_dense = input.strides == ir::contiguous_strides(input.sizes);
  const std::string_view kind = kind_of(*impl);
  texts.push_back({path_.back(),
                   describe(*impl),
                   fmt::format("{}{}{}", kind, to_string(ir::Type{impl->dtype, input.sizes, impl->memory.device}),
                               is_dense ? "" : " strides " + ir::to_string(input.strides)),
                   fmt::format("{}{}", kind, to_string(impl->dtype)),
                   {impl->memory.sizes.begin(), impl->memory.sizes.end()},
                   symbolic});
}

void ArgumentBinder::leaf(Dim& dim) {
  const auto value = static_cast<int64_t>(dim);
  const ir::Expr symbol = trace_.symbols().add(value, true);
  sources.push_back({Signature::Source::Kind::dim_argument, dim_count_++});
  texts.push_back({path_.back(), std::to_string(value), to_string(symbol)});
  dim = to_dim(symbol);
}

}  // namespace braze::frontend
