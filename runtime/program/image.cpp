#include "runtime/program/image.hpp"

#include <dlfcn.h>
#include <sys/mman.h>

#include <cstring>

#include "support/descriptor.hpp"
#include "support/diagnostics.hpp"

namespace braze::runtime {
namespace {

/// Most programs need no SLEEF, and start sooner without it.
void* open_sleef() {
  static void* const library = dlopen(BRAZE_SLEEF_SONAME, RTLD_LAZY | RTLD_LOCAL);
  if (library == nullptr)
    support::fail("it needs {}, which is not installed. Debian has it in libsleef3.", BRAZE_SLEEF_SONAME);
  return library;
}

void* find_import(const std::string& name) {
  void* address = dlsym(name.starts_with("Sleef_") ? open_sleef() : RTLD_DEFAULT, name.c_str());
  if (address == nullptr) support::fail("it calls {}, which this system's libraries lack", name);
  return address;
}

}  // namespace

Image::Image(std::span<const std::byte> code, std::span<const ir::Manifest::Import> imports) {
  if (code.empty()) return;
  void* pages = mmap(nullptr, code.size(), PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  support::require_success(pages != MAP_FAILED);
  pages_ = {static_cast<char*>(pages), [bytes = code.size()](char* first) { munmap(first, bytes); }};
  std::memcpy(pages, code.data(), code.size());
  for (const auto& [name, offset] : imports) {
    const void* address = find_import(name);
    std::memcpy(pages_.get() + offset, static_cast<const void*>(&address), sizeof address);
  }
  support::require_success(mprotect(pages, code.size(), PROT_READ | PROT_EXEC) == 0);
  __builtin___clear_cache(pages_.get(), pages_.get() + code.size());
}

}  // namespace braze::runtime
