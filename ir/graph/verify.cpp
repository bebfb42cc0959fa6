#include "ir/graph/verify.hpp"

#include <algorithm>
#include <set>

#include "ir/expr/bounds.hpp"
#include "ir/graph/limits.hpp"
#include "ir/graph/routines.hpp"
#include "support/diagnostics.hpp"

namespace braze::ir {
namespace {

using support::require;

bool provably_less(const Expr& a, const Expr& b) { return provably_at_most(a + 1, b); }

/// What the verifiers of a graph and of its regions share.
struct Findings {
  size_t symbol_count;
  std::vector<Condition>* conditions = nullptr;          // if they are wanted
  std::set<std::pair<const Graph*, size_t>> verified{};  // regions, and how many parameters each could write to
};

class Verifier {
 public:
  /// For a region, `writable` is how many of its first parameters it may write to.
  Verifier(const Graph& graph, Findings& findings, std::optional<size_t> writable)
      : graph_(graph), findings_(findings), writable_(writable), device_(device_of(graph)) {}

  void run() const {
    for (const Guard& guard : graph_.guards) verify_size(guard.expr);
    for (const Parameter& parameter : graph_.parameters) {
      require(defines_value(parameter.value) && graph_[parameter.value].op == Op::parameter, "a parameter has no node");
    }
    for (Value value = 0; value < graph_.size(); ++value) {
      try {
        verify_node(value);
      } catch (const Error& error) {
        support::fail("node {} {}: {}", value, name_of(graph_[value]), error.what());
      }
    }
    require(std::ranges::all_of(graph_.results, [&](Value value) { return defines_value(value); }),
            "a result is not a value");
  }

 private:
  bool defines_value(Value value) const { return value >= 0 && value < graph_.size() && has_result(graph_[value].op); }
  const Type& operand(const Node& node, size_t position) const { return graph_.type(node.operands[position]); }

  static std::string name_of(const Node& node) {
    return fmt::format("({}{}{})", describe(node.op).name, node.origin.empty() ? "" : " in ", node.origin);
  }

  /// It is of no matter where `elements` is 0.
  void require_at_most(const Node& node, const Expr& a, const Expr& b, std::string_view otherwise,
                       const Expr& elements = 1) const {
    require(!provably_less(b, a) || !provably_less(0, elements), otherwise);
    if (findings_.conditions == nullptr || provably_at_most(a, b)) return;
    Condition& condition = findings_.conditions->emplace_back();
    condition.guard = {(b - a) * min(elements, 1), Guard::Relation::nonnegative};
    condition.otherwise = fmt::format("a node {} {}", name_of(node), otherwise);
  }

  static void expect_type(const Type& actual, const Type& expected) {
    if (actual.dtype != expected.dtype || actual.shape != expected.shape)
      support::fail("has {} where {} is needed", to_string(actual), to_string(expected));
  }

  void verify_size(const Expr& size) const {
    for_each_atom(size, [&](const Atom& atom) {
      require(!atom.is_leaf() || (atom.kind == AtomKind::symbol && std::cmp_less(atom.id, findings_.symbol_count)),
              "uses an unknown symbol");
    });
  }

  void verify_operands(Value value) const {
    const Node& node = graph_[value];
    const Primitive& primitive = describe(node.op);
    const int count = primitive.operands + (node.attributes.block != 0 ? 1 : 0);
    if (count >= 0 && std::cmp_not_equal(node.operands.size(), count))
      support::fail("takes {} operands, not {}", count, node.operands.size());
    for (const Value input : node.operands) {
      require(input >= 0 && input < value, "uses a value before it is defined");
      if (node.op == Op::result) continue;
      require(defines_value(input), "uses a node that has no value");
    }
    const bool is_uploaded = node.op == Op::parameter && node.type.device == cpu;
    require(!has_result(node.op) || is_uploaded || node.type.device == device_, "mixes devices");
    if (node.op == Op::write) require(operand(node, 0).device == device_, "mixes devices");
    const DType dtype = node.operands.empty() ? node.type.dtype : operand(node, 0).dtype;
    if (!admits(primitive.dtypes, dtype)) support::fail("does not take {}", braze::to_string(dtype));
    const size_t regions = primitive.category == Category::control ? 1 : 0;
    require(node.regions.size() == regions || (node.op == Op::cond && node.regions.size() > regions),
            "has a wrong number of regions");
  }

