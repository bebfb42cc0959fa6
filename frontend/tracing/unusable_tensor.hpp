// A tensor that stands for an error, which any use of it throws. It poses as traced in a trace that never was, so the
// check that every use makes for such tensors finds it.
#pragma once
#include "frontend/tracing/trace.hpp"

namespace braze::frontend {

struct UnusableView : TracedView {
  static constexpr uint64_t no_trace = UINT64_MAX;

  std::string error;
};

inline Tensor unusable_tensor(std::string error) {
  const auto view = std::make_shared<UnusableView>();
  view->trace = std::make_shared<const uint64_t>(UnusableView::no_trace);
  view->error = std::move(error);
  const auto impl = std::make_shared<TensorImpl>(u8);
  impl->traced = view;
  return Access::tensor(impl);
}

}  // namespace braze::frontend
