// Writes a region out for one problem: a statement for each of its elements of each node. Those that repeat or that
// nothing needs fall away when the kernel is made canonical.
#include <algorithm>
#include <deque>

#include <utility>
#include "fusion/problems/fit.hpp"
#include "fusion/problems/problems.hpp"

namespace braze::fusion {
namespace {

using ir::Expr;
using ir::Value;
using Kind = ir::Statement::Kind;
using Elements = std::vector<Value>;

constexpr int64_t typical_trips = 16;  // of a `while`, for sharing out its work

/// Gives an element of a value that is outside the region, unless the predicate fails.
using Reader = std::function<Value(const ir::Index&, Value predicate)>;

/// One run of a graph.
struct Scope {
  explicit Scope(const ir::Graph& region)
      : graph(region), held(region.nodes.size()), readers(region.parameters.size()) {}

  const ir::Graph& graph;
  std::vector<Elements> held;
  std::vector<Reader> readers;                       // for each parameter but the carries
  std::map<Value, std::vector<Elements>> results{};  // of control nodes
};

void for_each_index(const ir::Shape& shape, const std::function<void(const ir::Index&)>& visit) {
  const Batch none({});
  for (int64_t i = 0; i < ir::product(shape).constant(); ++i) visit(none.index_of({f32, shape}, i));
}

class ProblemWriter {
 public:
  ProblemWriter(const ir::Graph& region, const ir::Shape& batch, const Target& target)
      : region_(region), batch_(batch) {
    kernel_.target = target;
    for (const Expr& size : batch) kernel_.grid.push_back({kernel_.axis_count++, size});
    is_sound_ = constant(ir::Scalar::from_integer(1, boolean));
  }

  ir::Function run(std::vector<LoopNests>& nests) {
    Scope scope(region_);
    for (int i = 0; i < std::ssize(region_.parameters); ++i) {
      const ir::Type& type = region_.type(region_.parameters[i].value);
      const int buffer = add_array(ir::Array::Role::parameter, i, type);
      scope.readers[i] = [this, buffer, &type](const ir::Index& index, Value predicate) {
        return append({.kind = Kind::load,
                       .dtype = type.dtype,
                       .buffer = buffer,
                       .offset = ir::flatten(index, type.shape),
                       .predicate = predicate});
      };
    }
    for (int i = 0; i < std::ssize(region_.results); ++i)
      outputs_[region_.results[i]] = add_array(ir::Array::Role::result, i, region_.type(region_.results[i]));
    write_nodes(scope);
    for (const auto& [value, buffer] : outputs_) {
      if (!scope.held[value].empty()) store(buffer, region_.type(value), scope.held[value], 0);
    }

    kernel_.nests = {{{}, std::move(blocks_.back())}};
    arrange_loops(kernel_);
    if (!kernel_.grid.empty()) kernel_.grid.back().across_lanes = true;
    kernel_.body = std::move(std::exchange(kernel_.nests, {}).front().body);
    work_.flops = flops_of(kernel_.body) * ir::product(batch_.sizes);
    function_.steps.push_back({ir::Launch{static_cast<int>(nests.size())}, std::move(work_)});
    if (!function_.checks.empty())
      function_.steps.push_back({ir::TestChecks{static_cast<int>(function_.checks.size())}});
    nests.push_back(std::move(kernel_));
    return std::move(function_);
  }

 private:
  int add_array(ir::Array::Role role, int position, const ir::Type& type) {
    function_.arrays.push_back({role, position, type, ir::contiguous_strides(type.shape)});
    work_.bytes += function_.arrays.back().bytes();
    return kernel_.add_buffer(
        {role == ir::Array::Role::result ? ir::Buffer::Role::output : ir::Buffer::Role::input, type.dtype},
        static_cast<int>(function_.arrays.size()) - 1);
  }