  void verify_node(Value value) const {
    const Node& node = graph_[value];
    verify_operands(value);
    require_rank(node.type.shape.size());
    for (const Expr& size : node.type.shape) {
      verify_size(size);
      require_at_most(node, 0, size, "has a negative size");
    }
    verify_size(node.attributes.start);
    verify_size(node.attributes.size);
    if (node.op == Op::loop) require_at_most(node, 0, node.attributes.size, "has a negative size");
    if ((describe(node.op).attributes & has_dim) != 0) {
      require(node.attributes.dim >= 0 && node.attributes.dim < node.type.rank(), "has a dimension out of range");
    }
    switch (category(node.op)) {
      case Category::source: return verify_source(node, value);
      case Category::arithmetic:
      case Category::comparison:
      case Category::transfer: return verify_elementwise(node);
      case Category::view: return verify_view(node);
      case Category::indexing: return verify_indexing(node);
      case Category::reduction: return verify_reduction(node);
      case Category::effect: return verify_effect(node);
      case Category::control: return verify_control(node);
      case Category::projection: return verify_projection(node);
      case Category::annotation:
        require(!node.operands.empty(), "needs an operand");
        return expect_type(operand(node, 0), node.type);
    }
  }

  void verify_source(const Node& node, Value value) const {
    if (node.op == Op::full) require(node.attributes.value.dtype() == node.type.dtype, "has a value of another dtype");
    if (node.op == Op::iota) require(node.type.rank() == 1, "must have one dimension");
    if (node.op == Op::size) require(node.type.rank() == 0, "must have no dimensions");
    if (node.op != Op::parameter) return;
    const auto position = static_cast<size_t>(node.attributes.position);
    require(position < graph_.parameters.size() && graph_.parameters[position].value == value, "is not listed");
    const std::vector<Expr>& strides = graph_.parameters[position].strides;
    require(strides.size() == node.type.shape.size(), "needs a stride for each dimension");
    for (const Expr& stride : strides) verify_size(stride);
    require(!writable_ || strides == contiguous_strides(node.type.shape), "must be contiguous in a region");
  }

  void verify_elementwise(const Node& node) const {
    const bool compares = category(node.op) == Category::comparison;
    if (compares) expect_type(node.type, node.type.with(boolean));
    const DType given = operand(node, 0).dtype;
    if (node.op == Op::complex) expect_type(node.type, node.type.with(complex_type(given)));
    if (node.op == Op::real || node.op == Op::imag) expect_type(node.type, node.type.with(real_type(given)));
    if (node.op == Op::cast && (is_complex(given) || is_complex(node.type.dtype)))
      require(given == node.type.dtype, "converts complex numbers only by their parts");
    for (size_t i = 0; i < node.operands.size(); ++i) {
      DType dtype = compares || node.op == Op::cast ? operand(node, 0).dtype : node.type.dtype;
      if (node.op == Op::select && i == 0) dtype = boolean;
      if (node.op == Op::complex) dtype = real_type(dtype);
      if (node.op == Op::real || node.op == Op::imag) dtype = complex_type(dtype);
      expect_type(operand(node, i), node.type.with(dtype));
    }
  }

