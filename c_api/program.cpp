#include "braze/program.h"

#include "runtime/device/dlpack_types.hpp"
#include "runtime/program/program.hpp"

using namespace braze;

struct BrazeProgram {
  BrazeProgram(const char* path, std::optional<Device> device) : loaded(path, device) {}

  runtime::Program loaded;
  std::vector<std::string> arguments = loaded.describe_arguments();
};

struct BrazeResults {
  runtime::Program::Results owned;
  detail::SmallVector<DLTensor, 4> tensors;
};

namespace {

std::string& last_error() {
  thread_local std::string message;
  return message;
}

/// No exception may reach C.
template <class Make>
auto or_null(const Make& make) noexcept -> decltype(make().release()) try {
  return make().release();
} catch (const std::bad_alloc&) {
  last_error() = "out of memory";  // short enough to need none
  return nullptr;
} catch (const std::exception& error) {
  last_error() = error.what();
  return nullptr;
}

Device to_device(DLDevice device) {
  if (device.device_type == kDLCUDA) return cuda(device.device_id);
  if (device.device_type != kDLCPU && device.device_type != kDLCUDAHost)
    support::fail("Braze has no device of DLPack's type {}", static_cast<int>(device.device_type));
  return cpu;
}

runtime::Argument to_argument(const DLTensor& tensor) {
  support::require(tensor.ndim == 0 || (tensor.ndim > 0 && tensor.shape != nullptr), "a tensor has no shape");
  const auto rank = static_cast<size_t>(tensor.ndim);
  return {tensor.data == nullptr ? nullptr : static_cast<std::byte*>(tensor.data) + tensor.byte_offset,
          runtime::from_dlpack(tensor.dtype),
          to_device(tensor.device),
          {tensor.shape, rank},
          {tensor.strides, tensor.strides == nullptr ? 0 : rank}};
}

BrazeProgram* load(const char* path, const DLDevice* device) {
  return or_null([&] {
    support::require(path != nullptr, "the path is NULL");
    return std::make_unique<BrazeProgram>(path, device == nullptr ? std::nullopt : std::optional(to_device(*device)));
  });
}

const char* text_at(const std::vector<std::string>& texts, size_t position) {
  return position < texts.size() ? texts[position].c_str() : nullptr;
}

}  // namespace

const char* braze_last_error() { return last_error().c_str(); }

BrazeProgram* braze_program_load(const char* path) { return load(path, nullptr); }

BrazeProgram* braze_program_load_on(const char* path, DLDevice device) { return load(path, &device); }

void braze_program_free(BrazeProgram* program) { delete program; }

BrazeResults* braze_program_run(const BrazeProgram* program, const DLTensor* arguments, size_t count) {
  if (program == nullptr && *braze_last_error() != 0) return nullptr;  // which says why it was not loaded
  return or_null([&] {
    support::require(program != nullptr && (arguments != nullptr || count == 0),
                     "the program or the arguments are NULL");
    detail::SmallVector<runtime::Argument, 8> given;
    for (const DLTensor& tensor : std::span(arguments, count)) given.push_back(to_argument(tensor));
    auto results = std::make_unique_for_overwrite<BrazeResults>();
    program->loaded.run(given, results->owned);
    for (auto& [memory, dtype, sizes] : results->owned) {
      results->tensors.push_back({memory.get(), runtime::to_dlpack(program->loaded.device()),
                                  static_cast<int>(sizes.size()), runtime::to_dlpack(dtype), sizes.data(), nullptr, 0});
    }
    return results;
  });
}

size_t braze_results_count(const BrazeResults* results) { return results != nullptr ? results->tensors.size() : 0; }

const DLTensor* braze_results_at(const BrazeResults* results, size_t position) {
  return position < braze_results_count(results) ? &results->tensors[position] : nullptr;
}

void braze_results_free(BrazeResults* results) { delete results; }

const char* braze_program_argument(const BrazeProgram* program, size_t position) {
  return program != nullptr ? text_at(program->arguments, position) : nullptr;
}

const char* braze_program_result(const BrazeProgram* program, size_t position) {
  return program != nullptr ? text_at(program->loaded.manifest().results, position) : nullptr;
}

const char* braze_program_target(const BrazeProgram* program) {
  return program != nullptr ? program->loaded.target().c_str() : nullptr;
}

void braze_program_seed(BrazeProgram* program, uint64_t seed) {
  if (program != nullptr) program->loaded.seed(seed);
}

void braze_set_num_threads(int count) { runtime::Settings::get().threads = std::max(count, 0); }