  static Expr flops_of(const ir::Block& block) {
    Expr flops = 0;
    for (const ir::Statement& each : block) {
      if (each.kind == Kind::loop) flops += each.axis.extent * flops_of(each.body);
      if (each.kind == Kind::apply && category(each.op) == ir::Category::arithmetic && is_floating_point(each.dtype))
        flops += each.op == ir::Op::fma ? 2 : 1;
    }
    return flops;
  }

  Value append(ir::Statement statement) {
    statement.result = kernel_.value_count++;
    return blocks_.back().emplace_back(std::move(statement)).result;
  }
  Value constant(ir::Scalar value) { return append({.kind = Kind::constant, .dtype = value.dtype(), .value = value}); }
  Value apply(ir::Op op, DType dtype, std::vector<Value> operands) {
    return append({.kind = Kind::apply, .dtype = dtype, .op = op, .operands = std::move(operands)});
  }
  Value both(Value a, Value b) { return apply(ir::Op::bit_and, boolean, {a, b}); }
  Value inside(const Expr& offset, const Expr& extent) {
    return append({.kind = Kind::inside, .dtype = boolean, .offset = offset, .extent = extent});
  }

  /// At `first` in the buffer. What is uniform, the first problem stores.
  void store(int buffer, const ir::Type& type, const Elements& elements, const Expr& first) {
    const bool is_uniform = batch_of(type) != batch_.sizes;
    const Value predicate = is_uniform ? inside(ir::flatten(batch_.problem, batch_.sizes), 1) : ir::no_value;
    for (int64_t i = 0; i < std::ssize(elements); ++i) {
      blocks_.back().push_back({.kind = Kind::store,
                                .dtype = type.dtype,
                                .operands = {elements[i]},
                                .buffer = buffer,
                                .offset = first + ir::flatten(batch_.index_of(type, i), type.shape),
                                .predicate = predicate});
    }
  }

  Value read(const Scope& scope, Value value, const ir::Index& wanted, Value predicate = ir::no_value) {
    const auto [base, index] = behind_views(scope.graph, value, wanted);
    const ir::Node& node = scope.graph[base];
    const DType dtype = node.type.dtype;
    if (node.op == ir::Op::full) return constant(node.attributes.value);
    if (node.op == ir::Op::iota || node.op == ir::Op::size)
      return append(
          {.kind = Kind::index, .dtype = dtype, .offset = node.op == ir::Op::iota ? index[0] : node.attributes.size});
    const Elements& held = scope.held[base];
    const std::optional<Expr> element = batch_.element_at(node.type, index);
    if (!held.empty() && element && element->is_constant()) return held.at(element->constant());
    if (node.op == ir::Op::parameter && scope.readers[node.attributes.position])
      return scope.readers[node.attributes.position](index, predicate);
    Value picked = held.at(0);
    for (int64_t i = 1; i < std::ssize(held); ++i)
      picked = apply(ir::Op::select, dtype, {inside(element.value() - i, 1), held[i], picked});
    return picked;
  }

  Elements tabulate(const ir::Type& type, const std::function<Value(const ir::Index&)>& element) const {
    Elements elements;
    for (int64_t i = 0; i < elements_each(type); ++i) elements.push_back(element(batch_.index_of(type, i)));
    return elements;
  }

  Elements read_all(const Scope& scope, Value value) {
    return tabulate(scope.graph.type(value), [&](const ir::Index& index) { return read(scope, value, index); });
  }

