// The seam between Function<R(Args...)>, which knows the C++ types, and the library, which knows only leaves.
#pragma once
#include <bit>
#include <filesystem>
#include <string>

#include "braze/detail/small_vector.hpp"
#include "braze/explanation.hpp"
#include "braze/tree.hpp"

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
    for (const char c : text) structure.push_back(static_cast<unsigned char>(c));
  }
  void constant(auto value) { structure.push_back(static_cast<uint64_t>(value)); }
};

/// Whether they differ at most in which tensors they hold.
bool have_the_same_form(const Flattened& a, const Flattened& b);
/// Whether they are the same handles and sizes, in the same structure.
bool have_the_same_leaves(const Flattened& a, const Flattened& b);

/// The leaves of a tree that is to be filled in.
struct Slots : IdleVisitor {
  static constexpr bool runs_in_every_call = true;

  SmallVector<Tensor*, 8> tensors;
  SmallVector<Dim*, 4> dims;
  size_t returned_tensors = 0, returned_dims = 0;  // in a trace: those after them are of reference parameters

  void leaf(Tensor& tensor) { tensors.push_back(&tensor); }
  void leaf(Dim& dim) { dims.push_back(&dim); }
};

/// Is shown a copy of the arguments, whose leaves it replaces with traced ones.
class ArgumentVisitor {
 public:
  virtual void enter(const Label& label) = 0;
  virtual void leave() = 0;
  virtual void length(size_t count) = 0;
  virtual void leaf(Tensor& tensor) = 0;
  virtual void leaf(Dim& dim) = 0;
  /// It has seen them all, and the function is about to run.
  virtual void finish() = 0;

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
  /// Runs the user's function on traced arguments. Returns the outcome, and its leaves in `slots`.
  virtual std::shared_ptr<const void> trace(ArgumentVisitor& visitor, Slots& slots) = 0;
  /// Takes a copy of what `trace` returned, and gives its leaves to be filled.
  virtual void receive(const void* outcome, Slots& slots) = 0;

  /// Where the tensors of the reference parameters are among those of the arguments. Nothing if the last trace changed
  /// more of those parameters than which tensors they hold.
  virtual std::optional<std::vector<size_t>> reference_positions() const = 0;

  Flattened arguments;

 protected:
  ~Call() = default;
};

/// The plans of one function.
class PlanCache;
std::shared_ptr<PlanCache> make_plan_cache(const JitOptions& options);
void run(PlanCache& cache, Call& call);
void compile(PlanCache& cache, Call& call);
void freeze(PlanCache& cache);
Explanation explain(PlanCache& cache, Call& call);
void save_trace(PlanCache& cache, Call& call, const std::filesystem::path& path);
Stats stats(const PlanCache& cache);

}  // namespace detail
}  // namespace braze
#pragma GCC visibility pop
