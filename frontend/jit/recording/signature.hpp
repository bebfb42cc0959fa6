// The calls that one plan is right for.
#pragma once
#include "braze/detail/call.hpp"
#include "frontend/tracing/overlap.hpp"

namespace braze::frontend {

/// One call's part in a plan. The inputs are the tensor arguments, then the captures.
struct Binding {
  detail::SmallVector<const TensorImpl*, 32> inputs;
  detail::SmallVector<int64_t, 16> symbols;
  detail::SmallVector<std::shared_ptr<TensorImpl>, 8> captures;  // kept alive for the call
};

enum class Mismatch : uint8_t { none, arguments, guard, capture, overlap };

struct Signature {
  struct Pattern {
    bool is_defined = false;
    DType dtype = f32;
    bool is_weak = false;
    ir::Shape sizes{}, strides{};
    DimSet dynamic_dims = 0;  // those that were to be symbolic
    Device device{};
    GradientMark gradient{};
    std::optional<bool> is_constant{};

    bool has_type_of(const TensorImpl* impl) const;
    bool has_layout_of(const Memory& memory, std::span<const int64_t> symbols) const;
  };

  /// Where a symbol gets its value.
  struct Source {
    enum class Kind : uint8_t { size, stride, dim_argument, guess };

    Kind kind = Kind::size;
    int argument = 0;
    int dim = 0;
    int64_t guess = 0;  // stands for a size until the plan has read it
  };

  struct Capture {
    std::weak_ptr<TensorImpl> impl{};
    std::shared_ptr<TensorImpl> owner{};  // only if the function made it, and so nothing else holds it
    uint64_t reassignments = 0;
    bool is_passed = false;  // by each checked call, so the plan holds none

    /// Null if it is gone, or if a variable that held it has been given another.
    std::shared_ptr<TensorImpl> lock() const;
  };

  bool is_interpreted = false, is_deterministic = false, detects_nan = false;
  std::optional<DType> autocast{};  // around a pure function. A log shows the casts themselves.
  decltype(detail::Flattened::structure) structure;
  std::vector<Pattern> tensors;
  std::vector<Source> symbols;
  std::vector<ir::Guard> guards;
  std::vector<Capture> captures;
  std::vector<bool> written;  // for each input; empty if none is
  std::vector<Overlap> overlaps;

  /// Fills `binding`, at least as far as the symbols if the answer is `guard`.
  Mismatch match(const detail::Flattened& arguments, Binding& binding) const;
  /// Its two halves. Between them, a checked call adds its own symbols, and the captures that it passes.
  Mismatch match_arguments(const detail::Flattened& arguments, Binding& binding) const;
  Mismatch match_captures(Binding& binding) const;
  bool is_stale() const;
};

Signature::Pattern pattern_of(const Input& input, DimSet symbolic);
/// Of the symbols after the `known` ones that the plan reads.
void add_guesses(Trace& trace, size_t known, std::vector<Signature::Source>& sources);
/// Of the symbols that came with the input, after the `known` ones.
std::vector<Signature::Source> sources_in(const Input& input, int position, int64_t known);

}  // namespace braze::frontend
