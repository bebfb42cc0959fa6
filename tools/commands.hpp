// What `braze` can do, which docs/command.md describes. Each command prints its result, and throws for bad input. One
// that checks something returns whether it is in order.
#pragma once
#include <cstdint>
#include <filesystem>
#include <optional>
#include <string>
#include <vector>

namespace braze::tools {

struct CacheOptions {
  std::filesystem::path directory;
  bool as_json = false;
};

struct ListOptions {
  std::string function, signature, target;  // parts of them
  std::optional<int64_t> larger_than;       // bytes
  std::optional<int64_t> used_within;       // seconds
  std::optional<int64_t> limit;
  std::string sort = "function";
  bool reverses = false;
  bool lists_kernels = false;
};

struct PruneOptions {
  std::optional<int64_t> max_size;    // bytes
  std::optional<int64_t> older_than;  // seconds
  bool is_dry_run = false;
};

void list_cache(const CacheOptions& cache, const ListOptions& options);
void show_cache_stats(const CacheOptions& cache);
/// With no `forms`, it shows the trace and the kernels.
void show_entry(const CacheOptions& cache, const std::string& prefix, std::vector<std::string> forms);
void show_causes(const CacheOptions& cache, const std::string& function);
/// Returns whether they are the same.
bool diff_entries(const CacheOptions& cache, const std::string& first, const std::string& second);
bool verify_cache(const CacheOptions& cache, bool repairs);
void prune_cache(const CacheOptions& cache, const PruneOptions& options);
void clear_cache(const CacheOptions& cache);

struct TraceOptions {
  std::filesystem::path file;
  std::vector<std::string> sizes;  // each NAME=NUMBER
  std::string device;              // empty for the trace's own
  bool as_json = false;
};

struct ExplainOptions {
  std::filesystem::path html;
  std::string after;  // a pass
  bool shows_code = false, lists_passes = false;
};

struct RunOptions {
  std::vector<std::string> inputs{};
  std::vector<std::filesystem::path> outputs{};
  bool fills_at_random = false, checks = false, profiles = false;
};

struct CompileOptions {
  std::vector<std::string> targets;
  std::string emit;  // "source", "assembly" or empty
  std::filesystem::path output;
  std::optional<int> cores;
  RunOptions example;
};

/// Shows the kernels, for "cpu" or for an architecture such as "sm_90", for which it needs no GPU.
void compile_trace(TraceOptions trace, const CompileOptions& options);
void compile_program(const TraceOptions& trace, const CompileOptions& options);
void explain_trace(const TraceOptions& trace, const ExplainOptions& options);
void export_trace(const TraceOptions& trace, const std::filesystem::path& model);
bool run_trace(const TraceOptions& trace, const RunOptions& options);

bool examine_machine(const CacheOptions& cache);

}  // namespace braze::tools
