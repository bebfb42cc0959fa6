#include "frontend/jit/recording/argument_binder.hpp"

#include "frontend/tensor/operator_scope.hpp"
#include "ir/text/text.hpp"

namespace braze::frontend {

void ArgumentBinder::enter(const detail::Label& label) {
  path_.push_back((path_.empty() ? "arg" : path_.back() + ".") + label.name());
}

void ArgumentBinder::show(std::string_view text) { note(ir::quote_name(text)); }

void ArgumentBinder::leaf(const Tensor& tensor) {
  const int position = static_cast<int>(patterns.size());
  const std::shared_ptr<TensorImpl>& impl = Access::impl(tensor);
  if (!impl) {
    trace_.inputs().emplace_back();
    tensors.emplace_back();
    patterns.emplace_back();
    return note("undefined");
  }
  if (impl->traced) reject_foreign(*impl);

  const DimSet symbolic = sizes_(position, *impl);
  tensors.push_back(trace_.add_input(impl, path_.back(), symbolic));
  const Input& input = trace_.inputs().back();
  patterns.push_back(pattern_of(input, symbolic));
  for (const Signature::Source& source : sources_in(input, position, std::ssize(sources))) {
    sources.push_back(source);
    symbol_names.push_back(fmt::format("{} {} of {}",
                                       source.kind == Signature::Source::Kind::size ? "dimension" : "stride",
                                       source.dim, in_words(path_.back())));
  }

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

void ArgumentBinder::leaf(const Dim& dim) {
  const auto value = static_cast<int64_t>(dim);
  const ir::Expr symbol = trace_.symbols().add(value, true);
  sources.push_back({Signature::Source::Kind::dim_argument, static_cast<int>(dims.size())});
  symbol_names.push_back(in_words(path_.back()));
  texts.push_back({path_.back(), std::to_string(value), to_string(symbol)});
  dims.push_back(to_dim(symbol));
}

std::string in_words(std::string name) {
  if (const size_t dot = name.find('.'); dot != std::string::npos) name.replace(dot, 1, " at ");
  return name.starts_with("arg") ? "argument " + name.substr(3) : name;
}

void require_same_order(const std::string& name, const detail::Flattened& arguments, const detail::Slots& copy) {
  auto impl_of = [](const Tensor* tensor) { return Access::impl(*tensor).get(); };
  if (!std::ranges::equal(arguments.tensors, copy.tensors, {}, impl_of, impl_of))
    fail("{}: a copy of an argument holds its tensors in another order. Use an ordered container.", name);
}

}  // namespace braze::frontend
