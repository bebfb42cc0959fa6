// The processor that this process runs on.
#pragma once
#include "codegen/cpu/target.hpp"
#include "fusion/target.hpp"

namespace braze::driver {

struct Host {
  codegen::cpu::Target target;
  fusion::Machine machine;
};

const Host& host();

}  // namespace braze::driver
