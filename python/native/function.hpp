#pragma once
#include <braze/export.hpp>
#include <braze/jit.hpp>

#include "arguments.hpp"

namespace braze::python {

nb::object to_capsule(const Tensor& tensor);
/// Takes over a DLPack capsule.
Tensor from_capsule(nb::handle capsule);

/// Calls the function with that CUDA stream as this thread's, and raises for a check that has failed on it.
nb::object call_on_stream(nb::handle gpu, uintptr_t stream, const nb::callable& function, const nb::list& values);

/// What a function of Braze's is called with.
struct Inputs {
  std::vector<Tensor> tensors;
  std::vector<Dim> dims;
};
using Signature = std::vector<Tensor>(const std::vector<Tensor>&, const std::vector<Dim>&);
using Names = std::vector<std::string>;

/// A jitted Python function. It is called with DLPack capsules and floats, then with integers, and gives capsules.
/// Its body gets a list of as many Tensors and Dims, and returns a list of Tensors.
class JittedFunction {
 public:
  /// `symbolic` lists, for each of the first arguments, the dimensions whose sizes vary.
  JittedFunction(nb::callable body, const nb::str& name, nb::handle symbolic, nb::handle device);

  nb::list call(const nb::list& values) const;
  /// The number of kernels, and the plan in words.
  nb::tuple explain(const nb::list& values) const;

  void export_program(const nb::list& values, const std::string& path, const Names& targets, std::optional<int> cores,
                      const Names& arguments, const Names& results) const;

 private:
  Inputs take(const nb::list& values) const;

  nb::callable body_;
  std::vector<Dims> symbolic_;
  Function<Signature> function_;
};

/// An exported program, which is called as a `JittedFunction` is.
class LoadedProgram {
 public:
  explicit LoadedProgram(const std::string& path) : function_(load_program<Signature>(path)) {}
  nb::list call(const nb::list& values) const;

 private:
  std::function<Signature> function_;
};

}  // namespace braze::python
