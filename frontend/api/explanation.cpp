#include "braze/explanation.hpp"

#include <ostream>

#include "support/diagnostics.hpp"

namespace braze {

std::ostream& operator<<(std::ostream& out, const Stats& stats) {
  return out << fmt::format("calls: {}, traces: {}, kernels compiled: {}, kernels loaded: {}", stats.calls,
                            stats.traces, stats.kernels_compiled, stats.kernels_loaded);
}

std::ostream& operator<<(std::ostream& out, const Explanation& explanation) {
  out << "signature: " << explanation.signature << "\ntraced for: " << explanation.cause << "\n\n" << explanation.trace;
  for (size_t i = 0; i < explanation.kernels.size(); ++i) {
    const Explanation::Kernel& kernel = explanation.kernels[i];
    out << fmt::format("\n# kernel {} of {}: {}\n{}", i + 1, explanation.kernels.size(),
                       support::join(kernel.operators), kernel.code);
  }
  out << '\n';
  for (const std::string& refusal : explanation.refusals) out << "not fused: " << refusal << '\n';
  return out << fmt::format("temporary bytes: {}\n", explanation.temporary_bytes);
}

}  // namespace braze
