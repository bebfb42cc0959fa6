#pragma once
#include "frontend/jit/argument_binder.hpp"

namespace braze::frontend {

struct Recording {
  ir::Graph graph;
  std::unique_ptr<Specialization> specialization;  // all but its plans and its cause
};

/// Traces the function for this call's arguments.
Recording record(const std::string& name, detail::Call& call, const SizeChoice& sizes);

}  // namespace braze::frontend
