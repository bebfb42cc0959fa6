#include "frontend/jit/saving/loaded_program.hpp"

#include "braze/ops/creation.hpp"
#include "frontend/files/file.hpp"
#include "frontend/tracing/primitives.hpp"
#include "support/log.hpp"

namespace braze::frontend {

LoadedProgram::LoadedProgram(const std::filesystem::path& path, const LoadProgramOptions& options)
    : program_(path, options.device) {
  const ir::Manifest& manifest = program_.manifest();
  for (const ir::Manifest::Parameter& parameter : manifest.parameters) {
    if (parameter.role == ir::Manifest::Parameter::Role::argument) passed_.push_back(&parameter);
  }
  result_types_ = manifest.variants.front().bodies.front().phases.back().phase.outputs;
  assignments_ = read_assignments(manifest.assignments, result_types_.size());
  support::log_info(fmt::format("{} runs its code for {}", manifest.name, program_.target()));
  if (options.seed) program_.seed(*options.seed);
}

std::vector<Tensor> LoadedProgram::run(const detail::Flattened& arguments) const {
  const OperatorScope scope(program_.manifest().name.c_str());
  if (detail::is_tracing()) reject("a program is machine code, and cannot be traced. `load_trace` gives what can.");
  const std::vector<ir::Type>& types = program_.manifest().signatures.back().arguments;
  const Device device = program_.device();
  detail::SmallVector<Tensor, 4> converted;
  detail::SmallVector<runtime::Argument, 8> given;
  for (const Tensor* tensor : arguments.tensors) {
    if (!tensor->defined()) continue;
    const TensorImpl* impl = &resolve(*tensor);
    if (const size_t i = given.size(); i < passed_.size()) {
      if (passed_[i]->is_written) require_writable(*tensor);
      const bool is_number = impl->is_weak && ir::keeps_kind(impl->dtype, types[i].dtype);
      if (is_number || (device != cpu && !passed_[i]->is_written && !impl->memory.is_contiguous())) {
        converted.push_back(is_number ? cast(*tensor, types[i].dtype).to(device) : contiguous(*tensor));
        impl = &resolve(converted.back());
      }
    }
    given.push_back({impl->memory.data(), impl->dtype, impl->memory.device, impl->memory.sizes, impl->memory.strides});
  }
  detail::SmallVector<int64_t, 4> integers;
  for (const Dim* dim : arguments.dims) integers.push_back(static_cast<int64_t>(*dim));
  for (int64_t& integer : integers) given.push_back({reinterpret_cast<std::byte*>(&integer), i64});

  runtime::Program::Results results;
  try {
    program_.run(given, results);
  } catch (const Error& error) {
    fail("{}", error.what());
  }
  std::vector<Tensor> tensors;
  tensors.reserve(results.size());
  for (auto& [memory, dtype, sizes] : results)
    tensors.push_back(Access::tensor(adopt(std::move(memory), dtype, sizes, device)));
  return tensors;
}

std::vector<Tensor> LoadedProgram::call(const detail::LoadedCall& call) const {
  const bool is_plain = assignments_ && assignments_->tensors.empty() && !assignments_->changes_more;
  if (is_plain && call.result_count.value_or(result_types_.size()) == result_types_.size()) return run(call.arguments);
  auto is_written = [&](size_t i) { return i < passed_.size() && passed_[i]->is_written; };
  const ResultPlaces places(program_.manifest().name, assignments_, result_types_, call, is_written);
  return places.deliver(run(call.arguments));
}

}  // namespace braze::frontend

braze::detail::Replay braze::detail::load_program(const std::filesystem::path& path,
                                                  const LoadProgramOptions& options) {
  using namespace frontend;
  const OperatorScope scope("load_program");
  reject_in_trace();
  const auto program = in_operator_name([&] { return std::make_shared<const LoadedProgram>(path, options); });
  return std::bind_front(&LoadedProgram::call, program);
}
