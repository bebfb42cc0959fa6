// What fusion makes of a trace file, arranged for showing.
#pragma once
#include "driver/host.hpp"
#include "fusion/program.hpp"

namespace braze::tools {

/// For its device, up to and with the pass `last`.
fusion::Program lower_trace(const ir::Graph& graph, std::string_view last = {}, driver::OtherGpu gpu = {});

class TraceReport {
 public:
  /// Anything that runs, apart from the tests of checks.
  struct Step {
    int number;  // from 1, through all sections
    const ir::Step* step;
    std::string kind;  // such as "kernel" or "while"
    ir::Work work;
    std::span<const ir::Value> nodes;
    const ir::Kernel* kernel;
    std::vector<size_t> sections{};  // of its regions

    std::string title() const;
  };

  struct Refusal {
    int from, to;  // the numbers of steps
    ir::Refusal cause;
  };

  /// The function, or one of the regions within it.
  struct Section {
    std::string title;
    const ir::Graph* graph;
    int function;
    std::vector<Step> steps{};
    std::vector<Refusal> refusals{};
  };

  explicit TraceReport(const ir::Graph& traced, driver::OtherGpu gpu = {});
  TraceReport(const TraceReport&) = delete;
  TraceReport& operator=(const TraceReport&) = delete;
  ~TraceReport() = default;

  const std::string& name() const { return sections_[0].title; }
  Device device() const { return device_; }
  const ir::Plan& plan() const { return program_.plan; }
  const std::vector<Section>& sections() const { return sections_; }

  /// These count each region once, however often it runs.
  int64_t kernel_count() const { return kernel_count_; }
  const ir::Work& total() const { return total_; }
  const ir::Expr& temporary_bytes() const { return temporary_bytes_; }
  /// All of those in a sentence.
  std::string summary() const;

  // With the file's names for symbols.
  std::string show(const ir::Expr& expr) const { return to_string(expr, symbol_names_); }
  std::string show(const ir::Type& type) const { return to_string(type, symbol_names_); }
  std::string show_bytes(const ir::Expr& bytes) const;
  std::string show_flops(const ir::Expr& flops) const;

 private:
  void fill(size_t position, std::map<int, size_t>& known);

  Device device_;
  fusion::Program program_;
  std::vector<std::string> symbol_names_;
  std::vector<Section> sections_;
  int step_count_ = 0;
  int64_t kernel_count_ = 0;
  ir::Work total_;
  ir::Expr temporary_bytes_;
};

}  // namespace braze::tools
