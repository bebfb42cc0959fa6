// A program that embeds Braze, for the tests that need a process of their own: host SCENARIO [COUNT]
//
// It prints "right" for each result that is, and throws at one that is not.
#include <llvm-c/Core.h>
#include <llvm-c/IRReader.h>
#include <llvm-c/Transforms/PassBuilder.h>
#include <malloc.h>
#include <omp.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <braze/braze.hpp>
#include <fstream>
#include <iostream>
#include <thread>

namespace {

namespace bz = braze;
using bz::Tensor;

void require(bool holds, const std::string& what) {
  if (!holds) throw std::logic_error(what);
}

void report_right() { std::cout << "right\n" << std::flush; }

/// Each factor compiles two kernels of its own, which are large enough for threads.
void compute(int64_t factor, int64_t rows = 1000) {
  const auto function = bz::jit([=](const Tensor& x) { return bz::sum(bz::cumsum(x * factor, 1)) + factor; });
  const auto total = function(bz::ones({rows, 1000}, {bz::i64})).item<int64_t>();
  require(total == factor * (rows * 500'500 + 1), "a result is wrong");
}

void in_parallel_region(int /*count*/) {
  for (const int levels : {1, 2}) {
    omp_set_max_active_levels(levels);
#pragma omp parallel for num_threads(4) default(none) shared(levels)
    for (int i = 0; i < 8; ++i) compute(levels * 10 + i % 3);
    report_right();
  }
}

void in_child(const std::function<void()>& action) {
  const pid_t child = fork();
  if (child == 0) {
    action();
    _exit(0);
  }
  int status = -1;
  require(waitpid(child, &status, 0) == child && status == 0, "a child has failed");
}

/// libgomp's team is gone in the child, and Braze has not yet been called to see it.
void after_own_team_and_fork(int /*count*/) {
  std::atomic<int> team = 0;
#pragma omp parallel num_threads(2) default(none) shared(team)
  ++team;
  require(team == 2, "there was no team");
  in_child([] {
    compute(2);
    in_child([] { compute(3); });
    compute(4);
  });
  report_right();
}

void in_static_destructor(int /*count*/) {
  struct Last {
    Last() = default;
    Last(const Last&) = delete;
    Last& operator=(const Last&) = delete;
    ~Last() {  // NOLINT(bugprone-exception-escape): that fails the test
      require(kept(bz::ones({2})).data_ptr<float>()[1] == 3, "a result is wrong");
      compute(3);
      report_right();
    }

    bz::Function<Tensor(const Tensor&)> kept;
  };
  static Last last;  // older than all of Braze's and LLVM's, so destroyed after them
  last.kept = bz::jit([](const Tensor& x) { return x * 3; });
  last.kept(bz::ones({2}));
  compute(2);
}

void use_own_llvm() {
  constexpr std::string_view text = "define i32 @f() {\n %x = mul i32 6, 7\n ret i32 %x\n}";
  LLVMContextRef context = LLVMContextCreate();
  LLVMModuleRef module = nullptr;
  LLVMMemoryBufferRef buffer = LLVMCreateMemoryBufferWithMemoryRangeCopy(text.data(), text.size(), "host");
  require(LLVMParseIRInContext(context, buffer, &module, nullptr) == 0, "the host's LLVM cannot parse");
  LLVMPassBuilderOptionsRef options = LLVMCreatePassBuilderOptions();
  require(LLVMRunPasses(module, "instcombine", nullptr, options) == nullptr, "the host's LLVM cannot optimize");
  char* optimized = LLVMPrintModuleToString(module);
  require(std::string_view(optimized).find("ret i32 42") != std::string_view::npos, optimized);
  LLVMDisposeMessage(optimized);
  LLVMDisposePassBuilderOptions(options);
  LLVMContextDispose(context);
}

void beside_another_llvm(int /*count*/) {
  use_own_llvm();
  compute(2);
  use_own_llvm();
  LLVMShutdown();
  compute(3);
  report_right();
}

rlim_t mapped_bytes() {
  rlim_t pages = 0;
  std::ifstream("/proc/self/statm") >> pages;
  return pages * sysconf(_SC_PAGE_SIZE);
}

/// Allows ever more memory, so that it runs out at each stage in turn.
void out_of_memory(int /*count*/) {
  rlimit usual{};
  getrlimit(RLIMIT_AS, &usual);
  int failures = 0;
  for (rlim_t allowed = 1 << 20;; allowed += allowed / 3) {
    const rlimit tight{mapped_bytes() + allowed, usual.rlim_max};
    setrlimit(RLIMIT_AS, &tight);
    try {
      compute(failures + 2, 20'000);
      break;
    } catch (const bz::Error& error) {
      require(std::string_view(error.what()).find("out of memory") != std::string_view::npos, error.what());
    }
    setrlimit(RLIMIT_AS, &usual);
    compute(-++failures);
  }
  setrlimit(RLIMIT_AS, &usual);
  require(failures > 10, "memory did not run out");
  report_right();
}

struct Footprint {
  int64_t mappings = [] {
    std::ifstream maps("/proc/self/maps");
    int64_t count = 0;
    for (std::string line; getline(maps, line);) count += static_cast<int>(line.find(" r-xp ") != std::string::npos);
    return count;
  }();
  int64_t heap = static_cast<int64_t>(mallinfo2().uordblks);
};

void make_and_drop_kernels(int count) {
  // The first ones fill LLVM's tables and the allocator's caches.
  constexpr int warm_up = 50;
  constexpr int64_t heap_noise = 256 << 10;
  auto make = [x = bz::ones({4})](int factor) {
    auto function = bz::jit([=](const Tensor& t) { return t * factor; });
    require(function(x).template data_ptr<float>()[3] == static_cast<float>(factor), "a result is wrong");
    require(function.stats().kernels_compiled == 1, "a kernel was not new");
    return function;
  };
  std::vector<bz::Function<Tensor(const Tensor&)>> kept;
  kept.reserve(warm_up);
  for (int i = 0; i < warm_up; ++i) kept.push_back(make(-2 - i));
  const Footprint while_kept;
  kept.clear();
  const Footprint before;
  require(while_kept.mappings > before.mappings, "dropping functions has unmapped no code");
  for (int i = 0; i < count; ++i) make(2 + i);
  const Footprint after;
  const std::string growth = std::to_string(after.mappings - before.mappings) + " more mappings of code, and " +
                             std::to_string(after.heap - before.heap) + " more bytes of heap\n";
  require(after.mappings <= before.mappings && after.heap <= before.heap + heap_noise, growth);
  std::cerr << growth;
  report_right();
}

}  // namespace

int main(int argc, char** argv) {  // NOLINT(bugprone-exception-escape): that fails the test
  const std::map<std::string_view, void (*)(int)> scenarios{
      {"openmp", in_parallel_region}, {"fork", after_own_team_and_fork}, {"static_destructor", in_static_destructor},
      {"llvm", beside_another_llvm},  {"out_of_memory", out_of_memory},  {"churn", make_and_drop_kernels}};
  scenarios.at(argc > 1 ? argv[1] : "")(argc > 2 ? std::stoi(argv[2]) : 300);
}
