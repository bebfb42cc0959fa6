// Ownership and errors for LLVM's C interface, which is stable across releases and compiles in a blink.
#pragma once
#include <llvm-c/Core.h>
#include <llvm-c/Error.h>

#include <memory>
#include <string>

#include "support/diagnostics.hpp"

namespace braze::codegen::cpu {

template <auto dispose>
struct Disposer {
  void operator()(auto* handle) const { dispose(handle); }
};

template <class Ref, auto dispose>
using Owned = std::unique_ptr<std::remove_pointer_t<Ref>, Disposer<dispose>>;

inline std::string take_message(char* message) {
  const Owned<char*, LLVMDisposeMessage> owner(message);
  return message == nullptr ? "" : message;
}

inline void throw_on_error(LLVMErrorRef error, std::string_view action) {
  if (error == nullptr) return;
  const Owned<char*, LLVMDisposeErrorMessage> message(LLVMGetErrorMessage(error));
  support::fail("LLVM could not {}: {}", action, message.get());
}

}  // namespace braze::codegen::cpu
