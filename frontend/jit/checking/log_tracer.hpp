// Makes a trace from the steps of a checked call, as they come. No code of the user's runs in it, so it can start in
// the middle of a call, and start again.
#pragma once
#include <chrono>

#include "frontend/jit/recording/log.hpp"
#include "frontend/jit/recording/record.hpp"

namespace braze::frontend {

class LogTracer {
 public:
  /// `model` is the log of an earlier plan. Its variables tell which of this one's keep changing. Their values are
  /// compared only if `counts_changes`: other arguments may well come with other numbers.
  LogTracer(TraceOptions options, detail::Call& call, const History& history, const Log* model, bool counts_changes);
  LogTracer(const LogTracer&) = delete;
  LogTracer& operator=(const LogTracer&) = delete;
  ~LogTracer();

  /// Adds a step that has been answered before.
  void adopt(Step step);
  /// Adds a step and answers it. If that fails, the log keeps it as failed, and the error is thrown.
  void add(Step step);
  /// After the last step.
  Recording finish();

  const Log& log() const { return log_; }
  std::span<const int64_t> symbols() const;

  const std::chrono::steady_clock::time_point start = std::chrono::steady_clock::now();

 private:
  class Pass;

  void learn_from_model(Step& step);
  /// Performs the steps that are left, and throws the error of the last one.
  void catch_up();
  void perform_again(size_t position);
  void start_over();

  TraceOptions options_;
  detail::Call& call_;
  const History& history_;
  const Log* model_;
  bool counts_changes_;
  Log log_;
  size_t performed_ = 0;
  std::optional<Footprint> footprint_;
  std::unique_ptr<Pass> pass_;
};

}  // namespace braze::frontend