  Value compute(const Scope& scope, const ir::Node& node, const ir::Index& index) {
    const ir::Attributes& at = node.attributes;
    const DType dtype = node.type.dtype;
    const ir::Shape sizes = inner_shape(scope.graph, node);
    auto operand = [&](size_t position, const ir::Index& inner = {}, Value predicate = ir::no_value) {
      return read(scope, node.operands[position], index_in_operand(scope.graph, node, position, index, inner),
                  predicate);
    };
    if (ir::is_elementwise(node.op)) {
      Elements operands;
      for (size_t i = 0; i < node.operands.size(); ++i) operands.push_back(operand(i));
      return apply(node.op, dtype, operands);
    }
    if (node.op == ir::Op::update) {
      const int64_t distance = (index[at.dim] - at.start).constant();
      const bool is_new = distance >= 0 && distance % at.step == 0 && distance / at.step < sizes[0].constant();
      return is_new ? operand(1, {distance / at.step}) : operand(0);
    }
    if (node.op == ir::Op::gather) {
      const Expr position = Expr::loaded(operand(1));
      const Value is_there = inside(position, sizes[0]);
      return apply(ir::Op::select, dtype,
                   {is_there, operand(0, {position}, is_there), constant(ir::Scalar().to(dtype))});
    }

    const ir::Combine how = node.op == ir::Op::contract ? ir::Combine::add : at.combine;
    Value total = node.op == ir::Op::scatter ? operand(0) : constant(ir::identity(how, dtype));
    auto with = [&](Value term) { return how == ir::Combine::set ? term : apply(to_op(how), dtype, {total, term}); };
    for_each_index(node.op == ir::Op::scan ? ir::Shape{index[at.dim] + 1} : sizes, [&](const ir::Index& inner) {
      if (node.op == ir::Op::scatter) {
        const Value is_hit = inside(Expr::loaded(operand(1, inner)) - index[at.dim], 1);
        total = apply(ir::Op::select, dtype, {is_hit, with(operand(2, inner)), total});
      } else if (node.op != ir::Op::contract) {
        total = with(operand(0, inner));
      } else if (is_floating_point(dtype)) {
        total = apply(ir::Op::fma, dtype, {operand(0, inner), operand(1, inner), total});
      } else {
        total = with(apply(ir::Op::mul, dtype, {operand(0, inner), operand(1, inner)}));
      }
    });
    return total;
  }

  /// A problem that has failed a check fails no other, and leaves its loops.
  void write_check(const Scope& scope, const ir::Node& node) {
    const auto [report, is_new] = reports_.emplace(&node, 0);
    if (is_new) {
      report->second =
          kernel_.add_buffer({.role = ir::Buffer::Role::report}, static_cast<int>(function_.checks.size()));
      function_.checks.push_back(check_of(node));
    }
    const ir::Attributes& at = node.attributes;
    const Value was_sound = is_sound_;
    for (const Value value : read_all(scope, node.operands[0])) {
      const Value passes =
          node.op == ir::Op::check_index
              ? inside(Expr::loaded(value) - at.start, at.size - at.start)
              : apply(ir::Op::ne, boolean, {value, constant(ir::Scalar().to(domain_of(scope.graph, node).dtype))});
      blocks_.back().push_back({.kind = Kind::check,
                                .operands = {apply(ir::Op::le, boolean, {was_sound, passes}), value},
                                .buffer = report->second});
      is_sound_ = both(is_sound_, passes);
    }
  }

  void write_nodes(Scope& scope) {
    for (Value value = 0; value < scope.graph.size(); ++value) {
      const ir::Node& node = scope.graph[value];
      const ir::Category kind = category(node.op);
      if (kind == ir::Category::source || kind == ir::Category::view || node.op == ir::Op::write ||
          node.op == ir::Op::fence)
        continue;
      if (std::ranges::count(work_.operators, node.origin) == 0 && !node.origin.empty())
        work_.operators.push_back(node.origin);
      if (ir::is_check(node.op)) {
        write_check(scope, node);
      } else if (kind == ir::Category::control) {
        scope.results[value] = ir::is_loop(node.op) ? write_loop(scope, value) : write_branches(scope, node);
      } else if (node.op == ir::Op::result) {
        const std::vector<Elements>& results = scope.results.at(node.operands[0]);
        if (node.attributes.position < std::ssize(results)) scope.held[value] = results[node.attributes.position];
      } else if (is_computable(scope, node)) {
        scope.held[value] = tabulate(node.type, [&](const ir::Index& index) { return compute(scope, node, index); });
      }
    }
  }

