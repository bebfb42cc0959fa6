#pragma once
#include <onnx/onnx_pb.h>

namespace braze::importer {

using NodeProtos = google::protobuf::RepeatedPtrField<onnx::NodeProto>;

/// Each after those that it needs, and otherwise as they stand. ONNX asks for that, and tools that edit a model often
/// break it. In a cycle some node comes too early.
std::vector<int> order_nodes(const NodeProtos& nodes);

}  // namespace braze::importer
