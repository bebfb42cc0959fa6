// Holding a call's arguments to a program's signatures.
#pragma once
#include "ir/expr/formulas.hpp"
#include "ir/plan/manifest.hpp"

namespace braze::runtime {

/// A caller's tensor. An integer is an `i64` on the CPU with no dimensions.
struct Argument {
  std::byte* data = nullptr;
  DType dtype = f32;
  Device device{};
  std::span<const int64_t> sizes{}, strides{};  // with no strides, it is contiguous

  int64_t bytes() const;
  bool is_contiguous() const;
};

class SignatureMatcher {
 public:
  SignatureMatcher(const ir::Manifest& manifest, Device device);

  /// The number of the signature that fits. Throws if none does, or if an argument that is written overlaps another.
  size_t match(std::span<const Argument> arguments, ir::Formulas::Values& symbols) const;
  /// Such as "arg0: f32[s0, 2]", for each argument.
  std::vector<std::string> describe() const;

 private:
  void require_kinds(std::span<const Argument> arguments) const;
  void require_apart(std::span<const Argument> arguments) const;
  [[noreturn]] void refuse_type(size_t position, const Argument& given, std::span<const int64_t> symbols) const;

  const ir::Manifest& manifest_;
  Device device_;
  std::vector<const ir::Manifest::Parameter*> parameters_;  // those that are passed
  std::vector<ir::Formulas> formulas_;                      // for each signature
};

/// Between a strided argument on the CPU and contiguous memory.
void gather(const Argument& strided, std::byte* dense);
void scatter(const Argument& strided, std::byte* dense);

}  // namespace braze::runtime
