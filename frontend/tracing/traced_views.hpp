// Reading and writing a traced storage through a view of it.
//
// A step of a view is a node that lacks its first operand: a view primitive, or a gather from a flat storage.
#pragma once
#include "frontend/tracing/trace.hpp"

namespace braze::frontend {

bool is_invertible(const ViewSteps& steps);
bool has_slice(const ViewSteps& steps);

/// What the storage holds as of now, in the innermost body.
ir::Value& value_held(Trace& trace, const std::shared_ptr<TracedStorage>& storage);
/// The view's value as of now.
ir::Value read(Trace& trace, TracedView& view);
/// Gives the storage the value in which the view reads as `value`.
void write(Trace& trace, TracedView& view, ir::Value value);

/// Adds the effects that take what was written in the storage to the parameter that it started as.
void write_back(Trace& trace, const TracedStorage& storage, ir::Value parameter);

/// The steps that pick the elements of any static layout out of a storage with one dimension.
ViewSteps strided_steps(Trace& trace, DType dtype, const Memory& memory, int64_t offset);

}  // namespace braze::frontend