  /// Any other serves only the conditions that the problems' own replace.
  bool is_computable(const Scope& scope, const ir::Node& node) const {
    const std::optional<Fit> fit = find_fit(scope.graph, node, batch_);
    return fit && std::ranges::equal(node.operands, fit->operands, [&](Value operand, Fit::Need need) {
             const Value base = ir::view_chain(scope.graph, operand).back();
             return category(scope.graph[base].op) == ir::Category::source ||
                    (need == Fit::Need::registers && !scope.held[base].empty());
           });
  }

  /// The scope of one of the node's regions, with what it captures read ahead of it.
  Scope enter(const Scope& outer, const ir::Node& node, const ir::Graph& region) {
    Scope inner(region);
    const std::span<const Value> passed = passed_operands(node);
    for (size_t i = node.attributes.carried + node.attributes.sliced; i < passed.size(); ++i) {
      inner.readers[i] = [this, &outer, operand = passed[i]](const ir::Index& index, Value predicate) {
        return read(outer, operand, index, predicate);
      };
      if (batch_.fits(outer.graph.type(passed[i]))) inner.held[region.parameters[i].value] = read_all(outer, passed[i]);
    }
    return inner;
  }

  /// Appends a loop, and returns the last state. `step` takes a state to the next, and so does `is_sound_` pass on. If
  /// there is a condition, it is the state's first element.
  std::vector<Elements> carry(ir::Statement loop, std::vector<Elements> state, std::vector<DType> dtypes,
                              const std::function<std::vector<Elements>(const std::vector<Elements>&)>& step) {
    const bool is_conditional = loop.form == ir::Statement::Form::conditional;
    if (is_conditional) state[0] = {both(state[0][0], is_sound_)};
    state.push_back({is_sound_});
    dtypes.push_back(boolean);
    for (size_t i = 0; i < state.size(); ++i) {
      for (Value& element : state[i])
        element = loop.carries.emplace_back(ir::Carry{kernel_.value_count++, dtypes[i], element}).value;
    }
    const Value last_sound = is_sound_ = state.back()[0];
    state.pop_back();
    blocks_.emplace_back();
    std::vector<Elements> next = step(state);
    if (is_conditional) next[0] = {both(next[0][0], is_sound_)};
    next.push_back({std::exchange(is_sound_, last_sound)});
    auto carried = loop.carries.begin();
    for (const Elements& elements : next) {
      for (const Value element : elements) carried++->next = element;
    }
    loop.body = std::move(blocks_.back());
    blocks_.pop_back();
    blocks_.back().push_back(std::move(loop));
    return state;
  }

  ir::Statement conditional_loop(int64_t trips) {
    return {.kind = Kind::loop, .axis = {kernel_.axis_count++, trips}, .form = ir::Statement::Form::conditional};
  }

  /// Each branch is a loop of one step or none.
  std::vector<Elements> write_branches(const Scope& outer, const ir::Node& node) {
    std::vector<Elements> state(1);
    std::vector dtypes{boolean};
    for (const ir::Type& type : ir::result_types(node)) {
      state.emplace_back(elements_each(type), constant(ir::Scalar().to(type.dtype)));
      dtypes.push_back(type.dtype);
    }
    for (int64_t number = 0; const ir::Region& region : node.regions) {
      Scope inner = enter(outer, node, *region);
      auto run = [&](const std::vector<Elements>&) {
        write_nodes(inner);
        std::vector<Elements> made{{constant(ir::Scalar().to(boolean))}};
        for (const Value result : region->results) made.push_back(read_all(inner, result));
        return made;
      };
      if (node.op == ir::Op::cond) state[0] = {is_chosen(outer, node, number++)};
      state = node.op == ir::Op::cond ? carry(conditional_loop(1), state, dtypes, run) : run(state);
    }
    return {state.begin() + 1, state.end()};
  }

  Value is_chosen(const Scope& scope, const ir::Node& cond, int64_t number) {
    const Value selector = read(scope, cond.operands[0], {});
    if (scope.graph.type(cond.operands[0]).dtype == boolean)
      return apply(ir::Op::eq, boolean, {selector, constant(ir::Scalar::from_integer(1 - number, boolean))});
    return inside(ir::min(ir::max(Expr::loaded(selector), 0), std::ssize(cond.regions) - 1) - number, 1);
  }

