// Streams that run their work as late as CUDA allows, so that a missing wait shows.
#pragma once
#include <deque>
#include <optional>
#include <thread>

#include "emulator/driver.hpp"

namespace emulator {

struct Stream;

struct Work {
  std::string name;
  std::function<void()> run;    // throws a Failure to fault the device
  bool despite_faults = false;  // for bookkeeping, which must survive emulated_cuda_reset
};

/// The point in a stream after its first `position` tasks.
struct Mark {
  std::shared_ptr<Stream> stream{};
  uint64_t position = 0;

  bool reached() const;
};

struct Graph {
  Device* device = nullptr;
  std::vector<Work> nodes{};
  std::vector<std::weak_ptr<void>> modules{};  // which must be loaded whenever it is launched
};

struct Capture {
  CUstreamCaptureMode mode;
  std::thread::id thread;
  Graph graph;
  bool invalidated = false;
};

struct Stream : std::enable_shared_from_this<Stream> {
  enum class Kind : uint8_t { legacy, blocking, non_blocking };
  struct Task {
    Work work;
    std::vector<Mark> after;
  };

  Stream(Device& owner, Kind how) : device(owner), kind(how) {}

  Mark end() { return {shared_from_this(), finished + queue.size()}; }

  Device& device;
  const Kind kind;
  const uintptr_t id = new_handle();
  uint64_t finished = 0;
  std::deque<Task> queue;
  std::optional<Capture> capture;
};

CUstream create_stream(Device& device, Stream::Kind kind);
void destroy_stream(CUstream handle);
/// The null handle means the legacy stream of the current context.
EMULATOR_EXPORT Stream& stream_at(CUstream handle);

/// Queues work behind `after`, or records it if the stream is capturing.
EMULATOR_EXPORT void submit(Stream& stream, Work work, Mark after = {});
/// Runs what must run for the mark to be reached, and no more.
void run_until(const Mark& mark);
void drain(const Device& device);
EMULATOR_EXPORT void synchronize(Stream& stream);

/// Whether using `stream` would make the legacy stream depend on a capture.
bool joins_capture(const Stream& stream);
/// Invalidates the captures of the chosen streams, and fails if there were any.
void break_captures(const std::function<bool(const Stream&)>& chosen, const char* reason,
                    CUresult status = CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED);
void forbid_capture(const Stream& stream, const char* reason, CUresult status = CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED);
/// For the "potentially unsafe" calls of cuThreadExchangeStreamCaptureMode.
EMULATOR_EXPORT void forbid_strict_captures();

}  // namespace emulator
