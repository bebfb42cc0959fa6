// `export`.
#include "braze/onnx.hpp"
#include "commands.hpp"

namespace braze::tools {

void export_trace([[maybe_unused]] const TraceOptions& trace, [[maybe_unused]] const std::filesystem::path& model) {
#ifdef BRAZE_HAS_ONNX
  export_onnx(model, trace.file);
#else
  throw Error("this Braze was built without ONNX. Install libonnx-dev and libprotobuf-dev, and build it again.");
#endif
}

}  // namespace braze::tools
