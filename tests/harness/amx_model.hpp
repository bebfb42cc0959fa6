// Runs the AMX instructions that Braze emits on a processor without them, by catching each one's SIGILL.
#pragma once
#include <csignal>
#include <cstdint>

namespace test {

/// It follows Intel's manual, and ends the process where the processor would fault. For x86-64 only.
class AmxModel {
 public:
  AmxModel();
  AmxModel(const AmxModel&) = delete;
  AmxModel& operator=(const AmxModel&) = delete;
  ~AmxModel();

 private:
  struct sigaction before_{};
};

}  // namespace test
