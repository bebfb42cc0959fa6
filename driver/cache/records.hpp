// What the entries of the disk cache hold.
#pragma once
#include <cstdint>
#include <vector>

#include "driver/cache/entry.hpp"

namespace braze::ir {
struct Plan;
}

namespace braze::driver {

struct KernelRecord {
  std::string target;
  double compile_seconds = 0;

  // Not in the summary.
  std::string text{};
  std::string object{};         // an object file, a cubin or PTX
  std::string bitcode{};        // for a CPU: the optimized LLVM module
  std::string source{}, ptx{};  // for a GPU
};

/// An argument, or a part of one, in words.
struct ArgumentText {
  std::string name;
  std::string value;    // in the call that was traced
  std::string pattern;  // in the signature
  std::string dtype{};  // empty unless it is a tensor
  std::vector<int64_t> sizes{};
  uint64_t symbolic_dims = 0;
};

/// A function for one signature. Only the `braze` command reads these.
struct FunctionRecord {
  struct Kernel {
    std::string id;
    std::vector<std::string> operators;
  };

  /// One reason for which it was traced, with the sums over all times that it was.
  struct Cause {
    std::string text;
    int64_t first_time = 0;  // in microseconds since 1970
    int64_t traces = 1, kernels_compiled = 0;
    double seconds = 0;
  };

  std::string name, signature;
  std::vector<Kernel> kernels{};
  std::vector<Cause> causes{};

  // Not in the summary.
  std::string trace{};
  std::vector<ArgumentText> arguments{};

  /// The causes depend on what was called before, so they are no part of it.
  std::string id() const;
};

Entry to_entry(const ir::Plan& plan);
Entry to_entry(const KernelRecord& kernel);
Entry to_entry(const FunctionRecord& function);

// These throw for an entry that holds something else. One with no parts gives what is in the summary.
KernelRecord to_kernel_record(Entry entry);
FunctionRecord to_function_record(Entry entry);
ir::Plan to_plan(Entry entry);

}  // namespace braze::driver
