// The two ways to call a user's function, which are all that knows its C++ types.
#pragma once
#include <functional>

#include "braze/detail/references.hpp"

namespace braze::detail {

template <class T>
using Parameter = std::conditional_t<MutableReference<T>, T, const std::remove_reference_t<T>&>;

using Nothing = std::array<Tensor, 0>;

template <class R, class... Args>
class TypedCall : public Call {
 protected:
  using Result = std::conditional_t<std::is_void_v<R>, Nothing, R>;
  /// Copies of the mutable reference parameters.
  template <class T>
  using Kept = std::conditional_t<MutableReference<T>, std::decay_t<T>, Nothing>;
  using References = std::tuple<Kept<Args>...>;

  static constexpr bool has_references = (MutableReference<Args> || ...);
  static constexpr std::index_sequence_for<Args...> positions{};

  explicit TypedCall(const std::function<R(Args...)>& body, Parameter<Args>... args) : args_(args...), body_(body) {}
  ~TypedCall() = default;

  Result call(Args&&... args) const {
    if constexpr (std::is_void_v<R>) {
      body_(std::forward<Args>(args)...);
      return {};
    } else {
      return body_(std::forward<Args>(args)...);
    }
  }

  template <class T>
  static Kept<T> keep([[maybe_unused]] const std::decay_t<T>& argument) {
    if constexpr (MutableReference<T>) {
      return argument;
    } else {
      return {};
    }
  }

  /// Where the tensors of the reference parameters are among those of `given`.
  static std::vector<size_t> find_references(const auto& given) {
    std::vector<size_t> found;
    Flattened seen;
    [[maybe_unused]] auto add = [&](const auto& argument, bool is_reference) {
      const size_t first = seen.tensors.size();
      walk<true>(argument, seen);
      for (size_t i = first; is_reference && i < seen.tensors.size(); ++i) found.push_back(i);
    };
    std::apply([&](const auto&... each) { (add(each, MutableReference<Args>), ...); }, given);
    return found;
  }

  Variables find_variables() const {
    Variables found;
    std::apply([&](const auto&... each) { (found.add<Args>(each), ...); }, args_);
    return found;
  }

  template <size_t... i>
  void assign_references([[maybe_unused]] References& values, std::index_sequence<i...> /*positions*/) {
    (assign<Args>(std::get<i>(args_), std::get<i>(values)), ...);
  }

  std::tuple<Parameter<Args>...> args_;  // NOLINT(*-non-private-member-variables-in-classes)

 private:
  template <class T>
  static void assign([[maybe_unused]] Parameter<T> variable, [[maybe_unused]] Kept<T>& value) {
    if constexpr (MutableReference<T>) assign_tree(variable, value);
  }

  const std::function<R(Args...)>& body_;
};

/// A pure function is traced on copies of its arguments. Later calls get copies of that outcome.
template <class R, class... Args>
class PureCall final : public TypedCall<R, Args...> {
  using Base = TypedCall<R, Args...>;
  using Base::args_;
  using References = Base::References;

 public:
  explicit PureCall(const std::function<R(Args...)>& body, Parameter<Args>... args) : Base(body, args...) {
    (reject_slicing(args), ...);
    walk_tuple<false>(args_, this->arguments);
  }

  void describe(ArgumentVisitor& visitor) const override { walk_tuple<true>(args_, visitor); }

  void invoke(const Call::Binder& bind, Slots& slots) override {
    std::tuple<std::decay_t<Args>...> copies = args_;
    Slots leaves;
    walk_tuple<true>(copies, leaves);
    bind(leaves);
    auto run = [&](auto&... each) -> Outcome& {
      const References before{Base::template keep<Args>(each)...};
      Outcome& own = outcome_.emplace(
          Outcome{this->call(static_cast<Args&&>(each)...), References{Base::template keep<Args>(each)...}, false});
      own.reassigns = !holds_the_same(before, own.references);
      keeps_form_ = holds_the_same(before, own.references, have_the_same_form);
      return own;
    };
    Outcome& outcome = std::apply(run, copies);
    walk<true>(outcome.result, slots);
    slots.end_result();
    walk<true>(outcome.references, slots);
  }

  std::shared_ptr<const void> share_outcome() const override { return std::make_shared<Outcome>(outcome_.value()); }

  void receive(const void* shared, Slots& slots) override {
    Outcome& own = outcome_.emplace(*static_cast<const Outcome*>(shared));
    if (own.reassigns) this->find_variables().reject_aliases();
    walk<true>(own, slots);
  }

  std::optional<std::vector<size_t>> reference_positions() const override {
    return keeps_form_ ? std::optional(Base::find_references(args_)) : std::nullopt;
  }

  R finish() {
    Outcome& outcome = outcome_.value();
    if (outcome.reassigns) this->assign_references(outcome.references, Base::positions);
    if constexpr (!std::is_void_v<R>) return std::move(outcome.result);
  }

 private:
  struct Outcome {
    Base::Result result;
    References references;
    bool reassigns;  // whether the function assigned to anything in them
    BRAZE_FIELDS(result, references)
  };

  std::optional<Outcome> outcome_;
  bool keeps_form_ = true;
};

/// Any other function runs in each call, and its references are to the caller's own objects, as in plain C++. The
/// library knows their tensors by their addresses. Unless the call is finished, what it has assigned to them is undone.
template <class R, class... Args>
class LiveCall final : public TypedCall<R, Args...> {
  using Base = TypedCall<R, Args...>;
  using Base::args_;
  using Base::has_references;
  using Base::positions;

