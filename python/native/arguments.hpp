// Python objects as the arguments and results of operators. write_operators.py writes the calls.
#pragma once
#include <nanobind/nanobind.h>

#include <braze/ops.hpp>

namespace braze::python {

namespace nb = nanobind;

class Arguments;

/// One overload of an operator.
struct Operator {
  const char* name;
  const char* comment;
  std::vector<const char*> parameters;  // the function's own, then the fields of its options
  size_t required, positional;
  nb::object (*call)(const Arguments&);
};

std::vector<Operator> all_operators();
template <class Enum>
std::vector<std::string_view> member_names();

/// What `convert` throws: the kind of object that it needed.
struct Expected {
  std::string kind;
};

template <class T>
struct As {};

bool convert(nb::handle object, As<bool>);
int64_t convert(nb::handle object, As<int64_t>);
double convert(nb::handle object, As<double>);
std::string_view convert(nb::handle object, As<std::string_view>);
/// Python names a dtype and a device as PyTorch does.
DType convert(nb::handle object, As<DType>);
Device convert(nb::handle object, As<Device>);
Dim convert(nb::handle object, As<Dim>);
Tensor convert(nb::handle object, As<Tensor>);
Generator convert(nb::handle object, As<Generator>);
Shape convert(nb::handle object, As<Shape>);
Dims convert(nb::handle object, As<Dims>);
Dims::One convert(nb::handle object, As<Dims::One>);
Extents convert(nb::handle object, As<Extents>);
ConvPadding convert(nb::handle object, As<ConvPadding>);
ScaleFactors convert(nb::handle object, As<ScaleFactors>);
Indices convert(nb::handle object, As<Indices>);
detail::RangeBound convert(nb::handle object, As<detail::RangeBound>);

bool is_device(nb::handle object);
bool is_list(nb::handle object);
size_t find_member(nb::handle object, const std::vector<std::string_view>& names);

template <class Enum>
  requires std::is_enum_v<Enum>
Enum convert(nb::handle object, As<Enum> /*type*/) {
  return static_cast<Enum>(find_member(object, member_names<Enum>()));
}

template <class T>
std::optional<T> convert(nb::handle object, As<std::optional<T>> /*type*/) {
  return object.is_none() ? std::nullopt : std::optional(convert(object, As<T>()));
}

template <class T>
std::vector<T> convert(nb::handle object, As<std::vector<T>> /*type*/) {
  if (!is_list(object)) throw Expected{"a list"};
  std::vector<T> items;
  for (const nb::handle item : object) items.push_back(convert(item, As<T>()));
  return items;
}

[[noreturn]] void reject(std::string_view function, std::string_view parameter, nb::handle object,
                         const Expected& expected);

/// `convert`, with a TypeError that says where.
template <class T>
T convert_argument(std::string_view function, std::string_view parameter, nb::handle object) {
  try {
    return convert(object, As<T>());
  } catch (const Expected& expected) {
    reject(function, parameter, object, expected);
  }
}

/// An object for each parameter of an operator. None stands for the default.
class Arguments {
 public:
  Arguments(const Operator& callee, nb::list objects) : callee_(callee), objects_(std::move(objects)) {}

  template <class T>
  T get(size_t position) const {
    return convert_argument<T>(callee_.name, callee_.parameters[position], objects_[position]);
  }
  template <class T>
  T get_or(size_t position, const T& otherwise) const {
    return objects_[position].is_none() ? otherwise : get<T>(position);
  }
  template <class T>
  void fill(size_t position, T& field) const {
    if (!objects_[position].is_none()) field = get<T>(position);
  }

 private:
  const Operator& callee_;
  nb::list objects_;
};

nb::object to_python(DType dtype);
nb::object to_python(const Tensor& tensor);
nb::object to_python(const ValuesAndIndices& both);
nb::object to_python(const UniqueAll& all);
nb::object to_python(const std::pair<Tensor, Tensor>& both);
nb::object to_python(const std::vector<Tensor>& tensors);
nb::object to_python(const std::tuple<Tensor, Tensor, Tensor>& all);
nb::object to_python(const linalg::Lstsq& all);

}  // namespace braze::python
