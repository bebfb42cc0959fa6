#include "frontend/files/libzip.hpp"

#include <dlfcn.h>

#include "frontend/tensor/operator_scope.hpp"
#include "support/fork.hpp"

namespace braze::frontend {

const Libzip& Libzip::get() {
  return support::forever([] {
    auto require = [](void* found) {
      if (found != nullptr) return found;
      reject(".npz files need libzip, which is the package libzip{} in Debian: {}", BRAZE_LIBZIP_MAJOR,
             dlerror());  // NOLINT(concurrency-mt-unsafe): glibc keeps it for each thread
    };
    void* library = require(dlopen(fmt::format("libzip.so.{}", BRAZE_LIBZIP_MAJOR).c_str(), RTLD_NOW));
    Libzip zip;
#define BRAZE_FIND(name) zip.name = reinterpret_cast<decltype(zip.name)>(require(dlsym(library, #name)));
    BRAZE_LIBZIP_FUNCTIONS(BRAZE_FIND)
#undef BRAZE_FIND
    return zip;
  });
}

}  // namespace braze::frontend
