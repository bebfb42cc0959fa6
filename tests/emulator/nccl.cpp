// NCCL's stand-in, over MPI. The emulated streams make no progress by themselves, so it runs the stream that it is
// given and then transfers at once. It starts only with EMULATED_NCCL=1, and else fails as it does for ranks that share
// a GPU.
#include <mpi.h>
#include <nccl.h>

#include <cstring>

#include "emulator/memory.hpp"
#include "emulator/stream.hpp"

struct ncclComm {  // NOLINT(readability-identifier-naming)
  emulator::Device* device;
  MPI_Comm ranks;
  int rank, size;
};

namespace emulator {
namespace {

constexpr std::string_view secret = "an id from rank 0";

ncclResult_t call(std::string_view name, const std::function<void()>& action) {
  return enter(name, Needs::initialization, action) == CUDA_SUCCESS ? ncclSuccess : ncclInvalidArgument;
}

std::pair<MPI_Datatype, size_t> describe(ncclDataType_t type) {
  const std::map<ncclDataType_t, std::pair<MPI_Datatype, size_t>> types{{ncclUint8, {MPI_BYTE, 1}},
                                                                        {ncclInt32, {MPI_INT32_T, 4}},
                                                                        {ncclInt64, {MPI_INT64_T, 8}},
                                                                        {ncclFloat32, {MPI_FLOAT, 4}},
                                                                        {ncclFloat64, {MPI_DOUBLE, 8}}};
  require(types.contains(type), "a type that is not emulated");
  return types.at(type);
}

/// `transfer` works in place, on `bytes` that start as those of `from`.
void run(const ncclComm& world, CUstream handle, const void* from, size_t sent, void* to, size_t bytes,
         const std::function<void(std::byte*)>& transfer) {
  Stream& stream = stream_at(handle);
  require(&stream.device == world.device, "the stream belongs to another device");
  std::vector<std::byte> data(bytes);
  auto read = [&] { std::memcpy(data.data(), expose(std::bit_cast<uintptr_t>(from), sent, world.device), sent); };
  if (sent > 0) submit(stream, {"NCCL", read});
  synchronize(stream);
  transfer(data.data());
  auto write = [=, device = world.device] {
    std::memcpy(expose(std::bit_cast<uintptr_t>(to), bytes, device), data.data(), bytes);
  };
  if (bytes > 0) submit(stream, {"NCCL", write});
}

}  // namespace
}  // namespace emulator

using namespace emulator;

// NOLINTBEGIN(readability-identifier-naming, readability-inconsistent-*): the names are NVIDIA's
EMULATOR_EXPORT ncclResult_t ncclGetUniqueId(ncclUniqueId* id) {
  *id = {};
  secret.copy(id->internal, secret.size());
  return ncclSuccess;
}

EMULATOR_EXPORT ncclResult_t ncclCommInitRank(ncclComm_t* made, int size, ncclUniqueId id, int rank) {
  const char* starts = std::getenv("EMULATED_NCCL");  // NOLINT(concurrency-mt-unsafe)
  if (starts == nullptr || starts != std::string_view("1")) return ncclInvalidUsage;
  return call("ncclCommInitRank", [&] {
    require(id.internal == secret, "the id is not the one that was made");
    *made = &(lasting<ncclComm>() = {&current_device(), MPI_COMM_NULL, rank, size});
    PMPI_Comm_dup(MPI_COMM_WORLD, &(*made)->ranks);
  });
}

EMULATOR_EXPORT ncclResult_t ncclAllReduce(const void* from, void* to, size_t count, ncclDataType_t type,
                                           ncclRedOp_t how, ncclComm_t world, cudaStream_t stream) {
  return call("ncclAllReduce", [&] {
    const std::map<ncclRedOp_t, MPI_Op> operations{
        {ncclSum, MPI_SUM}, {ncclProd, MPI_PROD}, {ncclMax, MPI_MAX}, {ncclMin, MPI_MIN}};
    const size_t bytes = count * describe(type).second;
    run(*world, stream, from, bytes, to, bytes, [&](std::byte* data) {
      PMPI_Allreduce(MPI_IN_PLACE, data, static_cast<int>(count), describe(type).first, operations.at(how),
                     world->ranks);
    });
  });
}

EMULATOR_EXPORT ncclResult_t ncclAllGather(const void* from, void* to, size_t count, ncclDataType_t type,
                                           ncclComm_t world, cudaStream_t stream) {
  return call("ncclAllGather", [&] {
    const size_t bytes = count * describe(type).second;
    run(*world, stream, from, bytes, to, bytes * world->size, [&](std::byte* data) {
      const std::vector<std::byte> own(data, data + bytes);
      PMPI_Allgather(own.data(), static_cast<int>(bytes), MPI_BYTE, data, static_cast<int>(bytes), MPI_BYTE,
                     world->ranks);
    });
  });
}

EMULATOR_EXPORT ncclResult_t ncclBroadcast(const void* from, void* to, size_t count, ncclDataType_t type, int source,
                                           ncclComm_t world, cudaStream_t stream) {
  return call("ncclBroadcast", [&] {
    const size_t bytes = count * describe(type).second;
    run(*world, stream, from, world->rank == source ? bytes : 0, to, bytes,
        [&](std::byte* data) { PMPI_Bcast(data, static_cast<int>(bytes), MPI_BYTE, source, world->ranks); });
  });
}

EMULATOR_EXPORT const char* ncclGetErrorString(ncclResult_t) { return "what the emulator has printed"; }
// NOLINTEND(readability-identifier-naming, readability-inconsistent-*)
