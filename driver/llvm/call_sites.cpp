#include "driver/llvm/call_sites.hpp"

#include <dlfcn.h>
#include <link.h>
#include <llvm/DebugInfo/Symbolize/Symbolize.h>
#include <llvm/Demangle/Demangle.h>
#include <unwind.h>

#include <algorithm>
#include <bit>
#include <filesystem>
#include <mutex>

#include "runtime/host/memory_pool.hpp"
#include "runtime/host/settings.hpp"
#include "support/diagnostics.hpp"
#include "support/fork.hpp"

namespace braze::driver {
namespace {

// In a build that is not optimized, some 40 of Braze's frames lie between a transform's function and its caller.
constexpr size_t most_frames = 100;
// A layer, its block and the model: enough to find the place, on a screen.
constexpr size_t most_frames_shown = 3;
// LLVM ends the process if it runs out of memory, and that may be the very error.
constexpr size_t headroom = size_t{128} << 20;

/// Braze's or the standard library's. A lambda that was inlined has no mangled name, and is known by its file.
bool is_library_code(const llvm::DILineInfo& frame) {
  std::string_view name = frame.FunctionName;
  if (name.starts_with("_Z")) {
    name.remove_prefix(std::min(name.find_first_not_of("_ZNKRO"), name.size()));
    if (name.starts_with("5braze") || name.starts_with("St") || name.starts_with("9__gnu_cxx")) return true;
  }
  return frame.FileName.find("include/braze/") != std::string::npos ||
         frame.FileName.find("include/c++/") != std::string::npos;
}

/// What is inlined into a function of Braze's sources is Braze's. A template of its headers may hold the user's code.
bool is_compiled_into_braze(const llvm::DIInliningInfo& frames) {
  if (frames.getNumberOfFrames() == 0) return false;
  const llvm::DILineInfo& outermost = frames.getFrame(frames.getNumberOfFrames() - 1);
  return is_library_code(outermost) && outermost.FileName.find("include/") == std::string::npos;
}

std::string demangle(const std::string& symbol) {
  llvm::ItaniumPartialDemangler demangler;
  if (demangler.partialDemangle(symbol.c_str())) return symbol;
  const std::unique_ptr<char, decltype(&std::free)> name(demangler.getFunctionName(nullptr, nullptr), std::free);
  return name ? name.get() : symbol;
}

/// Without what stands in brackets: parameters and template arguments can fill a screen.
std::string short_name(const std::string& symbol) {
  const std::string whole = demangle(symbol.substr(0, symbol.find('.')));  // the compiler's clones have suffixes
  std::string name;
  int depth = 0;
  for (const char c : whole) {
    const bool is_of_operator =
        depth == 0 && (name.ends_with("operator") || name.ends_with("operator(") || name.ends_with("operator["));
    if (!is_of_operator && (c == '(' || c == '<' || c == '[')) ++depth;
    if (depth == 0) name += c;
    if (depth > 0 && (c == ')' || c == '>' || c == ']')) --depth;
  }
  name.erase(0, name.find_first_not_of(':'));  // what is left of an anonymous namespace
  return name;
}

std::string describe(const llvm::DILineInfo& frame) {
  std::string name = short_name(frame.FunctionName);
  if (const size_t closure = std::min(name.find("::'lambda"), name.find("::$_")); closure != std::string::npos)
    name = "a lambda in " + name.substr(0, closure);
  if (name == "operator()") name = "a lambda";
  if (frame.Line == 0) return name;
  return fmt::format("{} ({}:{})", name, std::filesystem::path(frame.FileName).filename().string(), frame.Line);
}

class Symbolizer {
 public:
  static Symbolizer& get() {
    return support::forever([] { return Symbolizer(); });
  }

