#include "braze/detail/components.hpp"

#include <deque>

#include "frontend/control/agreement.hpp"
#include "frontend/files/file.hpp"
#include "frontend/files/saved_trace.hpp"
#include "ir/text.hpp"
#include "runtime/devices.hpp"

namespace braze::detail {

using namespace frontend;

Snapshot Snapshot::read(const char* caller, const std::filesystem::path& path) {
  const OperatorScope scope(caller);
  reject_in_trace();
  SavedTrace saved = read_trace(path);
  return {print(saved.graph), std::move(saved.kept)};
}

void write_files(const char* caller, const std::vector<FileContents>& files) {
  const OperatorScope scope(caller);
  std::deque<NewFile> made;
  for (const FileContents& file : files) made.emplace_back(file.path);
  for (size_t i = 0; i < files.size(); ++i) {
    for (const std::string_view piece : files[i].pieces) made[i].write(piece);
  }
  for (NewFile& file : made) file.publish();
}

Tensor as_tensor(const char* caller, const Tensor& x) {
  const OperatorScope scope(caller);
  return is_weak(x) ? as_tensors({x})[0] : x;
}

void with_context_of(Device device, const std::function<void()>& action) { runtime::with_context_of(device, action); }

}  // namespace braze::detail
