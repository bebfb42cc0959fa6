#include "runtime/host/hot_team.hpp"

#include <utility>

namespace braze::runtime {
namespace {

// A millisecond or so, which outlasts the uneven end of all but long kernels. Waking costs those little.
constexpr int most_spins = 1 << 16;

void relax() {
#ifdef __x86_64__
  __builtin_ia32_pause();
#else
  asm volatile("isb");
#endif
}

}  // namespace

HotTeam*& HotTeam::current() {
  thread_local HotTeam* team = nullptr;  // NOLINT(*-avoid-non-const-global-variables)
  return team;
}

void HotTeam::Mailbox::post(State next) {
  state.store(next);
  state.notify_all();
}

HotTeam::State HotTeam::Mailbox::wait_while(State old) const {
  for (int spins = 0; spins < most_spins && state.load(std::memory_order_relaxed) == old; ++spins) relax();
  state.wait(old);
  return state.load();
}

void HotTeam::Mailbox::work(int thread) noexcept {
  try {
    (*body)(thread, begin, end);
  } catch (...) {
    failure = std::current_exception();
  }
}

void HotTeam::join(int thread, int size, const std::function<void()>& body) {
  if (thread > 0) {
    for (Mailbox& own = mailboxes_[thread]; own.wait_while(idle) == busy; own.post(idle)) own.work(thread);
    return;
  }
  size_ = size;
  current() = this;
  auto dismiss = [&] {
    current() = nullptr;
    for (Mailbox& each : mailboxes_) each.post(dismissed);
  };
  try {
    body();
  } catch (...) {
    dismiss();
    throw;
  }
  dismiss();
}

void HotTeam::run(int threads, int64_t count, const RangeFunction& body) {
  threads = std::min(threads, size_);
  for (int thread = threads; thread-- > 0;) {
    Mailbox& mailbox = mailboxes_[thread];
    mailbox.begin = share_start(count, threads, thread);
    mailbox.end = share_start(count, threads, thread + 1);
    mailbox.body = &body;
    if (thread > 0) mailbox.post(busy);
  }
  current() = nullptr;  // a loop within this one must not find the team
  mailboxes_.front().work(0);
  current() = this;
  std::exception_ptr failure;
  for (int thread = 0; thread < threads; ++thread) {
    mailboxes_[thread].wait_while(busy);
    if (mailboxes_[thread].failure) failure = std::exchange(mailboxes_[thread].failure, nullptr);
  }
  if (failure) std::rethrow_exception(failure);
}

}  // namespace braze::runtime