  /// `part` is the slice of `whole` that the node's attributes describe.
  void verify_slice(const Node& node, const Type& whole, const Type& part) const {
    const Attributes& at = node.attributes;
    require(whole.rank() == part.rank(), "changes the number of dimensions");
    Shape expected = whole.shape;
    expected[at.dim] = part.shape[at.dim];
    expect_type(part, whole.with(expected));
    require(at.step > 0 || (at.step < 0 && node.op == Op::slice), "has a step that it cannot take");
    if (findings_.conditions == nullptr && !provably_less(0, part.shape[at.dim])) return;
    for (const Expr& end : {at.start, at.start + (part.shape[at.dim] - 1) * at.step}) {
      require_at_most(node, 0, end, "reaches outside its operand", part.shape[at.dim]);
      require_at_most(node, end + 1, whole.shape[at.dim], "reaches outside its operand", part.shape[at.dim]);
    }
  }

  void verify_view(const Node& node) const {
    const Type& input = operand(node, 0);
    if (node.op == Op::slice) return verify_slice(node, input, node.type);
    if (node.op == Op::reinterpret) return expect_type(node.type, input.reinterpreted());
    Shape expected = node.type.shape;
    if (node.op == Op::reshape) {
      const Expr gained = node.type.elements() - input.elements();
      require(!provably_unequal(gained, 0), "changes the number of elements");
      for (const Expr& change : {gained, -gained}) require_at_most(node, change, 0, "changes the number of elements");
    } else if (node.op == Op::window) {
      const int dim = node.attributes.dim;
      require(input.rank() + 1 == node.type.rank() && dim < input.rank(), "must add a dimension after its own");
      require_at_most(node, expected[dim] + expected[dim + 1] - 1, input.shape[dim], "reaches outside its operand",
                      node.type.elements());
      expected = input.shape;
      expected[dim] = node.type.shape[dim + 1];
      expected.insert(expected.begin() + dim, node.type.shape[dim]);
    } else if (node.op == Op::diagonal) {
      require(input.rank() >= 2 && input.shape.back() == input.shape[input.rank() - 2],
              "needs two last sizes that are equal");
      expected.assign(input.shape.begin(), input.shape.end() - 1);
    } else if (node.op == Op::detach) {
      expected = input.shape;
    } else if (node.op == Op::broadcast) {
      require(input.rank() == node.type.rank(), "changes the number of dimensions");
      for (int d = 0; d < input.rank(); ++d) {
        if (input.shape[d] != 1) expected[d] = input.shape[d];
      }
    } else {
      const std::vector<int>& dims = node.attributes.dims;
      require(std::set(dims.begin(), dims.end()).size() == input.shape.size() && dims.size() == input.shape.size(),
              "needs each dimension once");
      expected.clear();
      for (const int dim : dims) {
        require(dim >= 0 && dim < input.rank(), "has a dimension out of range");
        expected.push_back(input.shape[dim]);
      }
    }
    expect_type(node.type, input.with(expected));
  }

  static void verify_combine(const Node& node) {
    const Combine how = node.attributes.combine;
    bool valid = how == Combine::set ? node.op == Op::scatter : admits(describe(to_op(how)).dtypes, node.type.dtype);
    if (how == Combine::logaddexp) valid &= node.op == Op::scan;
    if (!valid) support::fail("cannot combine {} with `{}`", braze::to_string(node.type.dtype), to_string(how));
  }

  void verify_reduction(const Node& node) const {
    if (node.op == Op::scatter) return verify_indexing(node);
    if (node.op == Op::reduce) return verify_reduce(node);
    if (is_contraction(node.op)) return verify_contract(node);
    if (find_routine(node.op) != nullptr) return verify_routine(node);
    verify_combine(node);
    expect_type(node.type, operand(node, 0));
  }

