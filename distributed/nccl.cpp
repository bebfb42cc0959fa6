#include "distributed/nccl.hpp"

#include <array>

#include "braze/detail/components.hpp"
#include "braze/detail/shareable_memory.hpp"
#include "braze/error.hpp"
#include "distributed/startup.hpp"

namespace braze::distributed {
namespace {

// Of nccl.h. The emulator's stand-in reads them by the real header.
using Id = std::array<char, 128>;
constexpr int nccl_u8 = 1, nccl_i32 = 2, nccl_i64 = 4, nccl_f32 = 7, nccl_f64 = 8;
constexpr int nccl_sum = 0, nccl_prod = 1, nccl_max = 2, nccl_min = 3;

void* find(const char* name) { return detail::find_nvidia_function("libnccl.so.2", name); }

/// The arguments have the types of that function's parameters.
template <class... Arguments>
void call(Device device, void* function, Arguments... arguments) {
  detail::with_context_of(device, [&] {
    const int status = reinterpret_cast<int (*)(Arguments...)>(function)(arguments...);
    if (status == 0) return;
    const auto describe = reinterpret_cast<const char* (*)(int)>(find("ncclGetErrorString"));
    throw Error(std::string("NCCL failed with ") + describe(status));
  });
}

bool succeeds(const std::function<void()>& attempt) {
  try {
    attempt();
    return true;
  } catch (const Error& error) {
    detail::log_info(std::string("Collectives on GPUs go through MPI, since ") + error.what());
    return false;
  }
}

size_t count_of(const Tensor& x) { return static_cast<size_t>(static_cast<int64_t>(x.numel())); }

int nccl_type_of(DType dtype) {
  if (is_floating_point(dtype)) return dtype == f64 ? nccl_f64 : nccl_f32;
  return dtype == i64 ? nccl_i64 : nccl_i32;
}

int nccl_operation_of(Reduce reduce) {
  switch (reduce) {
    case Reduce::prod: return nccl_prod;
    case Reduce::amax: return nccl_max;
    case Reduce::amin: return nccl_min;
    default: return nccl_sum;
  }
}

}  // namespace

std::unique_ptr<Nccl> Nccl::start(MPI_Comm ranks, Device device, const std::function<bool(bool)>& holds_on_all) {
  int rank = 0, size = 0;
  require_success(MPI_Comm_rank(ranks, &rank));
  require_success(MPI_Comm_size(ranks, &size));
  Id id{};
  auto load = [&] {
    void* make_id = find("ncclGetUniqueId");
    if (rank == 0) call(device, make_id, &id);
  };
  if (!holds_on_all(succeeds(load))) return nullptr;
  require_success(MPI_Bcast(id.data(), id.size(), MPI_CHAR, 0, ranks));
  auto made = std::make_unique<Nccl>(Nccl(device));
  auto join = [&] { call(device, find("ncclCommInitRank"), &made->communicator_, size, id, rank); };
  return holds_on_all(succeeds(join)) ? std::move(made) : nullptr;
}

void Nccl::all_reduce(const Tensor& from, const Tensor& to, Reduce reduce) const {
  static void* const function = find("ncclAllReduce");
  call(device_, function, from.data_ptr<const void>(), to.data_ptr(), count_of(from), nccl_type_of(from.dtype()),
       nccl_operation_of(reduce), communicator_, detail::current_stream());
}

void Nccl::all_gather(const Tensor& from, const Tensor& to) const {
  static void* const function = find("ncclAllGather");
  call(device_, function, from.data_ptr<const void>(), to.data_ptr(), count_of(from) * itemsize(from.dtype()), nccl_u8,
       communicator_, detail::current_stream());
}

void Nccl::broadcast(const Tensor& from, const Tensor& to, int source) const {
  static void* const function = find("ncclBroadcast");
  call(device_, function, from.data_ptr<const void>(), to.data_ptr(), count_of(from) * itemsize(from.dtype()), nccl_u8,
       source, communicator_, detail::current_stream());
}

}  // namespace braze::distributed
