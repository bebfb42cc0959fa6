#pragma once
#include <onnx/onnx_pb.h>

#include "importer/graph/graph.hpp"

namespace braze::importer {

inline constexpr const char* caller = "import_onnx";

/// Reads the tensors of one model, from its own file or from those beside it.
class LiteralReader {
 public:
  LiteralReader(std::filesystem::path model, Device device) : model_(std::move(model)), device_(device) {}

  /// Each is read once, and the message then lets its bytes go.
  std::shared_ptr<const Literal> read(onnx::TensorProto& proto);

 private:
  struct DataFile {
    detail::OpenFile file;
    uint64_t unclaimed;                                                                     // bytes
    std::map<std::pair<uint64_t, std::string>, std::shared_ptr<const Literal>> literals{};  // by offset and type
  };

  std::shared_ptr<const Literal> read_external(const onnx::TensorProto& proto, Literal literal, uint64_t bytes);
  DataFile& open(const std::string& location);
  std::shared_ptr<const Literal> finish(Literal literal, std::string_view stored) const;

  std::filesystem::path model_;
  Device device_;
  std::map<const onnx::TensorProto*, std::shared_ptr<const Literal>> known_;
  std::map<std::filesystem::path, DataFile> files_;
};

}  // namespace braze::importer
