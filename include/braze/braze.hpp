// All of Braze.
#pragma once
#include "braze/jit.hpp"
#include "braze/ops/activation.hpp"
#include "braze/ops/comparison.hpp"
#include "braze/ops/creation.hpp"
#include "braze/ops/elementwise.hpp"
#include "braze/ops/indexing.hpp"
#include "braze/ops/reduction.hpp"
#include "braze/ops/view.hpp"
#include "braze/settings.hpp"
