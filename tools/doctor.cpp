// `doctor`.
#include <fcntl.h>
#include <unistd.h>

#include <algorithm>
#include <array>

#include "braze/jit.hpp"
#include "braze/ops.hpp"
#include "braze/settings.hpp"
#include "cache/index.hpp"
#include "codegen/cpu/target.hpp"
#include "codegen/cuda/nvrtc.hpp"
#include "commands.hpp"
#include "driver/cache/eviction.hpp"
#include "json.hpp"
#include "runtime/device/gpu.hpp"
#include "runtime/host/settings.hpp"
#include "support/byte_count.hpp"
#include "support/diagnostics.hpp"
#include "support/nvidia_library.hpp"
#include "terminal.hpp"

namespace braze::tools {
namespace {

namespace fs = std::filesystem;
using support::format_byte_count;
using support::NvidiaLibrary;

// What the kernels of a few large programs take.
constexpr uintmax_t least_free_bytes = 64 << 20;

enum class State : uint8_t { ok, note, problem };

struct Finding {
  std::string topic;
  State state;
  std::string text;
  std::string advice{};
};

using Findings = std::vector<Finding>;

/// What `look` says, or else what it throws.
Finding attempt(std::string topic, State on_failure, std::string advice, const std::function<std::string()>& look) {
  try {
    return {topic, State::ok, look()};
  } catch (const Error& error) {
    return {std::move(topic), on_failure, error.what(), std::move(advice)};
  }
}

std::string try_a_kernel(Device device) {
  const Tensor x = tensor({1.F, 2.F, 3.F}).to(device);
  const auto sum_of_squares = jit([](const Tensor& each) { return sum(each * each); })(x).item<double>();
  if (sum_of_squares != 14) support::fail("a test kernel gave {}, and should give 14", sum_of_squares);
  return "a test kernel compiles and runs";
}

std::string try_a_product(Device device) {
  constexpr int side = 64;  // too large for a kernel of Braze's own
  const Tensor x = ones({side, side}, {.device = device});
  const auto total = jit([](const Tensor& each) { return sum(matmul(each, each)); })(x).item<double>();
  if (total != side * side * side)
    support::fail("a test product gave {}, and should give {}", total, side * side * side);
  return "so does a matrix product";
}

/// An NVRTC that loads may still be unable to compile, which shows with no GPU too.
Finding examine_nvrtc(State if_missing, const std::string& advice) {
  Finding found = attempt("NVRTC", if_missing, advice, [] {
    const NvidiaLibrary library("NVRTC compiles the kernels", support::toolkit_names("libnvrtc"));
    int (*version)(int*, int*) = nullptr;
    library.find("nvrtcVersion", version);
    int major = 0;
    int minor = 0;
    version(&major, &minor);
    return fmt::format("{}.{}, in {}", major, minor, library.path());
  });
  if (found.state != State::ok) return found;
  try {
    constexpr int common_capability = 80;  // every NVRTC that Braze takes knows it
    codegen::cuda::compile(R"(extern "C" __global__ void test(float* x) { *x = expf(*x); })", {common_capability});
    found.text += "; a test kernel compiles";
    return found;
  } catch (const Error& error) {
    const std::string_view message = error.what();
    // The compiler's log starts on the second line.
    std::string cause(message.substr(0, message.find('\n', message.find('\n') + 1)));
    std::ranges::replace(cause, '\n', ' ');
    return {"NVRTC", State::problem, found.text + "; " + cause,
            "Install it again, with its libnvrtc-builtins in the same folder."};
  }
}

void examine_cpu(Findings& findings) {
  const codegen::cpu::Target host = codegen::cpu::host_target();
  std::vector<std::string_view> features{"sse4.2",  "avx",        "avx2", "fma", "f16c",
                                         "avx512f", "avx512bf16", "neon", "sve"};
  std::erase_if(features, [&](std::string_view feature) { return !host.has(feature); });
  Finding cpu_finding{"CPU", State::ok,
                      fmt::format("{}, {}-bit vectors, {} ({})", host.cpu, host.register_bytes() * 8,
                                  counted(get_num_threads(), "thread"), support::join(features))};
  if (host.triple.starts_with("x86") && !(host.has("avx2") && host.has("fma"))) {
    cpu_finding.state = State::note;
    cpu_finding.advice =
        "Kernels are much slower without AVX2 and FMA. In a virtual machine, pass the host's CPU through.";
  }
  findings.push_back(std::move(cpu_finding));
  findings.push_back(attempt(
      "LLVM", State::problem, "Let the process map executable memory, or set BRAZE_INTERPRET=1.",
      [&] { return fmt::format("{} for {}; {}", codegen::cpu::llvm_version(), host.triple, try_a_kernel(cpu)); }));
}

void examine_cuda(Findings& findings) {
  using runtime::cuda::driver;
  using runtime::cuda::Gpu;
  std::error_code ignored;
  const bool has_card = fs::exists("/dev/nvidiactl", ignored);
  int count = 0;
  findings.push_back(attempt(
      "CUDA driver", has_card ? State::problem : State::note,
      "Only a GPU needs it. Install NVIDIA's driver, or start the container with the GPUs passed in.", [&] {
        int version = 0;
        driver().cuDriverGetVersion(&version);
        driver().cuDeviceGetCount(&count);
        return fmt::format("for CUDA {}.{}, with {}", version / 1000, version % 1000 / 10, counted(count, "device"));
      }));

  const State if_missing = count > 0 ? State::problem : State::note;
  const std::string advice =
      "Only a GPU needs it. Install the CUDA toolkit 12 or newer, or set CUDA_HOME to its folder.";
  findings.push_back(examine_nvrtc(if_missing, advice));
  findings.push_back(attempt("cuBLAS", if_missing, advice, [] {
    return NvidiaLibrary("Matrix products are several times slower without it", support::toolkit_names("libcublas"))
        .path();
  }));

  for (int index = 0; index < count; ++index) {
    findings.push_back(attempt(
        fmt::format("cuda:{}", index), State::problem,
        "See that the toolkit knows this card, and that the driver is as new as the toolkit.", [&] {
          int device = 0;
          std::array<char, 256> name{};
          driver().cuDeviceGet(&device, index);
          driver().cuDeviceGetName(name.data(), static_cast<int>(name.size()), device);
          const Gpu& gpu = Gpu::get(cuda(index));
          const std::string kernel = try_a_kernel(cuda(index));
          return fmt::format("{}, {}, {}; {}, and {}", name.data(), codegen::cuda::target_for(gpu.capability()).name(),
                             counted(gpu.multiprocessors(), "multiprocessor"), kernel, try_a_product(cuda(index)));
        }));
  }
}

void examine_room(const fs::path& directory, Findings& findings) {
  std::error_code ignored;
  fs::path nearest = fs::absolute(CacheFolder::path_in(directory), ignored);
  while (!fs::exists(nearest, ignored) && nearest.has_relative_path()) nearest = nearest.parent_path();
  if (faccessat(AT_FDCWD, nearest.c_str(), W_OK | X_OK, AT_EACCESS) != 0) {
    findings.push_back(
        {"cache", State::problem, fmt::format("cannot write to {}: {}", nearest.string(), support::last_error()),
         "New kernels are compiled in every run. Set BRAZE_CACHE_DIR to a folder that you can write to."});
  } else if (const uintmax_t available = fs::space(nearest, ignored).available; available < least_free_bytes) {
    findings.push_back({"cache", State::problem,
                        fmt::format("its disk has only {} free", format_byte_count(static_cast<int64_t>(available))),
                        "Make room with `braze cache prune --max-size`, or set BRAZE_CACHE_DIR."});
  }
}

void examine_other_versions(const fs::path& directory, Findings& findings) {
  std::error_code ignored;
  for (const fs::directory_entry& entry : fs::directory_iterator(directory, ignored)) {
    const std::string name = entry.path().filename();
    const bool is_version =
        name.size() > 1 && name[0] == 'v' && name.find_first_not_of("0123456789", 1) == std::string::npos;
    if (!is_version || entry.path() == CacheFolder::path_in(directory)) continue;
    findings.push_back({"cache", State::note, entry.path().string() + " seems to be another version's cache",
                        "This one leaves it alone. If no program uses that version, you can remove it."});
  }
}

void examine_cache(const fs::path& directory, Findings& findings) {
  const std::string elsewhere = "Every run compiles its kernels again. Set BRAZE_CACHE_DIR to a folder of your own.";
  if (directory.empty())
    return findings.push_back({"cache", State::problem, "there is none, since HOME is not set", elsewhere});
  try {
    const std::optional<CacheFolder> folder = CacheFolder::find(directory);
    if (folder && folder->distrust())
      return findings.push_back({"cache", State::problem, directory.string() + " is not used",
                                 "The cause: " + folder->distrust().value_or("") + '.'});
    const std::vector<CacheFile> files = own_files(folder);
    findings.push_back(
        {"cache", State::ok,
         fmt::format("{} has {}, {} of {}", directory.string(), counted(std::ssize(files), "entry"),
                     format_byte_count(bytes_of(files)), format_byte_count(runtime::Settings::get().cache_max_size))});
    if (const int64_t damaged = folder ? std::ssize(find_damage(*folder, files)) : 0; damaged > 0)
      findings.push_back(
          {"cache", State::problem, "damage in " + counted(damaged, "entry"), "Run `braze cache verify --repair`."});
    examine_room(directory, findings);
    examine_other_versions(directory, findings);
  } catch (const Error& error) {
    findings.push_back({"cache", State::problem, fmt::format("{}: {}", directory.string(), error.what()), elsewhere});
  }
}

void examine_settings(Findings& findings) {
  runtime::Settings& settings = runtime::Settings::get();
  for (const auto& [name, flag] :
       {std::pair("BRAZE_INTERPRET", &settings.interpret), {"BRAZE_CHECK", &settings.check}}) {
    if (flag->exchange(false))
      findings.push_back({"settings", State::note, fmt::format("{} is set", name),
                          "Every call is slow. Unset it unless you are looking for a fault."});
  }
}

}  // namespace

bool examine_machine(const CacheOptions& cache) {
  set_cache_dir({});  // so that the test kernels are compiled, and leave nothing behind
  Findings findings{{"Braze", State::ok, BRAZE_VERSION}};
  examine_settings(findings);
  examine_cpu(findings);
  examine_cuda(findings);
  examine_cache(cache.directory, findings);

  constexpr std::array<std::pair<std::string_view, Style>, 3> states{
      {{"ok", Style::good}, {"note", Style::warning}, {"problem", Style::bad}}};
  Json json = Json::array();
  for (const auto& [topic, state, text, advice] : findings) {
    const auto& [word, style] = states[static_cast<size_t>(state)];
    json.push_back({{"topic", topic}, {"state", word}, {"text", text}, {"advice", advice}});
    if (cache.as_json) continue;
    print_line(fmt::format("{} {:<12} {}", paint(style, fmt::format("{:<7}", word)), topic, printable(text)));
    if (!advice.empty()) print_line(fmt::format("{:20} {}", "", printable(advice)));
  }
  if (cache.as_json) print_json({{"findings", json}});
  return std::ranges::count(findings, State::problem, &Finding::state) == 0;
}

}  // namespace braze::tools
