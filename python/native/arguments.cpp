#include "arguments.hpp"

namespace braze::python {
namespace {

constexpr std::array<std::pair<DType, const char*>, 12> pytorch_names{{{boolean, "bool"},
                                                                       {u8, "uint8"},
                                                                       {i8, "int8"},
                                                                       {i16, "int16"},
                                                                       {i32, "int32"},
                                                                       {i64, "int64"},
                                                                       {f16, "float16"},
                                                                       {bf16, "bfloat16"},
                                                                       {f32, "float32"},
                                                                       {f64, "float64"},
                                                                       {c64, "complex64"},
                                                                       {c128, "complex128"}}};

bool is_bool(nb::handle object) { return nb::isinstance<nb::bool_>(object); }
bool is_float(nb::handle object) { return nb::isinstance<nb::float_>(object); }
bool is_integer(nb::handle object) { return nb::isinstance<nb::int_>(object) || nb::isinstance<Dim>(object); }
bool is_text(nb::handle object) { return nb::isinstance<nb::str>(object); }

template <class T>
std::vector<T> one_or_several(nb::handle object) {
  return is_list(object) ? convert(object, As<std::vector<T>>()) : std::vector{convert(object, As<T>())};
}

}  // namespace

bool is_device(nb::handle object) { return nb::hasattr(object, "type") && nb::hasattr(object, "index"); }

bool is_list(nb::handle object) { return nb::isinstance<nb::list>(object) || nb::isinstance<nb::tuple>(object); }

bool convert(nb::handle object, As<bool> /*type*/) {
  if (!is_bool(object)) throw Expected{"True or False"};
  return object.is(nb::bool_(true));
}

Dim convert(nb::handle object, As<Dim> /*type*/) {
  if (nb::isinstance<Dim>(object)) return nb::cast<Dim>(object);
  int64_t number = 0;
  if (!is_integer(object) || !nb::try_cast(object, number)) throw Expected{"an integer of 64 bits"};
  return number;
}

int64_t convert(nb::handle object, As<int64_t> /*type*/) { return static_cast<int64_t>(convert(object, As<Dim>())); }

double convert(nb::handle object, As<double> /*type*/) {
  if (is_float(object)) return nb::cast<double>(object);
  if (!is_integer(object)) throw Expected{"a constant number"};
  return static_cast<double>(convert(object, As<Dim>()));
}

std::string_view convert(nb::handle object, As<std::string_view> /*type*/) {
  if (!is_text(object)) throw Expected{"a string"};
  return nb::borrow<nb::str>(object).c_str();
}

DType convert(nb::handle object, As<DType> /*type*/) {
  for (const auto& [dtype, name] : pytorch_names) {
    if (object.is(to_python(dtype))) return dtype;
  }
  throw Expected{"a dtype that Braze has"};
}

Device convert(nb::handle object, As<Device> /*type*/) {
  const std::string kind = is_device(object) ? nb::str(object.attr("type")).c_str() : "";
  if (kind == "cpu") return cpu;
  if (kind != "cuda" || object.attr("index").is_none()) throw Expected{"the CPU, or a CUDA device with its index"};
  return cuda(nb::cast<int>(object.attr("index")));
}

Tensor convert(nb::handle object, As<Tensor> /*type*/) {
  if (nb::isinstance<Tensor>(object)) return nb::cast<Tensor>(object);
  if (is_bool(object)) return convert(object, As<bool>());
  if (is_float(object)) return convert(object, As<double>());
  if (PyComplex_Check(object.ptr()))
    return std::complex(PyComplex_RealAsDouble(object.ptr()), PyComplex_ImagAsDouble(object.ptr()));
  if (!is_integer(object)) throw Expected{"a braze.Tensor or a number"};
  return convert(object, As<Dim>());
}

Generator convert(nb::handle object, As<Generator> /*type*/) {
  if (!nb::isinstance<Generator>(object)) throw Expected{"the generator that a lowering is given"};
  return nb::cast<Generator>(object);
}

Shape convert(nb::handle object, As<Shape> /*type*/) { return one_or_several<Dim>(object); }
Dims convert(nb::handle object, As<Dims> /*type*/) { return one_or_several<int64_t>(object); }
Dims::One convert(nb::handle object, As<Dims::One> /*type*/) { return convert(object, As<int64_t>()); }
Extents convert(nb::handle object, As<Extents> /*type*/) { return convert(object, As<Shape>()); }
ScaleFactors convert(nb::handle object, As<ScaleFactors> /*type*/) { return one_or_several<double>(object); }

ConvPadding convert(nb::handle object, As<ConvPadding> /*type*/) {
  if (is_text(object) && convert(object, As<std::string_view>()) == "same") return same;
  return convert(object, As<Extents>());
}

Indices convert(nb::handle object, As<Indices> /*type*/) {
  return convert(object, As<std::vector<std::optional<Tensor>>>());
}

detail::RangeBound convert(nb::handle object, As<detail::RangeBound> /*type*/) {
  if (is_integer(object)) return convert(object, As<Dim>());
  return convert(object, As<double>());
}

size_t find_member(nb::handle object, const std::vector<std::string_view>& names) {
  std::string choices;
  for (size_t i = 0; i < names.size(); ++i) {
    if (is_text(object) ? convert(object, As<std::string_view>()) == names[i]
                        : is_integer(object) && convert(object, As<Dim>()) == i)
      return i;
    choices.append(i == 0 ? "one of " : ", ").append(names[i]);
  }
  throw Expected{choices};
}

void reject(std::string_view function, std::string_view parameter, nb::handle object, const Expected& expected) {
  std::string message(function);
  message.append(": `").append(parameter).append("` needs ").append(expected.kind);
  throw nb::type_error(message.append(", and got ").append(nb::repr(object).c_str()).c_str());
}

nb::object to_python(DType dtype) {
  return nb::module_::import_("torch").attr(
      std::ranges::find(pytorch_names, dtype, [](const auto& each) { return each.first; })->second);
}

nb::object to_python(const Tensor& tensor) { return nb::cast(tensor, nb::rv_policy::copy); }
nb::object to_python(const ValuesAndIndices& both) { return to_python(std::pair(both.values, both.indices)); }

nb::object to_python(const UniqueAll& all) {
  return nb::make_tuple(to_python(all.values), to_python(all.inverse_indices), to_python(all.counts));
}

nb::object to_python(const std::pair<Tensor, Tensor>& both) {
  return nb::make_tuple(to_python(both.first), to_python(both.second));
}

nb::object to_python(const std::tuple<Tensor, Tensor, Tensor>& all) {
  return nb::make_tuple(to_python(std::get<0>(all)), to_python(std::get<1>(all)), to_python(std::get<2>(all)));
}

nb::object to_python(const linalg::Lstsq& all) {
  return nb::tuple(to_python(std::vector{all.solution, all.residuals, all.rank, all.singular_values}));
}

nb::object to_python(const std::vector<Tensor>& tensors) {
  nb::list items;
  for (const Tensor& tensor : tensors) items.append(to_python(tensor));
  return items;
}

}  // namespace braze::python
