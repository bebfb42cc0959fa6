// Layers, as plain structs. They have PyTorch's field names and initial distributions, so its checkpoints load.
#pragma once
#include "braze/nn/init.hpp"
#include "braze/nn/layers.hpp"
#include "braze/nn/recurrent.hpp"
#include "braze/nn/summary.hpp"
#include "braze/nn/transformer.hpp"
