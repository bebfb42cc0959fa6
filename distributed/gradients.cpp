// A bucket takes two steps. The first only consumes, so the plan runs it as early as it can, and the sum travels while
// the backward pass goes on. The second waits for it.
#include "braze/cuda.hpp"
#include "braze/detail/components.hpp"
#include "braze/distributed.hpp"
#include "braze/ops.hpp"
#include "distributed/steps.hpp"
#include "distributed/world.hpp"

namespace braze::distributed {
namespace {

constexpr double mebibyte = 1 << 20;
// The first bucket is small, so that it sets out early. Each next one is twice as large, so that there are few.
constexpr double first_bucket_bytes = mebibyte;
constexpr double largest_bucket_bytes = 0x1p62;  // fits in a Dim

struct Bucket {
  std::vector<size_t> positions{};  // among the leaves
  Tensors tensors{};                // in their compute type
  Dim elements = 0;
  Tensor request{};
};

// Last to first, as a backward pass makes them. The order in a rank's own graph could differ from another's.
std::vector<Bucket> fill_buckets(const Tensors& leaves, double most_bytes) {
  std::vector<Bucket> buckets;
  double room = first_bucket_bytes / 2;
  for (size_t position = leaves.size(); position-- > 0;) {
    if (!leaves[position].defined()) continue;
    const Tensor leaf = detail::as_tensor("average_gradients", leaves[position]);
    if (!is_floating_point(leaf.dtype()))
      throw Error("average_gradients: it needs floating-point tensors, and got " +
                  std::string(to_string(leaf.dtype())));
    const Tensor tensor = widened(leaf);
    auto has_room = [&](const Bucket& bucket) {
      return bucket.tensors[0].dtype() == tensor.dtype() && bucket.tensors[0].device() == tensor.device() &&
             (bucket.elements + tensor.numel()) * itemsize(tensor.dtype()) <= static_cast<int64_t>(room);
    };
    if (buckets.empty() || !has_room(buckets.back())) {
      buckets.emplace_back();
      room = std::min({2 * room, most_bytes, largest_bucket_bytes});
    }
    buckets.back().positions.push_back(position);
    buckets.back().tensors.push_back(tensor);
    buckets.back().elements += tensor.numel();
  }
  return buckets;
}

Tensor pack(const Tensors& tensors, Tensor buffer) {
  Dim start = 0;
  for (const Tensor& tensor : tensors) {
    copy_elements(flatten(tensor), narrow(buffer, 0, start, tensor.numel()));
    start += tensor.numel();
  }
  return buffer;
}

int64_t pack_and_start(const Tensors& tensors, const std::vector<size_t>& positions, const std::string& purpose) {
  World& world = World::get();
  std::string intent = "average_gradients" + purpose + " on";
  Dim elements = 0;
  for (size_t i = 0; i < tensors.size(); ++i) {
    intent += (i == 0 ? " tensor " : ", tensor ") + std::to_string(positions[i]) + ": " + describe(tensors[i]);
    elements += tensors[i].numel();
  }
  const DType dtype = tensors[0].dtype();
  const Device device = tensors[0].device();
  if (world.may_use_nccl(device)) {
    const Tensor packed = pack(tensors, empty({elements}, {dtype, device}));
    if (world.run_on_gpus(intent, device, [&](const Nccl& nccl) { nccl.all_reduce(packed, packed, Reduce::sum); }))
      return world.keep_sum(packed);
  }
  const Tensor buffer = pack(tensors, world.make_buffer({elements}, dtype, device));
  synchronize(buffer.device());
  return world.start_sum(std::move(intent), buffer);
}

Tensor start(const Bucket& bucket, const std::string& purpose) {
  std::string variant = purpose;
  for (const size_t position : bucket.positions) variant += std::to_string(position) + ' ';
  auto kernel = [positions = bucket.positions, purpose](KernelCall& call) {
    int64_t request = pack_and_start(call.inputs, positions, purpose);
    copy_elements(from_blob(&request, {}), call.outputs[0]);
  };
  auto outputs = [](const Tensors& /*inputs*/) { return Tensors{empty({}, {i64})}; };
  return run_step({.name = "average_gradients_start", .outputs = outputs, .cpu = kernel}, variant, bucket.tensors)[0];
}

Tensor finish(const Bucket& bucket) {
  const Tensor& first = bucket.tensors[0];
  const Tensor size_and_dtype = empty({bucket.elements, 0}, {first.dtype(), first.device()});
  auto outputs = [](const Tensors& in) { return Tensors{empty({in[1].size(0)}, {in[1].dtype(), in[1].device()})}; };
  auto kernel = [](KernelCall& call) {
    const Tensor buffer = World::get().finish_sum(call.inputs[0].item<int64_t>());
    copy_elements(buffer, call.outputs[0]);
    synchronize(buffer.device());
  };
  return run_step({.name = "average_gradients_wait", .outputs = outputs, .cpu = kernel}, "",
                  {bucket.request, size_and_dtype})[0];
}

Tensors average(Tensors leaves, const AverageOptions& options, const std::string& purpose) {
  std::vector<Bucket> buckets = fill_buckets(leaves, options.bucket_cap_mb * mebibyte);
  for (Bucket& bucket : buckets) bucket.request = start(bucket, purpose);
  for (const Bucket& bucket : buckets) {
    const Tensor sums = finish(bucket);
    Dim start = 0;
    for (const size_t position : bucket.positions) {
      const Tensor leaf = detail::as_tensor("average_gradients", leaves[position]);
      const Tensor sum = reshape(narrow(sums, 0, start, leaf.numel()), leaf.shape());
      const Tensor mean = (sum / get_world_size()).to(leaf.dtype());
      detail::inherit_gradient_mark(mean, leaf);
      detail::replace_copy(leaves[position], mean);
      start += leaf.numel();
    }
  }
  return leaves;
}

Tensors average_with_rule(const Tensors& leaves, const AverageOptions& options, const std::string& purpose) {
  auto forward = [&](const Tensors& given) { return average(given, options, purpose); };
  if (!detail::is_in_a_transform()) return forward(leaves);
  return detail::call_with_rule(leaves, forward, [options](const Tensors& cotangents, const Tensors&, const Tensors&) {
    return average_with_rule(cotangents, options, " for its own gradient");
  });
}

}  // namespace
}  // namespace braze::distributed

namespace braze::detail {

Tensors average_over_ranks(const Tensors& leaves, const distributed::AverageOptions& options) {
  if (!(options.bucket_cap_mb >= 0))
    throw Error("average_gradients: bucket_cap_mb must be 0 or more, and is " + std::to_string(options.bucket_cap_mb));
  return distributed::average_with_rule(leaves, options, "");
}

}  // namespace braze::detail