  std::vector<std::string> users_frames(const ir::CallSite& site, size_t count) {
    std::vector<std::string> found;
    if (!site || !runtime::Settings::get().names_callers || !runtime::can_map(headroom)) return found;
    for (void* address : *site) {
      const llvm::DIInliningInfo frames = look_up(address);
      if (is_compiled_into_braze(frames)) continue;
      for (uint32_t i = 0; i < frames.getNumberOfFrames(); ++i) {
        const llvm::DILineInfo& frame = frames.getFrame(i);
        if (frame.FunctionName == llvm::DILineInfo::BadString || is_library_code(frame)) continue;
        found.push_back(describe(frame));
        if (found.size() == count || frame.FunctionName == "main") return found;
      }
    }
    return found;
  }

 private:
  llvm::DIInliningInfo look_up(void* return_address) {
    Dl_info info;
    link_map* module = nullptr;
    if (dladdr1(return_address, &info, reinterpret_cast<void**>(&module), RTLD_DL_LINKMAP) == 0) return {};
    const std::string path = *module->l_name == 0 ? "/proc/self/exe" : module->l_name;
    for (const char* library : {"/libbraze.so", "/libc.so", "/libstdc++.so"}) {
      if (path.find(library) != std::string::npos) return {};
    }
    const uint64_t call = std::bit_cast<uintptr_t>(return_address) - module->l_addr - 1;
    const std::scoped_lock lock(mutex_);
    auto frames = llvm_.symbolizeInlinedCode(path, {call, llvm::object::SectionedAddress::UndefSection});
    if (frames) return *frames;
    llvm::consumeError(frames.takeError());
    return {};
  }

  static llvm::symbolize::LLVMSymbolizer::Options mangled_names() {
    llvm::symbolize::LLVMSymbolizer::Options options;
    options.Demangle = false;
    return options;
  }

  support::Mutex mutex_;
  llvm::symbolize::LLVMSymbolizer llvm_{mangled_names()};
};

/// They follow the first line. Any others are something to copy and run.
std::string with_frames(std::string message, const ir::CallSite& site) {
  std::string frames;
  for (const std::string& frame : Symbolizer::get().users_frames(site, most_frames_shown))
    frames += fmt::format("\n  {} {}", frames.empty() ? "at" : "from", frame);
  return message.insert(std::min(message.find('\n'), message.size()), frames);
}

}  // namespace

ir::CallSite capture_call_site(const void* entry) {
  if (!runtime::Settings::get().names_callers) return nullptr;
  struct Walk {
    uintptr_t entry;
    std::vector<void*> addresses;
  } walk{entry != nullptr ? std::bit_cast<uintptr_t>(entry) : UINTPTR_MAX, {}};
  walk.addresses.reserve(most_frames);
  _Unwind_Backtrace(
      [](_Unwind_Context* frame, void* state) {
        auto& [end, found] = *static_cast<Walk*>(state);
        if (_Unwind_GetCFA(frame) > end) {
          end = UINTPTR_MAX;
          found.push_back(nullptr);
        }
        found.push_back(std::bit_cast<void*>(_Unwind_GetIP(frame)));
        return found.size() + 1 < most_frames ? _URC_NO_REASON : _URC_END_OF_STACK;
      },
      &walk);
  return std::make_shared<const std::vector<void*>>(walk.addresses);  // a copy has no spare room
}

std::string describe(const ir::CallSite& site) {
  return support::join(Symbolizer::get().users_frames(site, 1), std::identity());
}

LocatedError::LocatedError(const std::string& message, const ir::CallSite& site)
    : Error(with_frames(message, site)), plain(message) {}

std::string_view message_of(const Error& error) {
  const auto* located = dynamic_cast<const LocatedError*>(&error);
  return (located != nullptr ? located->plain : error).what();
}

void raise_at(const std::string& message, const ir::CallSite& site, bool is_in_call) {
  std::vector<void*> frames;
  if (site) frames.assign(site->begin(), std::ranges::find(*site, nullptr));
  if (const ir::CallSite caller = is_in_call ? capture_call_site() : nullptr)
    frames.insert(frames.end(), caller->begin(), caller->end());
  throw LocatedError(message, std::make_shared<const std::vector<void*>>(std::move(frames)));
}

}  // namespace braze::driver