 public:
  explicit LiveCall(const std::function<R(Args...)>& body, Parameter<Args>... args)
      : Base(body, args...), before_(Base::template keep<Args>(args)...) {
    walk_tuple<false>(as_given(positions), this->arguments);
    if constexpr (has_references) {
      walk<true>(args_, this->variables);
      aliases_.emplace(this->find_variables());
    }
  }
  LiveCall(const LiveCall&) = delete;
  LiveCall& operator=(const LiveCall&) = delete;
  ~LiveCall() {  // NOLINT(bugprone-exception-escape): only if there is no memory to put an item back
    if constexpr (has_references) {
      if (!is_finished_ && !holds(have_the_same_handles)) this->assign_references(before_, positions);
    }
  }

  void describe(ArgumentVisitor& visitor) const override { walk_tuple<true>(as_given(positions), visitor); }

  void invoke(const Call::Binder& bind, Slots& slots) override {
    run(bind, positions);
    if constexpr (has_references) {
      reassigns_ = !holds(have_the_same_handles);
      keeps_form_ = holds(have_the_same_form);
      if (reassigns_) aliases_->reject_aliases();
    }
    receive(nullptr, slots);
  }

  std::shared_ptr<const void> share_outcome() const override { return nullptr; }

  void receive(const void* /*shared*/, Slots& slots) override {
    walk<true>(outcome_.value().result, slots);
    slots.end_result();
    if (reassigns_) walk_tuple<true>(references(positions), slots);
  }

  std::optional<std::vector<size_t>> reference_positions() const override {
    return keeps_form_ ? std::optional(Base::find_references(as_given(positions))) : std::nullopt;
  }

  R finish() {
    is_finished_ = true;
    if constexpr (!std::is_void_v<R>) return std::move(outcome_.value().result);
  }

 private:
  struct Outcome {
    explicit Outcome(const LiveCall& owner, Args&&... args) : result(owner.call(std::forward<Args>(args)...)) {}

    Base::Result result;
  };

  template <class T>
  static constexpr bool may_be_copied = !MutableReference<T> && std::is_copy_constructible_v<std::decay_t<T>>;
  template <class T>
  using Copy = std::optional<std::conditional_t<may_be_copied<T>, std::decay_t<T>, Nothing>>;

  template <bool takes_first>
  static auto& pick([[maybe_unused]] auto& first, [[maybe_unused]] auto& second) {
    if constexpr (takes_first) {
      return first;
    } else {
      return second;
    }
  }
  /// The arguments as they were when the call began.
  template <size_t... i>
  auto as_given(std::index_sequence<i...> /*positions*/) const {
    return std::tie(pick<MutableReference<Args>>(std::get<i>(before_), std::get<i>(args_))...);
  }
  /// What `before_` is a copy of.
  template <size_t... i>
  auto references(std::index_sequence<i...> /*positions*/) {
    return std::tie(pick<MutableReference<Args>>(std::get<i>(args_), std::get<i>(before_))...);
  }
  bool holds(bool (*are_the_same)(const Flattened&, const Flattened&)) {
    return holds_the_same(before_, references(positions), are_the_same);
  }

  template <size_t... i>
  void run([[maybe_unused]] const Call::Binder& bind, std::index_sequence<i...> /*positions*/) {
    [[maybe_unused]] std::tuple<Copy<Args>...> copies;
    (copy_if_needed<Args>(std::get<i>(args_), std::get<i>(copies)), ...);
    if (this->repeats_a_variable || !this->arguments.dims.empty()) {
      Slots leaves;
      (add_leaves(std::get<i>(args_), std::get<i>(copies), leaves), ...);
      bind(leaves);
      if constexpr (has_references) copy_dims(references(positions), before_);
    }
    outcome_.emplace(*this, pass<Args>(std::addressof(std::get<i>(args_)), std::get<i>(copies))...);
  }

  /// An address tells nothing of a variable that is given twice, or of a Dim, which is copied with no call.
  template <class T>
  void copy_if_needed([[maybe_unused]] Parameter<T> argument, [[maybe_unused]] Copy<T>& copy) const {
    if constexpr (may_be_copied<T>) {
      if (std::is_reference_v<T> && !this->repeats_a_variable &&
          (this->arguments.dims.empty() || flattened(argument).dims.empty()))
        return;
      if (std::is_reference_v<T>) reject_slicing(argument);
      copy.emplace(argument);
    }
  }

  /// Those that cannot be changed are null.
  template <class T>
  static void add_leaves(T& argument, auto& copy, Slots& leaves) {
    if constexpr (!std::is_const_v<T>) {
      walk<true>(argument, leaves);
    } else if (copy) {
      walk<true>(*copy, leaves);
    } else {
      const Flattened fixed = flattened(argument);
      for (size_t i = 0; i < fixed.tensors.size(); ++i) leaves.tensors.push_back(nullptr);
      for (size_t i = 0; i < fixed.dims.size(); ++i) leaves.dims.push_back(nullptr);
    }
  }

  template <class T>
  static T&& pass([[maybe_unused]] std::remove_reference_t<Parameter<T>>* argument, [[maybe_unused]] Copy<T>& copy) {
    if constexpr (!std::is_reference_v<T>) {
      return std::move(copy).value();
    } else if constexpr (may_be_copied<T>) {
      return copy ? *copy : *argument;
    } else {
      return *argument;
    }
  }

  Base::References before_;
  std::optional<Variables> aliases_;
  std::optional<Outcome> outcome_;
  bool reassigns_ = false, keeps_form_ = true, is_finished_ = false;
};

}  // namespace braze::detail
