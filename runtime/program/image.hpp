#pragma once
#include "ir/plan/manifest.hpp"
#include "runtime/steps/loaded_plan.hpp"

namespace braze::runtime {

/// A variant's machine code in this process. It runs at any address, and needs only those of its imports.
class Image {
 public:
  Image(std::span<const std::byte> code, std::span<const ir::Manifest::Import> imports);

  KernelFunction function_at(int64_t offset) const { return reinterpret_cast<KernelFunction>(pages_.get() + offset); }

 private:
  std::shared_ptr<char> pages_;
};

}  // namespace braze::runtime
