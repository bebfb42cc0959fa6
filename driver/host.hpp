// The processor that this process runs on.
#pragma once
#include "codegen/cpu/target.hpp"
#include "fusion/target.hpp"

namespace braze::driver {

struct Host {
  codegen::cpu::Target processor;
  fusion::Target target;
};

const Host& host();

/// What a plan for the device is made for, under the present settings.
fusion::Target target_for(Device device, const Host& on = host());

}  // namespace braze::driver
