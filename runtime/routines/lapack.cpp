#include "runtime/routines/lapack.hpp"

#include <dlfcn.h>

#include "support/diagnostics.hpp"
#include "support/fork.hpp"

namespace braze::runtime {

template <class T>
const Lapack<T>& Lapack<T>::get() {
  return support::forever([] {
    auto require = [](void* found) {
      if (found != nullptr) return found;
      support::fail("large matrices need LAPACK, such as Debian's package libopenblas0-openmp: {}",
                    dlerror());  // NOLINT(concurrency-mt-unsafe): glibc keeps it for each thread
    };
    void* library = require(dlopen("liblapack.so.3", RTLD_NOW));
    auto find = [&]<class Function>(Function& function, std::string_view name) {
      const std::string symbol = fmt::format("{}{}_", (is_real ? "sd" : "cz")[std::same_as<Real, double>], name);
      function = reinterpret_cast<Function>(require(dlsym(library, symbol.c_str())));
    };
    Lapack made{};
    find(made.getrf, "getrf");
    find(made.potrf, "potrf");
    find(made.trsm, "trsm");
    find(made.geqrf, "geqrf");
    find(made.orgqr, is_real ? "orgqr" : "ungqr");
    find(made.syevd, is_real ? "syevd" : "heevd");
    find(made.gesdd, "gesdd");
    find(made.geev, "geev");
    return made;
  });
}

template struct Lapack<float>;
template struct Lapack<double>;
template struct Lapack<std::complex<float>>;
template struct Lapack<std::complex<double>>;

}  // namespace braze::runtime
