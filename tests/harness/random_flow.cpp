#include "harness/random_flow.hpp"

namespace test {
namespace {

using Tensors = std::vector<Tensor>;

Tensor rows_from(const Tensor& x) { return bz::stack({x, bz::ones_like(x), bz::flip(x, bz::all_dims)}); }

/// With a carry of its own, as control flow gives it.
Tensor run_once(const RandomBody& body, const Tensor& x, int variant = 0) {
  return bz::clone(body(bz::clone(x), bz::clone(x), variant));
}

Tensor traced_cond(const RandomBody& body, const Tensor& x, const Tensor& count) {
  return bz::cond(count > 1, [&] { return run_once(body, x, 1); }, [&] { return run_once(body, x); });
}

Tensor traced_switch(const RandomBody& body, const Tensor& x, const Tensor& count) {
  std::vector<std::function<Tensor()>> branches;
  for (const int variant : {0, 1, 2}) branches.emplace_back([&, variant] { return run_once(body, x, variant); });
  return bz::switch_(count, branches);
}

Tensor traced_while(const RandomBody& body, const Tensor& x, const Tensor& count) {
  auto step = [&](const Tensor& left, const Tensor& carry) {
    return std::pair(left - 1, body(carry, bz::clone(carry), 0));
  };
  return bz::while_loop([](const Tensor& left, const Tensor&) { return left > 0; }, step, std::pair(count, x),
                        {.max_trips = 4})
      .second;
}

Tensor unrolled_while(const RandomBody& body, const Tensor& x, int known) {
  Tensor carry = bz::clone(x);
  for (int trip = 0; trip < known; ++trip) carry = run_once(body, carry);
  return carry;
}

template <bool reverse>
Tensor traced_scan(const RandomBody& body, const Tensor& x, const Tensor& /*count*/) {
  auto step = [&](const Tensor& carry, const Tensor& row) {
    const Tensor before = bz::clone(carry);
    return std::pair(body(carry, row, 0), before);
  };
  const auto [last, rows] = bz::scan(step, x, rows_from(x), {reverse});
  return bz::stack({last, bz::select(rows, 0, 1)});
}

template <bool reverse>
Tensor unrolled_scan(const RandomBody& body, const Tensor& x, int /*known*/) {
  const Tensors rows = bz::unbind(rows_from(x));
  Tensors carries{bz::clone(x)};
  for (int i = 0; i < 3; ++i)
    carries.push_back(bz::clone(body(bz::clone(carries.back()), rows[reverse ? 2 - i : i], 0)));
  return bz::stack({carries[3], carries[1]});
}

Tensor traced_region(const RandomBody& body, const Tensor& x, const Tensor& /*count*/) {
  const auto shared = bz::region([&](const Tensor& own) { return run_once(body, own); });
  return shared(shared(x));
}

Tensor traced_vmap(const RandomBody& body, const Tensor& x, const Tensor& /*count*/) {
  return bz::vmap([&](const Tensor& row) { return run_once(body, row); })(rows_from(x));
}

Tensor unrolled_vmap(const RandomBody& body, const Tensor& x, int /*known*/) {
  return bz::stack(bz::tree_map([&](const Tensor& row) { return run_once(body, row); }, bz::unbind(rows_from(x))));
}

}  // namespace

const std::vector<FlowForm>& flow_forms() {
  static const std::vector<FlowForm> forms{
      {"cond", traced_cond,
       [](const RandomBody& body, const Tensor& x, int known) { return run_once(body, x, known / 2); }},
      {"switch", traced_switch,
       [](const RandomBody& body, const Tensor& x, int known) { return run_once(body, x, std::min(known, 2)); }},
      {"while", traced_while, unrolled_while},
      {"scan", traced_scan<false>, unrolled_scan<false>},
      {"reverse", traced_scan<true>, unrolled_scan<true>},
      {"region", traced_region,
       [](const RandomBody& body, const Tensor& x, int) { return unrolled_while(body, x, 2); }},
      {"vmap", traced_vmap, unrolled_vmap, false},
  };
  return forms;
}

}  // namespace test
