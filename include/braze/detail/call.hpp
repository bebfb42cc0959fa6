// The seam between Function<R(Args...)>, which knows the C++ types, and the library, which knows only leaves.
#pragma once
#include <bit>
#include <cstring>
#include <filesystem>
#include <functional>
#include <string>

#include "braze/detail/small_vector.hpp"
#include "braze/explanation.hpp"
#include "braze/tree.hpp"

namespace braze::detail {
/// The plans of one function.
class Dispatcher;
}  // namespace braze::detail

#pragma GCC visibility push(default)
namespace braze {

struct JitOptions;

namespace detail {

bool is_tracing();

/// A tree taken apart.
struct Flattened : IdleVisitor {
  static constexpr bool runs_in_every_call = true;

  SmallVector<const Tensor*, 16> tensors;
  SmallVector<const Dim*, 4> dims;
  SmallVector<uint64_t, 16> structure;  // everything else

  void leaf(const Tensor& tensor) { tensors.push_back(&tensor); }
  void leaf(const Dim& dim) { dims.push_back(&dim); }
  void length(size_t count) { structure.push_back(count); }
  void constant(double value) { structure.push_back(std::bit_cast<uint64_t>(value)); }
  void constant(std::string_view text) {
    length(text.size());
    for (uint64_t word = 0; !text.empty(); word = 0) {
      const size_t count = std::min(text.size(), sizeof(word));
      std::memcpy(&word, text.data(), count);
      structure.push_back(word);
      text.remove_prefix(count);
    }
  }
  void constant(auto value) { structure.push_back(static_cast<uint64_t>(value)); }
};

/// Whether they differ at most in which tensors they hold.
bool have_the_same_form(const Flattened& a, const Flattened& b);
/// Whether they are the same handles and sizes, in the same structure.
bool have_the_same_leaves(const Flattened& a, const Flattened& b);

/// The same, where a copy that a checked call has made does not count as its original.
bool have_the_same_handles(const Flattened& a, const Flattened& b);

/// The leaves of a tree that is to be filled in.
struct Slots : IdleVisitor {
  static constexpr bool runs_in_every_call = true;

  SmallVector<Tensor*, 8> tensors;
  SmallVector<Dim*, 4> dims;
  size_t returned_tensors = 0, returned_dims = 0;  // in a trace: those after them are of reference parameters

  void leaf(Tensor& tensor) { tensors.push_back(&tensor); }
  void leaf(Dim& dim) { dims.push_back(&dim); }
  void end_result() {
    returned_tensors = tensors.size();
    returned_dims = dims.size();
  }
};

/// Is shown the arguments with their names, when a trace starts.
class ArgumentVisitor {
 public:
  virtual void enter(const Label& label) = 0;
  virtual void leave() = 0;
  virtual void length(size_t count) = 0;
  virtual void leaf(const Tensor& tensor) = 0;
  virtual void leaf(const Dim& dim) = 0;

  template <class T>
  void constant(T value) {
    if constexpr (std::same_as<T, DType>) {
      show(to_string(value));
    } else if constexpr (std::same_as<T, std::string_view> || std::same_as<T, double>) {
      show(value);
    } else {
      show(static_cast<int64_t>(value));
    }
  }

 protected:
  ~ArgumentVisitor() = default;

 private:
  virtual void show(std::string_view text) = 0;
  virtual void show(double number) = 0;
  virtual void show(int64_t number) = 0;
};

/// One call, as the library sees it. Its outcome is the result and the new values of reference parameters.
class Call {
 public:
  using Binder = std::function<void(const Slots& arguments)>;

  virtual void describe(ArgumentVisitor& visitor) const = 0;
  /// Runs the user's function, once `bind` has seen the leaves that it gets. Keeps the outcome, and gives its leaves.
  virtual void invoke(const Binder& bind, Slots& slots) = 0;
  /// A copy of that outcome, for calls that do not run the function.
  virtual std::shared_ptr<const void> share_outcome() const = 0;
  /// Gives the leaves to be filled: of a copy of `shared`, or if that is null of its own outcome.
  virtual void receive(const void* shared, Slots& slots) = 0;

  /// Where the tensors of the reference parameters are among those of the arguments. Nothing if the last trace changed
  /// more of those parameters than which tensors they hold.
  virtual std::optional<std::vector<size_t>> reference_positions() const = 0;

  Flattened arguments;
  /// If it is not empty, the function may assign to the caller's own leaves, and those of `arguments` are copies.
  Flattened variables;
  bool repeats_a_variable = false;
  /// Once it has run, if the function has called `save_pullback`.
  std::function<std::vector<Tensor>(const std::vector<Tensor>&)> pullback;

 protected:
  ~Call() = default;
};

std::shared_ptr<Dispatcher> make_dispatcher(const JitOptions& options);
void run(Dispatcher& dispatcher, Call& call);
void compile(Dispatcher& dispatcher, Call& call);
void freeze(Dispatcher& dispatcher);
Explanation explain(Dispatcher& dispatcher, Call& call);
void save_trace(Dispatcher& dispatcher, Call& call, const std::filesystem::path& path);
Stats stats(const Dispatcher& dispatcher);

}  // namespace detail
}  // namespace braze
#pragma GCC visibility pop