  std::vector<Elements> write_loop(const Scope& outer, Value value) {
    const ir::Node& node = outer.graph[value];
    const ir::Attributes& at = node.attributes;
    const ir::Graph& body = *node.regions[0];
    const std::optional<OwnCondition> own = find_own_condition(outer.graph, node, batch_);
    Scope inner = enter(outer, node, body);
    auto goes_on = [&](const std::vector<Elements>& state) {
      return Elements{own->mask < 0 ? state[own->flags][0]
                                    : both(state[own->flags][0], inner.held[body.parameters[own->mask].value][0])};
    };
    std::vector<Elements> first(at.carried);
    std::vector<DType> dtypes;
    for (int i = 0; i < at.carried; ++i) {
      if (i > 0 || !own) first[i] = read_all(outer, node.operands[i]);
      dtypes.push_back(outer.graph.type(node.operands[i]).dtype);
    }
    if (own) first[0] = goes_on(first);

    const ir::Statement loop =
        node.op == ir::Op::loop ? fusion::loop({kernel_.axis_count++, at.size}, {}) : conditional_loop(typical_trips);
    const Expr row = at.descending ? at.size - 1 - loop.axis.variable() : loop.axis.variable();
    for (int i = at.carried; i < at.carried + at.sliced; ++i) {
      inner.readers[i] = [&, rows = node.operands[i]](ir::Index index, Value predicate) {
        index.insert(index.begin(), row);
        return read(outer, rows, index, predicate);
      };
    }
    std::vector<Elements> last = carry(loop, first, dtypes, [&](const std::vector<Elements>& state) {
      for (int i = 0; i < at.carried; ++i) inner.held[body.parameters[i].value] = state[i];
      write_nodes(inner);
      std::vector<Elements> next(at.carried);
      for (int i = own ? 1 : 0; i < at.carried; ++i) next[i] = read_all(inner, body.results[i]);
      apply_writes(inner, next);
      if (own) next[0] = goes_on(next);
      if (&outer.graph == &region_) store_rows(inner, value, row);
      return next;
    });
    if (own) last[0] = {constant(ir::Scalar().to(boolean))};
    return last;
  }

  void apply_writes(const Scope& body, std::vector<Elements>& carries) {
    for (const ir::Node& write : body.graph.nodes) {
      if (write.op != ir::Op::write) continue;
      const ir::Type& type = domain_of(body.graph, write);
      for (int64_t i = 0; const Value element : read_all(body, write.operands[1])) {
        const auto [base, index] = behind_views(body.graph, write.operands[0], batch_.index_of(type, i++));
        carries[body.graph.parameter_position(base)].at(
            batch_.element_at(body.graph.type(base), index).value().constant()) = element;
      }
    }
  }

  void store_rows(const Scope& body, Value loop, const Expr& row) {
    for (const auto& [value, buffer] : outputs_) {
      const ir::Node& node = region_[value];
      if (node.op != ir::Op::result || node.operands[0] != loop ||
          node.attributes.position < region_[loop].attributes.carried)
        continue;
      const Value made = body.graph.results[node.attributes.position];
      store(buffer, body.graph.type(made), read_all(body, made), row * body.graph.type(made).elements());
    }
  }

  const ir::Graph& region_;
  Batch batch_;
  LoopNests kernel_;
  std::deque<ir::Block> blocks_{1};  // the open ones, of which the innermost is last
  ir::Function function_;
  ir::Work work_;
  std::map<Value, int> outputs_;            // the buffer of each result
  std::map<const ir::Node*, int> reports_;  // and of each check
  Value is_sound_;
};

}  // namespace

ir::Function write_problems(const ir::Graph& region, const ir::Shape& batch, const Target& target,
                            std::vector<LoopNests>& nests) {
  return ProblemWriter(region, batch, target).run(nests);
}

}  // namespace braze::fusion
