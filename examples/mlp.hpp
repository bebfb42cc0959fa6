// The model of train_mlp.
#pragma once
#include <braze/braze.hpp>

struct Network {
  braze::nn::Linear first{784, 512}, second{512, 256}, last{256, 10};
  BRAZE_FIELDS(first, second, last)

  braze::Tensor operator()(const braze::Tensor& images) const {
    const braze::Tensor pixels = flatten(images, 1).to(first.weight.dtype()) / 255;
    // Unlike with ReLU, runs that round differently stay together.
    return last(gelu(second(gelu(first(pixels)))));
  }
};
