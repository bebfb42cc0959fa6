#include "braze/cuda.hpp"
#include "braze/detail/components.hpp"
#include "braze/distributed.hpp"
#include "braze/ops.hpp"
#include "distributed/steps.hpp"
#include "distributed/world.hpp"

namespace braze::distributed {
namespace {

struct Collective {
  std::string name;
  std::string variant{};  // such as " from rank 0"
  std::function<Tensor(const Tensor& x)> output = [](const Tensor& x) { return empty_like(x); };
  std::function<void(const Tensor& from, const Tensor& to)> transfer;
  std::function<void(const Nccl&, const Tensor& from, const Tensor& to)> on_gpus;
  /// The gradient of `x`, from the sum of all ranks' cotangents.
  std::function<Tensor(const Tensor& total, const Tensor& x, const Tensor& result)> backward;
};

void exchange(const Collective& collective, const Tensor& input, const Tensor& output) {
  World& world = World::get();
  const std::string intent = collective.name + collective.variant + " on " + describe(input);
  if (output.device() == cpu) return world.run(intent, [&] { collective.transfer(input, output); });
  if (world.run_on_gpus(intent, output.device(), [&](const Nccl& nccl) { collective.on_gpus(nccl, input, output); }))
    return;
  const Tensor from = world.make_buffer(input.shape(), input.dtype(), output.device());
  const Tensor to = world.make_buffer(output.shape(), output.dtype(), output.device());
  copy_elements(input, from);
  synchronize(from.device());
  world.run(intent, [&] { collective.transfer(from, to); });
  copy_elements(to, output);
  synchronize(to.device());
}

Tensor reduce_words(const Tensor& x, Reduce reduce, const std::string& purpose = "");

// A rank whose loss does not need a backward pass skips it. The purpose keeps that from pairing with its next call.
Tensor run(const Collective& collective, const Tensor& x) {
  auto backward = [collective](const Tensors& cotangents, const Tensors& inputs, const Tensors& outputs) {
    const Tensor& own = cotangents[0];
    auto add_up = [&](const Tensor& reals) {
      return reduce_words(reals, Reduce::sum, " for the gradient of " + collective.name);
    };
    const Tensor total = is_complex(own.dtype()) ? view_as_complex(add_up(view_as_real(own))) : add_up(widened(own));
    return Tensors{collective.backward(total, inputs[0], outputs[0]).to(inputs[0].dtype())};
  };
  return run_step({.name = collective.name,
                   .outputs = [collective](const Tensors& inputs) { return Tensors{collective.output(inputs[0])}; },
                   .cpu = [collective](KernelCall& call) { exchange(collective, call.inputs[0], call.outputs[0]); },
                   .backward = backward},
                  collective.variant, {x})[0];
}

/// The derivative of a rank's `x` in the result, with the conventions of `prod` and `amax`.
Tensor slope_of(Reduce reduce, const Tensor& x, const Tensor& result) {
  if (reduce == Reduce::prod) {
    const Tensor all = all_gather(unsqueeze(x, 0));
    return prod(slice(all, 0, 0, get_rank()), 0) * prod(slice(all, 0, get_rank() + 1), 0);
  }
  const Tensor is_extreme = (x == result).to(x.dtype());
  return is_extreme / all_reduce(is_extreme);
}

/// `x` has 32 or 64 bits.
Tensor reduce_words(const Tensor& x, Reduce reduce, const std::string& purpose) {
  constexpr std::array names{"sum", "prod", "mean", "amax", "amin"};
  auto backward = [reduce](const Tensor& total, const Tensor& input, const Tensor& result) {
    return reduce == Reduce::sum ? total : total * slope_of(reduce, input, result);
  };
  return run({.name = "all_reduce",
              .variant = std::string(" with ") + names.at(static_cast<size_t>(reduce)) + purpose,
              .transfer = [reduce](const Tensor& from, const Tensor& to) { World::get().all_reduce(from, to, reduce); },
              .on_gpus = [reduce](const Nccl& nccl, const Tensor& from,
                                  const Tensor& to) { nccl.all_reduce(from, to, reduce); },
              .backward = backward},
             x);
}

/// MPI and NCCL leave open what their extremes make of NaN, so a mark for it travels beside each number.
Tensor extreme_with_nan(const Tensor& x, Reduce reduce) {
  const Tensor is_nan = isnan(x);
  const Tensor marks = (reduce == Reduce::amax ? is_nan : ~is_nan).to(x.dtype());
  const Tensor both = reduce_words(stack({where(is_nan, 0, x), marks}), reduce);
  return where(select(both, 0, 1) == (reduce == Reduce::amax), std::numeric_limits<double>::quiet_NaN(),
               select(both, 0, 0));
}

}  // namespace

int get_rank() { return World::get().rank(); }
int get_world_size() { return World::get().size(); }

Tensor all_reduce(const Tensor& x, Reduce reduce) {
  const Tensor given = detail::as_tensor("all_reduce", x);
  const DType dtype = given.dtype();
  if (is_complex(dtype)) {
    if (reduce != Reduce::sum && reduce != Reduce::mean)
      throw Error("all_reduce: complex numbers have only a sum and a mean");
    return view_as_complex(all_reduce(view_as_real(given), reduce));
  }
  const bool is_real = is_floating_point(dtype);
  if (reduce == Reduce::mean && !is_real)
    throw Error("all_reduce: a mean needs a floating-point dtype, and got " + std::string(to_string(dtype)));
  const Tensor wide = is_real && reduce == Reduce::prod ? given.to(f64) : widened(given);  // as `prod` does
  if (reduce == Reduce::mean) return (reduce_words(wide, Reduce::sum) / get_world_size()).to(dtype);
  const bool can_lose_nan = is_real && (reduce == Reduce::amax || reduce == Reduce::amin);
  return (can_lose_nan ? extreme_with_nan(wide, reduce) : reduce_words(wide, reduce)).to(dtype);
}

Tensor all_gather(const Tensor& x, int64_t dim) {
  const Tensor given = detail::as_tensor("all_gather", x);
  const int64_t dims = std::max<int64_t>(given.dim(), 1);
  if (dim < -dims || dim >= dims) {
    throw Error("all_gather: dimension " + std::to_string(dim) + " is out of range for a tensor with " +
                std::to_string(given.dim()) + " dimensions");
  }
  auto one_for_each_rank = [](const Tensor& own) {
    Shape shape{get_world_size()};
    for (const Dim& size : own.shape()) shape.push_back(size);
    return empty(shape, {own.dtype(), own.device()});
  };
  const Tensor stacked =
      run({.name = "all_gather",
           .output = one_for_each_rank,
           .transfer = [](const Tensor& from, const Tensor& to) { World::get().all_gather(from, to); },
           .on_gpus = &Nccl::all_gather,
           .backward = [](const Tensor& total, auto&&...) { return select(total, 0, get_rank()); }},
          given);
  const int64_t joined = (dim + dims) % dims;
  return given.dim() == 0 ? stacked : contiguous(flatten(movedim(stacked, 0, joined), joined, joined + 1));
}

Tensor broadcast(const Tensor& x, int src) {
  if (src < 0 || src >= get_world_size()) {
    throw Error("broadcast: src is " + std::to_string(src) + ", and the ranks are 0 to " +
                std::to_string(get_world_size() - 1));
  }
  auto transfer = [src](const Tensor& from, const Tensor& to) {
    if (get_rank() == src) copy_elements(from, to);
    synchronize(to.device());
    World::get().broadcast(to, src);
  };
  auto backward = [src](const Tensor& total, auto&&...) { return get_rank() == src ? total : zeros_like(total); };
  return run(
      {.name = "broadcast",
       .variant = " from rank " + std::to_string(src),
       .transfer = transfer,
       .on_gpus = [src](const Nccl& nccl, const Tensor& from, const Tensor& to) { nccl.broadcast(from, to, src); },
       .backward = backward},
      detail::as_tensor("broadcast", x));
}

void barrier() {
  run_step({.name = "barrier", .cpu = [](KernelCall&) { World::get().run("barrier", [] {}); }}, "", {});
}

}  // namespace braze::distributed
