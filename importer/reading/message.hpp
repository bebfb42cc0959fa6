// A model's file as protobuf's message.
#pragma once
#include <onnx/onnx_pb.h>

#include "braze/detail/components.hpp"

namespace braze::importer {

class ModelMessage {
 public:
  explicit ModelMessage(const detail::OpenFile& file);

  onnx::ModelProto& proto() const { return *proto_; }

 private:
  std::unique_ptr<google::protobuf::Arena> arena_;
  onnx::ModelProto* proto_;
};

/// The fields of that number, which ONNX has added since the release that Braze is built with.
std::vector<std::string> newer_fields(const google::protobuf::Message& message, int number);

}  // namespace braze::importer
