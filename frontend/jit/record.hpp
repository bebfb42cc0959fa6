#pragma once
#include "frontend/jit/argument_binder.hpp"

namespace braze::frontend {

struct Recording {
  ir::Graph graph;
  std::unique_ptr<Specialization> specialization;  // all but its plans and its cause
};

enum class RecordFor : uint8_t {
  running,
  saving,  // the graph stands alone: it has each result as a value, also one that is an input, a view or a size
};

/// Traces the function for this call's arguments.
Recording record(const std::string& name, detail::Call& call, const SizeChoice& sizes,
                 RecordFor purpose = RecordFor::running);

}  // namespace braze::frontend
