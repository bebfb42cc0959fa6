#include "importer/reading/message.hpp"

#include <google/protobuf/io/zero_copy_stream_impl_lite.h>

#include "support/diagnostics.hpp"

namespace braze::importer {
namespace {

namespace protobuf = google::protobuf;

// Two bytes of a file can stand for a message of two hundred, so what parsing may take is bounded. A list of bytes, as
// numbers, takes ten times its size while it grows.
constexpr uint64_t least_budget = uint64_t{64} << 20, budget_per_byte = 12;
constexpr int block_bytes = 1 << 20;

uint64_t& budget() {
  thread_local uint64_t bytes = 0;
  return bytes;
}

void* allocate_block(size_t bytes) {
  support::require(bytes <= budget(), "it is not an ONNX model: it holds far more than a model of its size can");
  budget() -= bytes;
  return operator new(bytes);
}

class FileStream final : public protobuf::io::CopyingInputStream {
 public:
  explicit FileStream(const detail::OpenFile& file) : file_(file) {}

  int Read(void* buffer, int size) override {
    const uint64_t count = std::min<uint64_t>(size, file_.size - offset_);
    file_.read(std::exchange(offset_, offset_ + count), {static_cast<char*>(buffer), count});
    return static_cast<int>(count);
  }

 private:
  const detail::OpenFile& file_;
  uint64_t offset_ = 0;
};

}  // namespace

ModelMessage::ModelMessage(const detail::OpenFile& file) {
  support::require(file.size <= std::numeric_limits<int>::max(),
                   "an ONNX model has at most 2 GB, beside its external data");
  protobuf::ArenaOptions options;
  options.max_block_size = block_bytes;
  options.block_alloc = allocate_block;
  options.block_dealloc = [](void* block, size_t) { operator delete(block); };
  budget() = least_budget + budget_per_byte * file.size;
  arena_ = std::make_unique<protobuf::Arena>(options);
  proto_ = protobuf::Arena::CreateMessage<onnx::ModelProto>(arena_.get());
  FileStream bytes(file);
  protobuf::io::CopyingInputStreamAdaptor stream(&bytes, block_bytes);
  support::require(proto_->ParseFromBoundedZeroCopyStream(&stream, static_cast<int>(file.size)) && proto_->has_graph(),
                   "it is not an ONNX model, or it is truncated");
}

std::vector<std::string> newer_fields(const protobuf::Message& message, int number) {
  const protobuf::UnknownFieldSet& fields = message.GetReflection()->GetUnknownFields(message);
  std::vector<std::string> found;
  for (int i = 0; i < fields.field_count(); ++i) {
    const protobuf::UnknownField& field = fields.field(i);
    if (field.number() == number && field.type() == protobuf::UnknownField::TYPE_LENGTH_DELIMITED)
      found.push_back(field.length_delimited());
  }
  return found;
}

}  // namespace braze::importer
