#include "distributed/world.hpp"

#include <dlfcn.h>
#include <sched.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cstdlib>
#include <thread>
#include <utility>

#include "braze/detail/components.hpp"
#include "braze/detail/shareable_memory.hpp"
#include "braze/error.hpp"
#include "braze/settings.hpp"

namespace braze::distributed {
namespace {

// MPI counts in `int`, and may take a temporary as large as a message.
constexpr int64_t most_bytes_at_once = int64_t{64} << 20;
// A rank that is later than this is busy elsewhere, and may need the core that the wait would spin on.
constexpr std::chrono::microseconds longest_spin{1000}, nap{50};
// As in `torch.distributed`. One rank may evaluate or save for long while the others wait.
constexpr int seconds_to_arrive = 1800;
constexpr int longest_shown_intent = 256;
constexpr std::string_view leaving = "exit";

/// Open MPI and MPICH have this function, and the standard has none.
bool is_cuda_aware() {
  const auto query = reinterpret_cast<int (*)()>(dlsym(RTLD_DEFAULT, "MPIX_Query_cuda_support"));
  return query != nullptr && query() != 0;
}

/// Ranks that each spin a thread on every core of a machine slow one another down twentyfold.
void share_the_cores(MPI_Comm world) {
  MPI_Comm machine = MPI_COMM_NULL;
  int neighbours = 0;
  require_success(MPI_Comm_split_type(world, MPI_COMM_TYPE_SHARED, 0, MPI_INFO_NULL, &machine));
  require_success(MPI_Comm_size(machine, &neighbours));
  cpu_set_t own{};
  sched_getaffinity(0, sizeof(own), &own);
  std::vector<cpu_set_t> all(neighbours);
  require_success(MPI_Allgather(&own, sizeof(own), MPI_CHAR, all.data(), sizeof(own), MPI_CHAR, machine));
  require_success(MPI_Comm_free(&machine));
  const auto sharers = std::ranges::count_if(all, [&](cpu_set_t theirs) {
    CPU_AND(&theirs, &theirs, &own);
    return CPU_COUNT(&theirs) > 0;
  });
  const bool is_chosen = std::getenv("OMP_NUM_THREADS") != nullptr ||  // NOLINT(concurrency-mt-unsafe)
                         get_num_threads() != CPU_COUNT(&own);
  if (sharers > 1 && !is_chosen) set_num_threads(std::max(get_num_threads() / static_cast<int>(sharers), 1));
}

MPI_Datatype datatype_of(DType dtype) {
  if (is_floating_point(dtype)) return dtype == f64 ? MPI_DOUBLE : MPI_FLOAT;
  return dtype == i64 ? MPI_INT64_T : MPI_INT32_T;
}

MPI_Op operation_of(Reduce reduce) {
  switch (reduce) {
    case Reduce::prod: return MPI_PROD;
    case Reduce::amax: return MPI_MAX;
    case Reduce::amin: return MPI_MIN;
    default: return MPI_SUM;
  }
}

int64_t bytes_of(const Tensor& x) { return static_cast<int64_t>(x.numel()) * itemsize(x.dtype()); }

/// Calls `transfer(source, destination, bytes)` for each piece of `from`.
void in_pieces(const Tensor& from, const Tensor& to, const std::function<int(const void*, void*, int)>& transfer) {
  detail::with_context_of(to.device(), [&] {
    for (int64_t done = 0; done < bytes_of(from); done += most_bytes_at_once) {
      require_success(transfer(static_cast<const std::byte*>(from.data_ptr<const void>()) + done,
                               static_cast<std::byte*>(to.data_ptr()) + done,
                               static_cast<int>(std::min(bytes_of(from) - done, most_bytes_at_once))));
    }
  });
}

}  // namespace

World& World::get() {
  static World& world = *new World;  // it outlives the program's own statics, which may still call it
  return world;
}

World::World() : process_(getpid()), timeout_("BRAZE_MPI_TIMEOUT", seconds_to_arrive) {
  launch_ = start_mpi() ? std::launch::async : std::launch::deferred;
  // If the wait fails, MPI keeps the address.
  static MPI_Comm duplicate = MPI_COMM_NULL;
  static MPI_Request request = MPI_REQUEST_NULL;
  if (request == MPI_REQUEST_NULL) require_success(MPI_Comm_idup(MPI_COMM_WORLD, &duplicate, &request));
  await(request, "used braze::distributed");
  communicator_ = duplicate;
  require_success(MPI_Comm_set_errhandler(communicator_, MPI_ERRORS_RETURN));
  require_success(MPI_Comm_rank(communicator_, &rank_));
  require_success(MPI_Comm_size(communicator_, &size_));
  is_cuda_aware_ = is_cuda_aware();
  share_the_cores(communicator_);

  // MPI_Finalize begins by deleting the attributes of MPI_COMM_SELF, whoever calls it.
  auto on_finalize = [](MPI_Comm, int, void* world, void*) {
    static_cast<World*>(world)->leave();
    return MPI_SUCCESS;
  };
  int key = 0;
  require_success(MPI_Comm_create_keyval(MPI_COMM_NULL_COPY_FN, on_finalize, &key, nullptr));
  require_success(MPI_Comm_set_attr(MPI_COMM_SELF, key, this));
}

// Even an MPI that takes a GPU's memory may be unable to share that of a pool, whether Braze's or the caller's.
Tensor World::make_buffer(const Shape& shape, DType dtype, Device device) const {
  return detail::empty_shareable(shape, dtype, is_cuda_aware_ ? device : cpu);
}

// A rank that is still in a collective then throws, where it would have waited for ever.
void World::leave() noexcept {
  try {
    run(std::string(leaving), [&] { failure_ = "MPI has been finalized"; });
  } catch (const std::exception&) {  // NOLINT(bugprone-empty-catch): the others report it
  }
}

void World::await(MPI_Request& request, std::string_view deed) const {
  const auto start = std::chrono::steady_clock::now();
  for (int is_done = 0;;) {
    require_success(MPI_Test(&request, &is_done, MPI_STATUS_IGNORE));
    if (is_done != 0) return;
    const auto waited = std::chrono::steady_clock::now() - start;
    if (waited > timeout_.duration() && deed != leaving) {
      abandon_mpi();
      throw Error("not all ranks have " + std::string(deed) + ' ' + timeout_.describe());
    }
    waited > longest_spin ? std::this_thread::sleep_for(nap) : std::this_thread::yield();
  }
}

bool World::agree_on(const std::string& intent, bool offers_nccl) {
  const uint64_t hash = std::hash<std::string>()(intent);
  common_bits_ = {hash, ~hash, offers_nccl ? 1U : 2U};
  MPI_Request request = MPI_REQUEST_NULL;
  require_success(MPI_Iallreduce(MPI_IN_PLACE, common_bits_.data(), common_bits_.size(), MPI_UINT64_T, MPI_BAND,
                                 communicator_, &request));
  await(request, intent == leaving ? leaving : "reached a collective");
  if (common_bits_[0] != hash || common_bits_[1] != ~hash) throw Error(describe_disagreement(intent));
  return common_bits_[2] != 0;
}

std::string World::describe_disagreement(const std::string& intent) const {
  using Text = std::array<char, longest_shown_intent + 1>;
  std::vector<Text> intents(size_);
  intent.copy(intents[rank_].data(), longest_shown_intent);
  require_success(
      MPI_Allgather(MPI_IN_PLACE, 0, MPI_DATATYPE_NULL, intents.data(), sizeof(Text), MPI_CHAR, communicator_));
  auto describe = [&](int rank) {
    const std::string text = intents[rank].data();
    return "rank " + std::to_string(rank) + (text == leaving ? " has left the job" : " calls " + text);
  };
  int other = 0;
  while (other < size_ && intents[other] == intents[rank_]) ++other;
  return describe(rank_) + ", and " + (other < size_ ? describe(other) : "another differs further on");
}

void World::agree_and_run(const std::string& intent, const std::function<void()>& transfer, bool offers_nccl) {
  const std::string name = intent.substr(0, intent.find(' '));
  const std::scoped_lock lock(transferring_);
  if (!failure_.empty()) throw Error(name + ": the job is over, since " + failure_);
  try {
    while (!agree_on(intent, offers_nccl)) {
      if (offers_nccl) return;
    }
    transfer();
  } catch (const std::exception& error) {
    failure_ = error.what();
    throw Error(name + ": " + failure_);
  }
}

void World::require_own_process() const {
  if (getpid() != process_) throw Error("MPI cannot be used after a fork. Call collectives in the parent.");
}

void World::run(const std::string& intent, const std::function<void()>& transfer) {
  require_own_process();
  const std::scoped_lock lock(queuing_);
  if (!sums_.empty()) sums_.rbegin()->second.done.wait();
  agree_and_run(intent, transfer);
}

bool World::may_use_nccl(Device device) {
  const std::scoped_lock lock(queuing_);
  return device != cpu && (!nccl_ || (*nccl_ && (*nccl_)->device() == device));
}

bool World::run_on_gpus(const std::string& intent, Device device, const std::function<void(const Nccl&)>& transfer) {
  require_own_process();
  if (!may_use_nccl(device)) return false;
  const std::scoped_lock lock(queuing_);
  if (!sums_.empty()) sums_.rbegin()->second.done.wait();
  bool has_run = false;
  auto start_and_transfer = [&] {
    auto holds_on_all = [&](bool holds) { return agree_on("the start of NCCL", holds) && holds; };
    if (!nccl_) nccl_ = Nccl::start(communicator_, device, holds_on_all);
    has_run = *nccl_ != nullptr;
    try {
      if (has_run) transfer(**nccl_);
    } catch (const Error&) {
      abandon_mpi();  // the others wait on their GPUs, where no timeout reaches them
      throw;
    }
  };
  agree_and_run(intent, start_and_transfer, true);
  return has_run;
}

int64_t World::keep_sum(const Tensor& buffer) {
  const std::scoped_lock lock(queuing_);
  sums_[next_request_] = {buffer, std::async(std::launch::deferred, [] {})};
  return next_request_++;
}

// Open MPI moves data only while a thread is inside it, so its nonblocking calls would overlap with nothing.
int64_t World::start_sum(std::string intent, const Tensor& buffer) {
  require_own_process();
  const std::scoped_lock lock(queuing_);
  std::shared_future<void> previous = sums_.empty() ? std::shared_future<void>() : sums_.rbegin()->second.done;
  auto sum = [this, previous = std::move(previous), intent = std::move(intent), buffer]() mutable {
    if (previous.valid()) std::exchange(previous, {}).wait();
    agree_and_run(intent, [&] { all_reduce(buffer, buffer, Reduce::sum); });
  };
  sums_[next_request_] = {buffer, std::async(launch_, std::move(sum))};
  return next_request_++;
}

Tensor World::finish_sum(int64_t request) {
  const std::scoped_lock lock(queuing_);
  const auto found = sums_.find(request);
  if (found == sums_.end()) throw Error("average_gradients: two threads call it at once, so the ranks have no order");
  const Sum sum = found->second;
  sum.done.wait();
  sums_.erase(sums_.begin(), std::next(found));  // older ones were left by a call that threw
  sum.done.get();
  return sum.buffer;
}

void World::all_reduce(const Tensor& from, const Tensor& to, Reduce reduce) const {
  in_pieces(from, to, [&](const void* source, void* destination, int bytes) {
    return MPI_Allreduce(source == destination ? MPI_IN_PLACE : source, destination,
                         static_cast<int>(bytes / itemsize(to.dtype())), datatype_of(to.dtype()), operation_of(reduce),
                         communicator_);
  });
}

void World::all_gather(const Tensor& from, const Tensor& to) const {
  in_pieces(from, to, [&](const void* source, void* destination, int bytes) {
    // The pieces of the ranks land a whole tensor apart.
    MPI_Datatype piece = MPI_DATATYPE_NULL;
    MPI_Datatype spaced = MPI_DATATYPE_NULL;
    require_success(MPI_Type_contiguous(bytes, MPI_BYTE, &piece));
    require_success(MPI_Type_create_resized(piece, 0, bytes_of(from), &spaced));
    require_success(MPI_Type_commit(&spaced));
    const int status = MPI_Allgather(source, bytes, MPI_BYTE, destination, 1, spaced, communicator_);
    MPI_Type_free(&spaced);
    MPI_Type_free(&piece);
    return status;
  });
}

void World::broadcast(const Tensor& x, int source) const {
  in_pieces(x, x, [&](const void*, void* piece, int bytes) {
    return MPI_Bcast(piece, bytes, MPI_BYTE, source, communicator_);
  });
}

}  // namespace braze::distributed
