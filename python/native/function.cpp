#include "function.hpp"

#include <dlpack/dlpack.h>

#include <braze/cuda.hpp>
#include <braze/dlpack.hpp>
#include <braze/settings.hpp>
#include <sstream>

namespace braze::python {
namespace {

// DLPack's protocol: the receiver renames a capsule, and one that still has its first name frees its tensor.
constexpr const char* fresh_name = "dltensor";
constexpr const char* used_name = "used_dltensor";

void free_unless_used(PyObject* capsule) {
  if (PyCapsule_IsValid(capsule, fresh_name) == 0) return;
  auto* managed = static_cast<DLManagedTensor*>(PyCapsule_GetPointer(capsule, fresh_name));
  managed->deleter(managed);
}

std::vector<Tensor> trace(nb::handle body, Device device, std::vector<Tensor> tensors, const std::vector<Dim>& dims) {
  empty({0}, {.device = device});  // settles where the trace works, even if it has no input there
  for (Tensor& tensor : tensors) {
    if (tensor.dim() > 0) tensor = tensor.to(device);
  }
  const nb::gil_scoped_acquire python_runs;
  nb::list values(to_python(tensors));
  for (const Dim& dim : dims) values.append(nb::cast(dim, nb::rv_policy::copy));
  return convert_argument<std::vector<Tensor>>("Function", "the body's result", body(values));
}

/// Other Python threads go on meanwhile. One of them may be tracing this very function, which this one then waits for.
template <class Action>
auto without_python(const Action& action) {
  const nb::gil_scoped_release others_run;
  return action();
}

Inputs take_all(const nb::list& values) {
  Inputs inputs;
  inputs.tensors.reserve(values.size());
  for (const nb::handle value : values) {
    if (value.type().is(nb::type<Tensor>())) {
      inputs.tensors.push_back(*nb::inst_ptr<Tensor>(value));
    } else if (nb::isinstance<nb::bool_>(value)) {
      inputs.tensors.emplace_back(nb::cast<bool>(value));
    } else if (nb::isinstance<nb::int_>(value)) {
      inputs.dims.push_back(convert_argument<Dim>("Function", "values", value));
    } else {
      inputs.tensors.push_back(nb::isinstance<nb::float_>(value) ? nb::cast<double>(value) : from_capsule(value));
    }
  }
  return inputs;
}

nb::list call_with(const auto& function, const Inputs& inputs) {
  nb::list capsules;
  for (const Tensor& result : without_python([&] { return function(inputs.tensors, inputs.dims); }))
    capsules.append(to_capsule(result));
  return capsules;
}

}  // namespace

nb::object to_capsule(const Tensor& tensor) {
  return nb::steal(PyCapsule_New(to_dlpack(tensor), fresh_name, free_unless_used));
}

Tensor from_capsule(nb::handle capsule) {
  void* managed = PyCapsule_GetPointer(capsule.ptr(), fresh_name);
  if (managed == nullptr) throw nb::python_error();
  Tensor tensor = from_dlpack(static_cast<DLManagedTensor*>(managed));
  PyCapsule_SetName(capsule.ptr(), used_name);
  return tensor;
}

nb::object call_on_stream(nb::handle gpu, uintptr_t stream, const nb::callable& function, const nb::list& values) {
  const Context context({.stream = std::bit_cast<CUstream_st*>(stream)});
  nb::object results = function(values);
  without_python([device = convert_argument<Device>("on_stream", "gpu", gpu)] { synchronize_checks(device); });
  return results;
}

JittedFunction::JittedFunction(nb::callable body, const nb::str& name, nb::handle symbolic, nb::handle device)
    : body_(std::move(body)),
      symbolic_(convert_argument<std::vector<Dims>>("Function", "symbolic", symbolic)),
      function_(std::bind_front(trace, nb::handle(body_), convert_argument<Device>("Function", "device", device)),
                {.name = name.c_str(), .dynamic = false, .pure = true}) {}

Inputs JittedFunction::take(const nb::list& values) const {
  Inputs inputs = take_all(values);
  for (size_t i = 0; i < symbolic_.size(); ++i) {
    if (!symbolic_[i].listed().empty()) dynamic(inputs.tensors.at(i), symbolic_[i]);
  }
  return inputs;
}

nb::list JittedFunction::call(const nb::list& values) const { return call_with(function_, take(values)); }

nb::tuple JittedFunction::explain(const nb::list& values) const {
  const Inputs inputs = take(values);
  const Explanation explanation = without_python([&] { return function_.explain(inputs.tensors, inputs.dims); });
  std::ostringstream text;
  text << explanation;
  return nb::make_tuple(explanation.kernels.size(), text.str().c_str());
}

void JittedFunction::export_program(const nb::list& values, const std::string& path, const Names& targets,
                                    std::optional<int> cores, const Names& arguments, const Names& results) const {
  const Inputs inputs = take(values);
  ProgramOptions options{.targets = targets, .argument_names = arguments, .result_names = results};
  options.cores = cores.value_or(options.cores);
  without_python([&] { braze::export_program(path, options, function_, inputs.tensors, inputs.dims); });
}

nb::list LoadedProgram::call(const nb::list& values) const { return call_with(function_, take_all(values)); }

}  // namespace braze::python
