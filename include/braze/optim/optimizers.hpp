// Optimizers, with PyTorch's formulas and defaults. Each is a tree, whose state is saved like a model's, and each step
// writes in place, so that it can be part of a jitted function.
#pragma once
#include <map>
#include <utility>

#include "braze/detail/differentiation.hpp"
#include "braze/detail/named_leaves.hpp"

#pragma GCC visibility push(default)
namespace braze::optim {

struct SGDOptions {
  double lr = 1e-3;
  double momentum = 0;
  double dampening = 0;
  double weight_decay = 0;
  bool nesterov = false;
  BRAZE_FIELDS(lr, momentum, dampening, weight_decay, nesterov)
};

struct AdamOptions {
  double lr = 1e-3;
  std::pair<double, double> betas{0.9, 0.999};
  double eps = 1e-8;
  double weight_decay = 0;
  BRAZE_FIELDS(lr, betas, eps, weight_decay)
};

struct AdamWOptions {
  double lr = 1e-3;
  std::pair<double, double> betas{0.9, 0.999};
  double eps = 1e-8;
  double weight_decay = 1e-2;
};

struct RMSpropOptions {
  double lr = 1e-2;
  double alpha = 0.99;
  double eps = 1e-8;
  double weight_decay = 0;
  double momentum = 0;
  bool centered = false;
  BRAZE_FIELDS(lr, alpha, eps, weight_decay, momentum, centered)
};

/// Settings of their own for some weights. Where two groups give one, the later holds.
struct Group {
  std::vector<std::string> names;    ///< as in a checkpoint, with a shell's wildcards. Each must match a weight.
  std::optional<double> lr_scale{};  ///< what the rate is multiplied by
  std::optional<double> weight_decay{};
  std::optional<bool> frozen{};
};
using Groups = std::vector<Group>;

}  // namespace braze::optim

namespace braze::detail {

using Parameters = NamedLeaves<const Tensor>;
using Moments = std::map<std::string, Tensor>;

/// What all optimizers do: count steps, and find the weights that have a gradient.
class Optimizer {
 public:
  struct Step {
    Parameters model, gradients;
    Tensor rate;
    std::optional<Tensor> only_if;
  };

 protected:
  Optimizer(const char* name, const Parameters& model, double weight_decay, const optim::Groups& groups);

  struct Settings {
    double lr_scale = 1, weight_decay = 0;
    bool frozen = false;
    BRAZE_FIELDS(lr_scale, weight_decay, frozen)
  };

  struct Update {
    std::string name;
    int64_t position;            // in `steps_`
    Tensor parameter, gradient;  // the second in its compute type
    Tensor is_used;              // undefined if that is certain
    Settings settings;
    Tensors other_places{};  // of a tied weight

    /// The gradient, with the weight decay as a part of it.
    Tensor decayed_gradient() const;
    /// These write to a moment and to the weight, unless that was not used.
    void apply(Tensor state, const Tensor& value) const;
    void move_to(const Tensor& value) const;
  };

  /// Zeros for each weight that is updated, in its compute type.
  Moments make_moments(const Parameters& model) const;
  /// Checks everything before it counts the step.
  std::vector<Update> begin_step(const Step& step, double weight_decay, const Moments& moments);

  // NOLINTBEGIN(*-non-private-member-variables-in-classes): the subclasses list them as fields
  Tensor steps_;                             // for each weight, the steps that it has had a gradient in
  std::map<std::string, Settings> groups_;   // of the weights that are in one
  std::map<std::string, std::string> ties_;  // from a weight's other names to its first
                                             // NOLINTEND(*-non-private-member-variables-in-classes)

 private:
  const std::string& first_name(const std::string& name) const;
  void add_group(const optim::Group& group, const Parameters& model, double weight_decay);
  void count_step(const std::vector<Update>& updates);
};

template <class Rule>
class OptimizerOf : protected Optimizer {
 public:
  /// `rate` takes the place of `lr`, and is a run-time value. A weight stays as it is if its gradient is undefined, or
  /// if the loss did not use it. If `only_if` is false, nothing changes.
  template <class Model, class Gradients = Model>
  void step(const Model& model, const Gradients& gradients, const std::optional<Tensor>& rate = {},
            const std::optional<Tensor>& only_if = {}) {
    Rule& rule = static_cast<Rule&>(*this);
    rule.update({name_leaves(model), name_leaves(gradients), rate.value_or(rule.options_.lr), only_if});
  }

 private:
  friend Rule;

  OptimizerOf(const char* name, const Parameters& model, double weight_decay, const optim::Groups& groups)
      : Optimizer(name, model, weight_decay, groups) {}
};

}  // namespace braze::detail

namespace braze::optim {

class SGD : public detail::OptimizerOf<SGD> {
 public:
  template <class Model>
    requires(!std::derived_from<Model, SGD>)
  explicit SGD(const Model& model, const SGDOptions& options = {}, const Groups& groups = {})
      : SGD(options, groups, detail::name_leaves(model)) {}

  BRAZE_FIELDS(steps_, momentum_buffer_, options_, groups_, ties_)

 private:
  friend OptimizerOf;

  SGD(const SGDOptions& options, const Groups& groups, const detail::Parameters& model);
  void update(const Step& step);

  detail::Moments momentum_buffer_;
  SGDOptions options_;
};

class Adam : public detail::OptimizerOf<Adam> {
 public:
  template <class Model>
    requires(!std::derived_from<Model, Adam>)
  explicit Adam(const Model& model, const AdamOptions& options = {}, const Groups& groups = {})
      : Adam(options, false, groups, detail::name_leaves(model)) {}

  BRAZE_FIELDS(steps_, exp_avg_, exp_avg_sq_, options_, decoupled_weight_decay_, groups_, ties_)

 protected:
  Adam(const AdamOptions& options, bool is_decoupled, const Groups& groups, const detail::Parameters& model);

 private:
  friend OptimizerOf;

  void update(const Step& step);

  detail::Moments exp_avg_, exp_avg_sq_;
  AdamOptions options_;
  bool decoupled_weight_decay_;
};

/// Adam that shrinks the weights themselves, and does not add to their gradients.
class AdamW : public Adam {
 public:
  template <class Model>
  explicit AdamW(const Model& model, const AdamWOptions& options = {}, const Groups& groups = {})
      : Adam({options.lr, options.betas, options.eps, options.weight_decay}, true, groups, detail::name_leaves(model)) {
  }
};

class RMSprop : public detail::OptimizerOf<RMSprop> {
 public:
  template <class Model>
    requires(!std::derived_from<Model, RMSprop>)
  explicit RMSprop(const Model& model, const RMSpropOptions& options = {}, const Groups& groups = {})
      : RMSprop(options, groups, detail::name_leaves(model)) {}

  BRAZE_FIELDS(steps_, square_avg_, grad_avg_, momentum_buffer_, options_, groups_, ties_)

 private:
  friend OptimizerOf;

  RMSprop(const RMSpropOptions& options, const Groups& groups, const detail::Parameters& model);
  void update(const Step& step);

  detail::Moments square_avg_, grad_avg_, momentum_buffer_;
  RMSpropOptions options_;
};

}  // namespace braze::optim
#pragma GCC visibility pop
