// Kernels' object files as one image, which runs at any address and needs no linker to be loaded. LLVM's own linkers
// make code for one address in one process.
#pragma once
#include <map>
#include <string>
#include <string_view>

namespace braze::codegen::cpu {

class ImageLinker {
 public:
  /// Returns where the object's kernel starts.
  int64_t add(std::string_view object);

  std::string image;
  /// The functions of other libraries that it calls, and where the address of each is to be put.
  std::map<std::string, int64_t> imports;

 private:
  int64_t append(std::string_view bytes, int64_t alignment);
  int64_t stub_for(std::string_view function, int machine);
};

}  // namespace braze::codegen::cpu
