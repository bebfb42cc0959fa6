#include "importer/evaluation/call.hpp"

#include <numeric>

#include "ir/text/text.hpp"

namespace braze::importer {
namespace {

template <class Numbers>
const Numbers* listed(const Value& value) {
  const Literal* literal = value.literal();
  return literal != nullptr && literal->elements ? std::get_if<Numbers>(&*literal->elements) : nullptr;
}

[[noreturn]] void refuse_unknown(size_t input) {
  support::fail("its input {} depends on values, and a trace must know it", input);
}

}  // namespace

const Value& Call::value(size_t input) const {
  static const Value nothing;
  return input < node.inputs.size() && node.inputs[input] != left_out ? evaluator[node.inputs[input]] : nothing;
}

Tensor Call::held(size_t input) const {
  if (!has(input)) support::fail("its input {} is missing", input);
  return value(input).to_tensor(evaluator.device());
}

Tensor Call::operator[](size_t input) const {
  if (const ElementType* type = value(input).foreign_type) support::fail("Braze cannot do this in {}", type->name);
  return held(input);
}

const ElementType& Call::type_of(size_t input) const {
  const ElementType* foreign = value(input).foreign_type;
  return foreign != nullptr ? *foreign : element_type(held(input).dtype());
}

Tensors Call::operands() const {
  Tensors all{(*this)[0]};
  for (size_t i = 1; i < node.inputs.size(); ++i) {
    if (all.emplace_back((*this)[i]).dtype() != all[0].dtype())
      support::fail("its inputs are {} and {}, and must have one type", to_string(all[0].dtype()),
                    to_string(all[i].dtype()));
  }
  return all;
}

const Tensors& Call::sequence(size_t input) const {
  if (!value(input).is_sequence()) support::fail("its input {} is no sequence", input);
  return std::get<Tensors>(value(input).content);
}

std::optional<Shape> Call::known_sizes(size_t input) const {
  if (const Ints* integers = listed<Ints>(value(input))) return *integers;
  if (const auto* sizes = std::get_if<Sizes>(&value(input).content)) return sizes->elements;
  return detail::known_sizes((*this)[input]);
}

Shape Call::sizes(size_t input) const {
  const std::optional<Shape> known = known_sizes(input);
  if (known && !detail::is_tracing()) evaluator.seen().note({&node, input}, *known);
  return known ? *known : detail::read_sizes((*this)[input], evaluator.seen().at({&node, input}));
}

Dim Call::read_size(const Tensor& x) const {
  const SeenSizes::Place place(&node, node.inputs.size());
  const Shape sizes = detail::read_sizes(x, evaluator.seen().at(place));
  if (!detail::is_tracing()) evaluator.seen().note(place, sizes);
  return sizes.front();
}

Reals Call::numbers(size_t input) const {
  if (const Reals* reals = listed<Reals>(value(input))) return *reals;
  std::optional<Reals> known = detail::known_numbers((*this)[input]);
  if (!known) refuse_unknown(input);
  return *std::move(known);
}

Ints Call::integers(size_t input) const {
  const std::optional<Shape> known = known_sizes(input);
  if (!known) refuse_unknown(input);
  Ints all;
  for (const Dim& each : *known) all.push_back(static_cast<int64_t>(each));
  return all;
}

std::optional<Ints> Call::integers(size_t input, std::string_view name) const {
  if (has(input)) return integers(input);
  return has(name) ? std::optional(attribute<Ints>(name)) : std::nullopt;
}

std::string_view Call::choice(std::string_view name, std::initializer_list<std::string_view> choices) const {
  if (!has(name)) return *choices.begin();
  const std::string given = only(attribute<Texts>(name));
  const auto* found = std::ranges::find(choices, given);
  if (found == choices.end())
    support::fail("its {} is {}, and must be one of {}", name, ir::quote(given.substr(0, longest_shown_name)),
                  support::join(choices));
  return *found;
}

DType Call::dtype(std::string_view name, DType otherwise) const {
  if (integer(name, 0) == 0) return otherwise;
  const ElementType& type = element_type(integer(name));
  if (type.is_held_wider()) support::fail("Braze cannot do this in {}", type.name);
  return type.dtype;
}

int64_t Call::wrap_axis(int64_t axis, int64_t rank) {
  if (axis < -rank || axis >= rank) support::fail("there is no axis {} among {}", axis, rank);
  return axis < 0 ? axis + rank : axis;
}

Tensor along(const Tensor& vector, int64_t axis, int64_t rank) {
  Shape shape(Ints(rank, 1));
  shape[axis] = vector.numel();
  return reshape(vector, shape);
}

Tensor widened(const Tensor& x) { return x.dtype() == f16 || x.dtype() == bf16 ? x.to(f32) : x; }

Dim product(const Shape& shape) { return std::accumulate(shape.begin(), shape.end(), Dim(1), std::multiplies()); }

Shape part(const Shape& shape, int64_t first, int64_t end) {
  if (first < 0 || first > end || end > std::ssize(shape)) support::fail("a shape has too few sizes: {}", shape.size());
  return std::vector(shape.begin() + first, shape.begin() + end);
}

Shape operator+(Shape a, const Shape& b) {
  for (const Dim& size : b) a.push_back(size);
  return a;
}

Ints axes_between(int64_t first, int64_t end) {
  Ints axes(std::max<int64_t>(end - first, 0));
  std::iota(axes.begin(), axes.end(), first);
  return axes;
}

void require_rank(const Tensor& x, std::string_view role, int64_t least, int64_t most) {
  if (x.dim() < least || x.dim() > most)
    support::fail("its {} has {} dimensions, and needs {}", role, x.dim(),
                  least == most ? std::to_string(least) : fmt::format("{} to {}", least, most));
}

}  // namespace braze::importer
