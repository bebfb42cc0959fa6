// The classes of braze._core, which _core.pyi declares for type checkers.
#include <nanobind/stl/optional.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/vector.h>
#include <braze/constant.hpp>
#include <braze/cuda.hpp>
#include <braze/detail/components.hpp>
#include <braze/settings.hpp>
#include <sstream>

#include "control.hpp"
#include "function.hpp"

namespace braze::python {
namespace {

template <class T>
nb::str print(const T& value) {
  std::ostringstream text;
  text << value;
  return nb::str(text.str().c_str());
}

Tensor to_operand(nb::handle object) { return convert_argument<Tensor>("an operator", "other", object); }

/// Python's `//`, which rounds down. C++'s rounds toward zero.
Dim floor_quotient(const Dim& a, const Dim& b) {
  if (b < 0) return floor_quotient(-a, -b);
  return a < 0 ? (a - b + 1) / b : a / b;
}

Dim floor_remainder(const Dim& a, const Dim& b) { return a >= 0 && b > 0 ? a % b : a - floor_quotient(a, b) * b; }

struct Arithmetic {
  std::string name;
  Tensor (*on_tensors)(const Tensor&, const Tensor&);
  Dim (*on_dims)(const Dim&, const Dim&) = nullptr;

  /// Integers stay Dims where they can. Any other number becomes a weakly typed tensor.
  nb::object operator()(nb::handle a, nb::handle b) const {
    auto is_whole = [](nb::handle x) { return nb::isinstance<Dim>(x) || nb::isinstance<nb::int_>(x); };
    if (on_dims == nullptr || !is_whole(a) || !is_whole(b)) return to_python(on_tensors(to_operand(a), to_operand(b)));
    return nb::cast(on_dims(convert_argument<Dim>(name, "a", a), convert_argument<Dim>(name, "b", b)));
  }
};

template <class Class>
void define_arithmetic(Class& python_class) {
  const std::vector<Arithmetic> table{{"add", operator+, [](const Dim& a, const Dim& b) { return a + b; }},
                                      {"sub", operator-, [](const Dim& a, const Dim& b) { return a - b; }},
                                      {"mul", mul, [](const Dim& a, const Dim& b) { return a * b; }},
                                      {"floordiv", floor_divide, floor_quotient}, {"mod", remainder, floor_remainder},
                                      {
                                          "truediv",
                                          operator/ },
                                          {"pow", pow},
                                          {"matmul", matmul},
                                          {"and", bitwise_and},
                                          {"or", bitwise_or},
                                          {"xor", bitwise_xor},
                                          {"lshift", bitwise_left_shift},
                                          {"rshift", bitwise_right_shift},
  };
  for (const Arithmetic& each : table) {
    python_class.def(("__" + each.name + "__").c_str(), [each](nb::handle a, nb::handle b) { return each(a, b); });
    python_class.def(("__r" + each.name + "__").c_str(), [each](nb::handle b, nb::handle a) { return each(a, b); });
  }
}

/// A Dim is compared with an integer at once, which adds a guard. All else gives a tensor.
template <class Class>
void define_comparisons(Class& python_class) {
  auto define = [&](const char* name, auto compare) {
    python_class.def(name, [compare](nb::handle a, nb::handle b) -> nb::object {
      if (nb::isinstance<Dim>(a) && (nb::isinstance<Dim>(b) || nb::isinstance<nb::int_>(b)))
        return nb::bool_(compare(nb::cast<Dim>(a), convert_argument<Dim>("a comparison", "other", b)));
      return to_python(compare(to_operand(a), to_operand(b)));
    });
  };
  define("__eq__", std::equal_to());
  define("__ne__", std::not_equal_to());
  define("__lt__", std::less());
  define("__le__", std::less_equal());
  define("__gt__", std::greater());
  define("__ge__", std::greater_equal());
}

void define_dim(nb::module_& module) {
  nb::class_<Dim> dim(module, "Dim", "An integer that may be symbolic. Comparing or converting it adds a guard.");
  define_arithmetic(dim);
  define_comparisons(dim);
  dim.def("__neg__", [](const Dim& self) { return -self; });
  dim.def("__index__", [](const Dim& self) { return static_cast<int64_t>(self); });
  dim.def("__bool__", [](const Dim& self) { return self != 0; });
  dim.def("__repr__", print<Dim>);
}

void define_tensor(nb::module_& module) {
  nb::class_<Tensor> tensor(module, "Tensor", "Stands for a tensor while Braze traces a lowering.");
  define_arithmetic(tensor);
  define_comparisons(tensor);
  tensor.def("__neg__", neg);
  tensor.def("__invert__", bitwise_not);
  tensor.def("__bool__", [](const Tensor& /*self*/) -> bool {
    throw nb::type_error("the value of a tensor is unknown while tracing. Choose with braze.ops.where.");
  });
  tensor.def("__repr__", print<Tensor>);
  tensor.def_prop_ro("dtype", [](const Tensor& self) { return to_python(self.dtype()); });
  tensor.def_prop_ro("shape", [](const Tensor& self) {
    nb::list sizes;
    for (const Dim& size : self.shape()) sizes.append(nb::cast(size, nb::rv_policy::copy));
    return sizes;
  });
  tensor.def("dim", &Tensor::dim);
  tensor.def("size", &Tensor::size);
  tensor.def("numel", &Tensor::numel);
  tensor.def("to", [](const Tensor& self, nb::handle target) {
    return is_device(target) ? self.to(convert_argument<Device>("to", "device", target))
                             : self.to(convert_argument<DType>("to", "dtype", target));
  });
  tensor.def("copy_", [](Tensor& self, nb::handle source) {
    return to_python(self.copy_(convert_argument<Tensor>("copy_", "source", source)));
  });
}

void define_operators(nb::module_& module) {
  nb::list overloads;
  for (const Operator& each : all_operators()) {
    nb::list parameters;
    for (const char* name : each.parameters) parameters.append(name);
    nb::object call = nb::cpp_function([each](nb::list objects) { return each.call({each, std::move(objects)}); });
    overloads.append(nb::make_tuple(each.name, each.comment, parameters, each.required, each.positional, call));
  }
  module.attr("overloads") = overloads;
}

void define_module(nb::module_& module) {
  nb::set_leak_warnings(false);  // Dynamo's caches hold compiled functions to the end
  const nb::exception<Error> error(module, "Error", PyExc_RuntimeError);
  define_dim(module);
  define_tensor(module);
  define_operators(module);
  define_control(module);
  nb::class_<Generator>(module, "Generator").def("__init__", [](Generator* self, const Tensor& state) {
    Generator made;
    made.set_state(state);
    std::construct_at(self, made);
  });
  nb::class_<JittedFunction>(module, "Function")
      .def(nb::init<nb::callable, nb::str, nb::handle, nb::handle>())
      .def("__call__", &JittedFunction::call)
      .def("explain", &JittedFunction::explain)
      .def("export_program", &JittedFunction::export_program);
  nb::class_<LoadedProgram>(module, "Program").def(nb::init<std::string>()).def("__call__", &LoadedProgram::call);
  module.def("exact_value", detail::exact_value);
  for (const auto& [name, choose] : {std::pair("smaller", &detail::smaller), std::pair("larger", &detail::larger)}) {
    module.def(name, [name, choose](nb::handle a, nb::handle b) {
      return choose(convert_argument<Dim>(name, "a", a), convert_argument<Dim>(name, "b", b));
    });
  }
  module.def("from_dlpack", from_capsule);
  module.def("to_dlpack", to_capsule);
  module.def("constant", constant<Tensor>);
  module.def("on_stream", call_on_stream);
  module.def("set_gpu_modes", [](bool allows_tf32, bool is_deterministic) {
    set_allow_tf32(allows_tf32);
    set_deterministic(is_deterministic);
  });
  module.def("count_gpus", cuda_device_count);
  module.def("count_traces", [] { return stats().traces; });
}

}  // namespace
}  // namespace braze::python

NB_MODULE(_core, module) {
  braze::detail::hide_callers();
  braze::python::define_module(module);
}
