#include "runtime/cuda/replay.hpp"

#include "braze/error.hpp"
#include "support/log.hpp"

namespace braze::runtime::cuda {
namespace {

// A loop alternates between a few sets of addresses. Past this many they do not repeat, and all are dropped.
constexpr size_t most_keys = 32;
// One may be bad luck. So many mean that a library does what cannot be recorded.
constexpr int most_failures = 8;

template <class T>
auto owned(T* handle, const Entry<T*>& destroy) {
  auto release = [&destroy](T* each) { call_in_destructor(destroy, each); };
  return std::unique_ptr<T, decltype(release)>(handle, release);
}

}  // namespace

void Replays::run(const std::vector<int64_t>& key, Stream stream, const std::function<void(Stream)>& enqueue) {
  const std::scoped_lock lock(mutex_);  // one graph cannot be launched from two threads at once
  if (graphs_.size() == most_keys && !graphs_.contains(key)) graphs_.clear();
  const auto [entry, is_new] = graphs_.try_emplace(key);
  if (is_new || (!entry->second && failures_ == most_failures)) return enqueue(stream);
  try {
    if (!entry->second) entry->second = record(enqueue);
  } catch (const Error& error) {  // as when the host program waits for the whole device meanwhile
    support::log_info(error.what());
    ++failures_;
    return enqueue(stream);
  }
  driver().cuGraphLaunch(entry->second.get(), stream);
}

std::shared_ptr<CUgraphExec_st> Replays::record(const std::function<void(Stream)>& enqueue) const {
  const auto recording = gpu_.begin_recording();
  // On a stream of its own, since the default stream cannot be captured, and others may be using the caller's.
  Stream recorder = nullptr;
  driver().cuStreamCreate(&recorder, non_blocking_stream);
  const auto recorder_owner = owned(recorder, driver().cuStreamDestroy);
  driver().cuStreamBeginCapture(recorder, thread_local_capture);
  CUgraph_st* graph = nullptr;
  try {
    enqueue(recorder);
  } catch (...) {
    call_in_destructor(driver().cuStreamEndCapture, recorder, &graph);
    owned(graph, driver().cuGraphDestroy).reset();
    throw;
  }
  driver().cuStreamEndCapture(recorder, &graph);
  const auto graph_owner = owned(graph, driver().cuGraphDestroy);
  CUgraphExec_st* executable = nullptr;
  driver().cuGraphInstantiateWithFlags(&executable, graph, 0);
  return {executable, [&gpu = gpu_](CUgraphExec_st* each) {
            gpu.release([&] { call_in_destructor(driver().cuGraphExecDestroy, each); });
          }};
}

}  // namespace braze::runtime::cuda
