// Optimizers, and what goes around their step.
#pragma once
#include "braze/optim/gradients.hpp"
#include "braze/optim/lbfgs.hpp"
#include "braze/optim/optimizers.hpp"
#include "braze/optim/schedules.hpp"
