// The processor that this process runs on.
#pragma once
#include "codegen/cpu/target.hpp"
#include "fusion/machine.hpp"

namespace braze::runtime {

struct Host {
  codegen::cpu::Target target;
  fusion::Machine machine;
};

const Host& host();

}  // namespace braze::runtime
