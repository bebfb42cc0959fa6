#include "braze/detail/components.hpp"

#include <random>

#include "frontend/files/formats.hpp"
#include "frontend/jit/saving/saved_trace.hpp"
#include "frontend/tensor/door/door.hpp"
#include "frontend/tracing/agreement.hpp"
#include "ir/text/text.hpp"
#include "runtime/device/devices.hpp"
#include "support/log.hpp"

namespace braze::detail {

using namespace frontend;

Snapshot Snapshot::read(const char* caller, const std::filesystem::path& path) {
  const OperatorScope scope(caller);
  reject_in_trace();
  SavedTrace saved = read_trace(path);
  return {print(saved.graph) + (saved.assignments ? to_comment(*saved.assignments) : ""), std::move(saved.kept)};
}

// Other programs read these files, and two cannot be replaced at once. So the new model first names its data by a
// second name, under which the older model does not know it.
void write_model(const char* caller, const ModelFiles& files) {
  namespace fs = std::filesystem;
  const OperatorScope scope(caller);
  require_fitting_name(files.path, "an ONNX model", {".onnx"});
  NewFile model(files.path);
  model.write(files.model(files.data_path.filename()));
  if (files.data.empty()) return model.publish();

  NewFile data(files.data_path);
  for (const std::string_view piece : files.data) data.write(piece);
  const fs::path second_name = fs::path(files.data_path) += fmt::format(".{:08x}", std::random_device()());
  NewFile interim(files.path);
  interim.write(files.model(second_name.filename()));
  for (NewFile* file : {&data, &model, &interim}) file->stage();

  std::error_code error;
  try {
    fs::create_hard_link(data.stage(), second_name, error);
    if (error) fs::copy_file(data.stage(), second_name, error);  // not every file system has links
    if (error) data.fail(error.message());
    interim.publish();
  } catch (const Error&) {
    fs::remove(second_name, error);
    throw;
  }
  data.publish();
  model.publish();
  fs::remove(second_name, error);
}

OpenFile open_file(const char* caller, const std::filesystem::path& path, bool is_model) {
  const OperatorScope scope(caller);
  reject_in_trace();
  const auto file = std::make_shared<const InputFile>(path);
  if (is_model) refuse_known_formats(*file);
  return {file->size(), [=](uint64_t offset, std::span<char> into) {
            const OperatorScope reading(caller);
            file->read(offset, into);
          }};
}

void log_info(std::string_view message) { support::log_info(message); }

Tensors call_as_operator(const char* name, const std::shared_ptr<const LeafFunction>& definition,
                         const Tensors& arguments) {
  auto define = [](const auto& function, const Tensors& given) {
    const Override own_names(mode().name, nullptr);  // for the operators that it calls
    return (*function)(given);
  };
  return enter(name, define, definition, arguments);
}

Tensor as_tensor(const char* caller, const Tensor& x) {
  if (is_checking()) return enter(caller, [](const Tensor& each) { return as_tensor("", each); }, x);
  const OperatorScope scope(caller);
  return is_weak(x) ? as_tensors({x})[0] : x;
}

void with_context_of(Device device, const std::function<void()>& action) { runtime::with_context_of(device, action); }

}  // namespace braze::detail
