#include "distributed/observed_mpi.hpp"

#include <mpi.h>

#include <braze/braze.hpp>
#include <utility>

#include "runtime/device/cuda_api.hpp"
#include "runtime/host/settings.hpp"
#include "support/environment.hpp"
#include "support/nvidia_library.hpp"

namespace {

namespace bz = braze;

std::vector<test::Reduction>& reductions() {
  static std::vector<test::Reduction> seen;
  return seen;
}

bool plays_aware() { return bz::support::environment("BRAZE_TEST_CUDA_AWARE") == "1"; }

/// As such an MPI does for the ranks of one machine. It fails for a pool's memory, and in a thread with no context.
void share_with_other_processes(void* address) {
  int (*find)(const char*, void**, int, uint64_t, int*) = nullptr;
  bz::support::NvidiaLibrary("The test needs the emulator", {"libcuda.so.1"}).find("cuGetProcAddress_v2", find);
  void* function = nullptr;
  find("cuIpcGetMemHandle", &function, 12000, 0, nullptr);
  std::array<char, 64> handle{};
  if (const int status = reinterpret_cast<int (*)(void*, void*)>(function)(handle.data(), address); status != 0)
    bz::runtime::cuda::fail_call("cuIpcGetMemHandle", status);
}

/// Memory as MPI's own functions can take it, until the end of the scope.
class Reached {
 public:
  Reached(const void* address, int64_t bytes) : address_(const_cast<void*>(address)) {
    if (!plays_aware() || address == MPI_IN_PLACE) return;
    share_with_other_processes(address_);
    on_gpu_ = bz::from_blob(address_, {bytes}, bz::u8, {.device = bz::cuda()});
    copy_ = on_gpu_.to(bz::cpu);
  }

  void* data() const { return copy_.defined() ? copy_.data_ptr() : address_; }

  int write_back(int status) {
    if (!copy_.defined()) return status;
    bz::synchronize(on_gpu_.copy_(copy_).device());
    return status;
  }

 private:
  void* address_;
  bz::Tensor on_gpu_, copy_;
};

int64_t bytes_of(int count, MPI_Datatype type) {
  MPI_Aint start = 0;
  MPI_Aint extent = 0;
  MPI_Type_get_extent(type, &start, &extent);
  return count * extent;
}

}  // namespace

std::vector<test::Reduction> test::take_reductions() { return std::exchange(reductions(), {}); }

// NOLINTBEGIN(readability-identifier-naming, readability-inconsistent-declaration-parameter-name)
extern "C" [[gnu::visibility("default")]] int MPIX_Query_cuda_support() { return plays_aware() ? 1 : 0; }

int MPI_Allreduce(const void* from, void* to, int count, MPI_Datatype type, MPI_Op op, MPI_Comm ranks) {
  reductions().push_back({bytes_of(count, type), std::this_thread::get_id()});
  Reached result(to, bytes_of(count, type));
  return result.write_back(
      PMPI_Allreduce(Reached(from, bytes_of(count, type)).data(), result.data(), count, type, op, ranks));
}

int MPI_Allgather(const void* from, int sent, MPI_Datatype sent_type, void* to, int count, MPI_Datatype type,
                  MPI_Comm ranks) {
  if (type == MPI_CHAR) return PMPI_Allgather(from, sent, sent_type, to, count, type, ranks);  // no tensor
  int size = 0;
  MPI_Comm_size(ranks, &size);
  Reached result(to, bytes_of(count * size, type));
  return result.write_back(
      PMPI_Allgather(Reached(from, sent).data(), sent, sent_type, result.data(), count, type, ranks));
}

int MPI_Bcast(void* data, int count, MPI_Datatype type, int source, MPI_Comm ranks) {
  if (type == MPI_CHAR) return PMPI_Bcast(data, count, type, source, ranks);
  Reached result(data, bytes_of(count, type));
  return result.write_back(PMPI_Bcast(result.data(), count, type, source, ranks));
}
// NOLINTEND(readability-identifier-naming, readability-inconsistent-declaration-parameter-name)