  void verify_contract(const Node& node) const {
    const Type& left = operand(node, 0);
    const Type& right = operand(node, 1);
    const auto [batch, summed] = batch_and_summed(node);
    require(node.op == Op::contract || (left.rank() == batch + 2 && right.rank() == batch + 2), "needs matrices");
    require(node.attributes.triangle >= -1 && node.attributes.triangle <= 1, "needs a triangle of -1, 0 or 1");
    require(batch >= 0 && summed >= 0 && batch <= std::min(left.rank(), right.rank()) - summed,
            "has a dimension out of range");
    const Shape columns(right.shape.begin() + batch + summed, right.shape.end());
    auto with_columns = [&](Shape shape) {
      shape.insert(shape.end(), columns.begin(), columns.end());
      return left.with(shape);
    };
    Shape common = left.shape;
    common.erase(common.begin() + batch, common.end() - summed);
    expect_type(right, with_columns(common));
    Type expected = with_columns({left.shape.begin(), left.shape.end() - summed});
    require(node.attributes.block >= 0, "needs a block that is not negative");
    if (node.attributes.block > 0)
      expect_type(graph_.type(node.operands.back()), (node.op == Op::scores ? expected : left).with(u8));
    if (node.op == Op::attention) {
      expect_type(operand(node, 2), left);
      if (node.type != expected) expected.shape.back() += attention_statistics;
    }
    expect_type(node.type, expected);
  }

  void verify_routine(const Node& node) const {
    const auto [results, limits] = signature_of(graph_, node);
    for (const auto& [size, most, otherwise] : limits) require_at_most(node, size, most, otherwise);
    require(static_cast<size_t>(node.attributes.position) < results.size(), "has a position out of range");
    expect_type(node.type, results[node.attributes.position].type);
  }

  void verify_reduce(const Node& node) const {
    verify_combine(node);
    Shape expected = operand(node, 0).shape;
    int previous = operand(node, 0).rank();
    for (auto dim = node.attributes.dims.rbegin(); dim != node.attributes.dims.rend(); previous = *dim++) {
      require(*dim >= 0 && *dim < previous, "needs rising dimensions of its operand");
      expected.erase(expected.begin() + *dim);
    }
    expect_type(node.type, operand(node, 0).with(expected));
  }

  void verify_indexing(const Node& node) const {
    const Type& base = operand(node, 0);
    if (node.op != Op::gather) expect_type(node.type, base);
    if (node.op == Op::update) return verify_slice(node, base, operand(node, 1));

    const Type& index = operand(node, 1);
    require(admits(DTypes::index, index.dtype), "needs an i32 or i64 index");
    require(index.rank() == base.rank(), "needs an index with as many dimensions as its operand");
    for (int d = 0; d < base.rank(); ++d) {
      if (d != node.attributes.dim) require_at_most(node, index.shape[d], base.shape[d], "has too large an index");
    }
    expect_type(node.op == Op::gather ? node.type : operand(node, 2), index.with(base.dtype));
    if (node.op == Op::scatter) verify_combine(node);
  }

  void verify_effect(const Node& node) const {
    if (node.op == Op::read_size)
      require(!writable_ && operand(node, 0).rank() == 0, "needs an operand with no dimensions, outside any region");
    if (node.op != Op::write) return;
    const std::vector<Value> chain = view_chain(graph_, node.operands[0]);
    const bool inverts =
        std::all_of(chain.begin(), chain.end() - 1, [&](Value view) { return is_invertible(graph_[view].op); });
    require(graph_[chain.back()].op == Op::parameter && inverts,
            "needs a parameter to write to, or reshapes, permutes and slices of one");
    expect_type(operand(node, 1), operand(node, 0));
    const auto position = static_cast<size_t>(graph_.parameter_position(chain.back()));
    require(!writable_ ||
                (position < std::min(*writable_, graph_.results.size()) && graph_.results[position] == chain.back()),
            "can stand in a region only for a carry that is returned as it came");
  }

  static void expect_types(std::span<const Type> actual, std::span<const Type> expected, std::string_view what) {
    if (actual.size() != expected.size())
      support::fail("has a region with {} {}, not {}", actual.size(), what, expected.size());
    for (size_t i = 0; i < actual.size(); ++i) expect_type(actual[i], expected[i]);
  }

