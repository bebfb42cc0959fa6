// A program that is called with tensors.
#pragma once
#include "braze/export.hpp"
#include "frontend/jit/recording/assignments.hpp"
#include "runtime/program/program.hpp"

namespace braze::frontend {

class LoadedProgram {
 public:
  LoadedProgram(const std::filesystem::path& path, const LoadProgramOptions& options);

  const runtime::Program& program() const { return program_; }
  /// All results.
  std::vector<Tensor> run(const detail::Flattened& arguments) const;
  /// Assigns those that the function did, and returns the others.
  std::vector<Tensor> call(const detail::LoadedCall& call) const;

 private:
  runtime::Program program_;
  std::vector<const ir::Manifest::Parameter*> passed_;
  std::vector<ir::Type> result_types_;
  std::optional<Assignments> assignments_;
};

}  // namespace braze::frontend
