// All of Braze, but for its optional components: distributed.hpp and onnx.hpp.
#pragma once
#if __cplusplus < 202002L
#error "Braze needs C++20. Compile with -std=c++20 or later."
#endif

#include "braze/autocast.hpp"
#include "braze/autodiff.hpp"
#include "braze/constant.hpp"
#include "braze/control.hpp"
#include "braze/cuda.hpp"
#include "braze/custom_op.hpp"
#include "braze/data.hpp"
#include "braze/dlpack.hpp"
#include "braze/export.hpp"
#include "braze/files.hpp"
#include "braze/flex_attention.hpp"
#include "braze/jacobians.hpp"
#include "braze/jit.hpp"
#include "braze/nn.hpp"
#include "braze/ops.hpp"
#include "braze/optim.hpp"
#include "braze/profiler.hpp"
#include "braze/quantized.hpp"
#include "braze/saved_trace.hpp"
#include "braze/settings.hpp"