  static void verify_selector(const Node& node, const Type& selector) {
    const bool is_number = node.op == Op::cond && selector.dtype == i64;
    if (!is_number) expect_type(selector, {.dtype = boolean});
    require(selector.rank() == 0, "needs an index with no dimensions");
    require(node.op == Op::cond ? is_number || node.regions.size() == 2 : node.attributes.carried > 0,
            "needs two regions for a boolean, or must carry its condition");
  }

  /// What each step of a loop is given.
  std::vector<Type> region_inputs(const Node& node) const {
    const Attributes& at = node.attributes;
    std::vector<Type> inputs;
    for (const Value input : passed_operands(node)) inputs.push_back(graph_.type(input));
    require(at.carried >= 0 && at.sliced >= 0 && at.carried <= std::ssize(inputs) - at.sliced,
            "carries or slices more values than it is given");
    for (Type& rows : std::span(inputs).subspan(at.carried, at.sliced)) {
      require(rows.rank() > 0 && rows.shape.front() == at.size, "needs a row of what it slices for each step");
      rows.shape.erase(rows.shape.begin());
    }
    return inputs;
  }

  void verify_control(const Node& node) const {
    if (node.op == Op::cond || node.op == Op::while_loop) {
      require(!node.operands.empty(), "needs a condition");
      verify_selector(node, operand(node, 0));
    }
    const std::vector<Type> inputs = region_inputs(node);
    const auto carried = static_cast<size_t>(node.attributes.carried);
    std::vector<Type> results;
    for (const Region& region : node.regions) {
      const size_t writable = is_loop(node.op) ? carried : 0;
      if (findings_.verified.emplace(region.get(), writable).second) Verifier(*region, findings_, writable).run();
      require(region->symbols.empty() && region->guards.empty(), "has a region with symbols or guards of its own");
      expect_types(parameter_types(*region), inputs, "parameters");
      std::vector<Type> own;
      for (const Value result : region->results) own.push_back(region->type(result));
      if (&region != &node.regions.front()) expect_types(own, results, "results");
      results = std::move(own);
    }
    const size_t compared = node.op == Op::while_loop ? results.size() : std::min(carried, results.size());
    expect_types(std::span(results).first(compared), std::span(inputs).first(carried), "results to carry");
  }

  void verify_projection(const Node& node) const {
    const Node& control = graph_[node.operands[0]];
    require(category(control.op) == Category::control, "needs a node with regions");
    const auto position = static_cast<size_t>(node.attributes.position);
    require(position < control.regions.back()->results.size(), "has a position out of range");
    expect_type(node.type, result_type(control, position));
  }

  const Graph& graph_;
  Findings& findings_;
  std::optional<size_t> writable_;
  Device device_;
};

}  // namespace

std::optional<std::string> find_fault(const Graph& graph) {
  try {
    Findings findings{graph.symbols.size()};
    Verifier(graph, findings, std::nullopt).run();
  } catch (const Error& error) {
    return error.what();
  }
  return std::nullopt;
}

std::vector<Condition> conditions_of(const Graph& graph) {
  std::vector<Condition> conditions;
  Findings findings{graph.symbols.size(), &conditions};
  Verifier(graph, findings, std::nullopt).run();
  return conditions;
}

void verify_interface(const Graph& graph, const Graph& before, std::string_view maker) {
  const bool is_kept = parameter_types(graph) == parameter_types(before) &&
                       std::ranges::equal(graph.results, before.results,
                                          [&](Value a, Value b) { return graph.type(a) == before.type(b); });
  if (!is_kept) support::internal_error(fmt::format("{} changed the type of a parameter or a result", maker));
}

void verify(const Graph& graph, std::string_view maker) {
  if (const auto fault = find_fault(graph))
    support::internal_error(fmt::format("{} made a faulty graph: {}", maker, *fault));
}

}  // namespace braze::ir
