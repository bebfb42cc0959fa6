#include "harness/random_program.hpp"

#include <algorithm>
#include <numeric>

#include "harness/dice.hpp"
#include "harness/random_flow.hpp"

namespace test {
namespace {

using bz::Dim;
using bz::Shape;

// With these, a sum stays below 2^24, where f32 is exact.
constexpr int64_t most_elements = 200'000;
constexpr int64_t largest_value = 9;
constexpr int deepest_nesting = 3;

Dim count_of(const Shape& shape) { return std::accumulate(shape.begin(), shape.end(), Dim(1), std::multiplies()); }

class Generator {
 public:
  Generator(uint64_t seed, std::vector<Tensor> arguments, std::string* log, Flow flow, int depth = 0)
      : dice_(~seed), generator_(seed), values_(std::move(arguments)), log_(log), flow_(flow), depth_(depth) {}

  std::vector<Tensor> run() {
    using Step = std::pair<const char*, Tensor (Generator::*)(const Tensor&)>;
    static constexpr std::array steps{
        Step{"unary", &Generator::unary},
        Step{"binary", &Generator::binary},
        Step{"binary", &Generator::binary},
        Step{"cast", &Generator::cast},
        Step{"permute", &Generator::permute},
        Step{"reshape", &Generator::reshape},
        Step{"slice", &Generator::slice},
        Step{"expand", &Generator::expand},
        Step{"reduce", &Generator::reduce},
        Step{"normalize", &Generator::normalize},
        Step{"normalize", &Generator::normalize},
        Step{"gather", &Generator::gather},
        Step{"scatter", &Generator::scatter},
        Step{"join", &Generator::join},
        Step{"write", &Generator::write},
        Step{"product", &Generator::product},
        Step{"convolve", &Generator::convolve},
        Step{"scan", &Generator::scan},
        Step{"sort", &Generator::sort},
        Step{"window", &Generator::window},
        Step{"pad", &Generator::pad},
        Step{"draw", &Generator::draw},
        Step{"put", &Generator::put},
    };
    for (int remaining = flow_ == Flow::none ? 3 + dice_.below(12) : 1 + dice_.below(4); remaining > 0; --remaining) {
      if (flow_ != Flow::none && depth_ < deepest_nesting && dice_.one_in(2 + 2 * depth_)) {
        values_.push_back(control_flow(any_value()));
        continue;
      }
      const auto [name, step] = dice_.pick(steps);
      if (log_ != nullptr) *log_ += std::string(name) + ' ';
      values_.push_back((this->*step)(any_value()));
    }
    std::vector<Tensor> results{values_.back()};
    for (int extra = dice_.below(4); extra > 0; --extra) results.push_back(dice_.pick(values_));
    return results;
  }

 private:
  Tensor any_value() { return dice_.one_in(3) ? dice_.pick(values_) : values_.back(); }
  static Tensor numeric(const Tensor& x) { return x.dtype() == bz::boolean ? x.to(bz::i32) : x; }
  static Tensor with_a_dimension(const Tensor& x) { return x.dim() == 0 ? bz::unsqueeze(x, 0) : x; }

  /// Back into range, sometimes at a cost that makes the result worth storing.
  Tensor tame(const Tensor& x) {
    if (x.dtype() == bz::boolean) return x;
    if (dice_.one_in(2)) return bz::fmod(x, largest_value + 1);
    return bz::clamp(x, x.dtype() == bz::u8 ? 0 : -largest_value, largest_value);
  }

  /// Some other value, cut or padded with ones so that it broadcasts to `shape`.
  Tensor companion(const Shape& shape) {
    Tensor other = dice_.pick(values_);
    if (other.numel() == 0) return bz::ones({}, {other.dtype(), device()});
    while (other.dim() > std::ssize(shape)) other = bz::select(other, 0, -1);
    for (int64_t d = -1; d >= -other.dim(); --d) {
      if (other.size(d) != shape[d]) other = bz::slice(other, d, 0, other.size(d) > shape[d] ? shape[d] : 1);
    }
    return other;
  }

  Tensor index_for(const Shape& shape, const Dim& size) {
    const Tensor ramp = bz::reshape(bz::arange(count_of(shape), {.device = device()}), shape);
    const Tensor noise = companion(shape).to(bz::i64);
    const Tensor index = bz::remainder(dice_.one_in(2) ? noise : noise + ramp * 7, size);
    return bz::expand(dice_.one_in(4) ? index.to(bz::i32) : index, shape);
  }

  Tensor unary(const Tensor& given) {
    const Tensor x = numeric(given);
    switch (dice_.below(5)) {
      case 0: return x.dtype() == bz::u8 ? bz::clone(x) : -x;
      case 1: return bz::floor(x / 2).to(x.dtype());
      case 2: return bz::trunc(bz::sqrt(bz::abs(x))).to(x.dtype());
      case 3: return bz::relu(x);
      default: return tame(x * 3 + 1);
    }
  }

  Tensor binary(const Tensor& given) {
    const Tensor x = numeric(given);
    const Tensor y = numeric(companion(x.shape()));
    switch (dice_.below(6)) {
      case 0: return tame(x + y);
      case 1: return tame(y - x);
      case 2: return tame(x * y + x);
      case 3: return bz::maximum(x, y).dtype() == bz::u8 ? tame(bz::maximum(x, y)) : bz::maximum(x, y);
      case 4: return x < y;
      default: return tame(bz::where(y > 0, x, y));
    }
  }

  Tensor cast(const Tensor& x) {
    bz::DType dtype = dice_.pick(all_dtypes);
    // A loop adds up gradients in another order than its unrolled steps do.
    if (flow_ != Flow::none && (dtype == bz::f16 || dtype == bz::bf16)) dtype = bz::f64;
    return (dtype == bz::u8 ? bz::abs(numeric(x)) : x).to(dtype);
  }

  Tensor permute(const Tensor& x) { return bz::permute(x, dice_.order(x.dim())); }

  Tensor reshape(const Tensor& given) {
    const Tensor x = with_a_dimension(given);
    const int dim = dice_.below(x.dim());
    if (dice_.one_in(2)) return bz::flatten(x, dim, dim + dice_.below(x.dim() - dim));
    Shape shape = x.shape();
    const int factor = dice_.pick(std::array{1, 2, 3, 4, 8});
    if (x.dim() > 4 || shape[dim] % factor != 0) return bz::flatten(x);
    shape[dim] /= factor;
    shape.insert(shape.begin() + dim + dice_.below(2), factor);
    return bz::reshape(x, shape);
  }

  Tensor slice(const Tensor& given) {
    const Tensor x = with_a_dimension(given);
    const int dim = dice_.below(x.dim());
    if (dice_.one_in(4) && x.size(dim) > 0) return bz::select(x, dim, x.size(dim) / 2);
    const int start = dice_.pick(std::array{0, 0, 1, 2, -3});
    const int end = dice_.pick(std::array{1'000'000, 1'000'000, -1, 17});
    return bz::slice(x, dim, start, end, dice_.pick(std::array{1, 1, 2, 3}));
  }

  Tensor expand(const Tensor& x) {
    const int dim = dice_.below(x.dim() + 1);
    const int size = dice_.pick(std::array{2, 3, 9});
    if (x.dim() > 4 || x.numel() * size > most_elements) return x;
    Shape shape = bz::unsqueeze(x, dim).shape();
    shape[dim] = size;
    return bz::expand(bz::unsqueeze(x, dim), shape);
  }

  Tensor reduce_over(const Tensor& x, bool keepdim) {
    std::vector<int> dims = dice_.order(x.dim());
    dims.resize(std::min<int64_t>(x.dim(), dice_.pick(std::array{1, 1, 1, 2, 5})));
    const int kind = dice_.below(7);
    if (kind == 0) return bz::any(x, dims, {keepdim});
    if (kind > 3 || x.numel() == 0) return tame(bz::sum(x, dims, {keepdim}));
    if (kind == 1 && !dims.empty()) return tame(bz::argmax(numeric(x), dims[0], {keepdim}));
    return kind == 2 ? bz::amax(x, dims, {keepdim}) : bz::amin(x, dims, {keepdim});
  }

  Tensor reduce(const Tensor& x) { return reduce_over(x, dice_.one_in(2)); }
  Tensor normalize(const Tensor& x) { return tame(numeric(x) - numeric(reduce_over(x, true))); }

  Tensor gather(const Tensor& given) {
    Tensor x = with_a_dimension(given);
    const int dim = dice_.below(x.dim());
    Shape shape = x.shape();
    shape[dim] = dice_.pick(std::array{1, 2, 5, 19});
    if (x.size(dim) == 0 || x.numel() / x.size(dim) * shape[dim] > most_elements) return x;
    if (dice_.one_in(2)) return bz::index_select(x, dim, index_for({shape[dim]}, x.size(dim)));
    return bz::gather(x, dim, index_for(shape, x.size(dim)));
  }

  Tensor scatter(const Tensor& given) {
    Tensor source = with_a_dimension(given);
    const int dim = dice_.below(source.dim());
    if (dice_.one_in(4)) source = bz::slice(source, dim, 0, 1);
    Shape shape = source.shape();
    shape[dim] = dice_.pick(std::array{1, 3, 8, 21});
    if (count_of(shape) > most_elements) return source;
    const Tensor base = dice_.one_in(2) ? bz::ones(shape, {source.dtype(), device()})
                                        : bz::expand(companion(shape) > 0, shape).to(source.dtype());
    const Tensor index = index_for(source.shape(), shape[dim]);
    return dice_.one_in(3) ? bz::scatter(base, dim, index, source) : tame(bz::scatter_add(base, dim, index, source));
  }

  Tensor join(const Tensor& given) {
    const Tensor x = with_a_dimension(given);
    const int dim = dice_.below(x.dim());
    if (dice_.one_in(2) || x.numel() * 3 > most_elements) return bz::flip(x, dim);
    const Tensor other = bz::expand(companion(x.shape()), x.shape());
    return tame(bz::cat({bz::slice(x, dim, 1), other, bz::slice(x, dim, 0, 2)}, dim));
  }

  /// Some values in this shape and dtype.
  Tensor filler(const Shape& shape, bz::DType dtype) {
    const Tensor noise = bz::abs(numeric(companion(shape))).to(bz::i64);
    return bz::fmod(bz::reshape(bz::arange(count_of(shape), {.device = device()}), shape) + noise, 7).to(dtype);
  }

  Tensor product(const Tensor& given) {
    Tensor x = with_a_dimension(numeric(given));
    Shape shape = dice_.one_in(2) || x.dim() < 3 ? Shape{1, 1} : x.shape();
    shape[-2] = x.size(-1);
    shape[-1] = dice_.pick(std::array{1, 3, 5, 16, 37});
    if (count_of(shape) > most_elements || x.size(-1) == 0 || x.numel() / x.size(-1) * shape[-1] > most_elements)
      return x;
    if (dice_.one_in(2)) return tame(bz::matmul(x, filler(shape, x.dtype())));
    std::swap(shape[-1], shape[-2]);
    return tame(bz::matmul(x, bz::transpose(filler(shape, x.dtype()), -1, -2)));
  }

  Tensor convolve(const Tensor& given) {
    Tensor x = numeric(given);
    const int outputs = dice_.pick(std::array{1, 4, 7});
    if (x.dim() < 3 || x.dim() > 4 || x.numel() == 0 || x.numel() * 9 > most_elements) return x;
    const int stride = 1 + dice_.below(2);
    return tame(bz::conv2d(x, filler({outputs, x.size(-3), 3, 2}, x.dtype()), {.stride = stride, .padding = 1}));
  }

  Tensor scan(const Tensor& given) {
    const Tensor x = with_a_dimension(given);
    const int dim = dice_.below(x.dim());
    if (dice_.one_in(3)) return dice_.one_in(2) ? bz::cummin(x, dim).values : tame(bz::cummax(x, dim).indices);
    return tame(bz::cumsum(x, dim));
  }

  Tensor sort(const Tensor& given) {
    const Tensor x = with_a_dimension(numeric(given));
    const int dim = dice_.below(x.dim());
    const bool descending = dice_.one_in(2);
    const auto sorted =
        dice_.one_in(2) || x.size(dim) < 2 ? bz::sort(x, dim, {descending}) : bz::topk(x, 2, dim, {descending});
    return dice_.one_in(2) ? sorted.values : tame(sorted.indices);
  }

  /// A copy, since a write to windows that overlap has no one meaning.
  Tensor window(const Tensor& given) {
    Tensor x = with_a_dimension(given);
    const int dim = dice_.below(x.dim());
    if (x.dim() > 1 && dice_.one_in(3)) return bz::diagonal(x, dice_.below(3) - 1, dim, (dim + 1) % x.dim());
    if (x.dim() > 4 || x.size(dim) < 3 || x.numel() * 3 > most_elements) return x;
    return bz::clone(bz::unfold(x, dim, 3, 1 + dice_.below(3)));
  }

  Tensor pad(const Tensor& given) {
    const Tensor x = with_a_dimension(given);
    if (x.size(-1) < 3 || x.numel() * 2 > most_elements || dice_.one_in(4)) return bz::roll(x, 2, dice_.below(x.dim()));
    const auto mode = static_cast<bz::PadMode>(dice_.below(4));
    return bz::pad(x, {dice_.pick(std::array{-1, 0, 2}), 1}, {mode});
  }

  /// Its bodies are programs too, which capture all values so far.
  Tensor control_flow(const Tensor& x) {
    const FlowForm form = dice_.pick(flow_forms());
    const int seed = dice_.below(1 << 30);
    const int known = dice_.below(4);
    if (x.numel() * 3 > most_elements) return x;
    if (log_ != nullptr) *log_ += form.name + std::string("{ ");
    const RandomBody body = [&](const Tensor& carry, const Tensor& other, int variant) {
      std::vector<Tensor> seen = values_;
      if (!form.may_write_outside) seen = bz::tree_map([&](const Tensor& each) { return own_copy(each, carry); }, seen);
      seen.insert(seen.end(), {other, carry});
      Generator inner(seed + variant, std::move(seen), log_, flow_, depth_ + 1);
      inner.values_ = {inner.run()[0]};
      const Tensor change = bz::abs(numeric(inner.companion(carry.shape())));
      return inner.tame(bz::abs(numeric(carry)) + change.to(numeric(carry).dtype())).to(carry.dtype());
    };
    const Tensor count = bz::count_nonzero(x) * 0 + known;
    const Tensor result = flow_ == Flow::traced ? form.traced(body, x, count) : form.unrolled(body, x, known);
    if (log_ != nullptr) *log_ += "} ";
    return result;
  }

  /// One for each sample.
  static Tensor own_copy(const Tensor& x, const Tensor& sample) {
    return bz::where(bz::count_nonzero(sample) < 0, x, x);
  }

  Tensor draw(const Tensor& x) {
    if (flow_ != Flow::none) return unary(x);  // a loop draws other numbers than its unrolled steps
    return tame(numeric(x) + bz::randint(4, x.shape(), {generator_, numeric(x).dtype(), device()}));
  }

  /// In place, so it shows in the caller's tensors too.
  Tensor put(const Tensor& given) {
    Tensor x = with_a_dimension(given);
    if (x.numel() == 0 || std::ranges::count(x.strides(), 0) > 0) return x;
    const int dim = dice_.below(x.dim());
    Shape shape = x.shape();
    shape[dim] = std::min<Dim>(shape[dim], dice_.pick(std::array{1, 2, 5}));
    const Tensor index = index_for({shape[dim]}, x.size(dim));
    if (dice_.one_in(2)) return x.index_copy_(dim, index, filler(shape, x.dtype()));
    return tame(x.index_add_(dim, index, (filler(shape, bz::i64) == 1).to(x.dtype())));
  }

  /// Writes through a view, which shows in every other view of the same storage, the caller's included.
  Tensor write(const Tensor& x) {
    Tensor target = dice_.one_in(2) ? slice(x) : permute(x);
    if (target.dim() > 1 && dice_.one_in(6)) target = bz::diagonal(target, 1);
    const std::vector<int64_t> strides = target.strides();
    if (std::ranges::count(strides, 0) > 0) target = bz::clone(target);
    const Tensor source = bz::abs(numeric(companion(target.shape())));
    target.copy_(dice_.one_in(2) ? source : tame(bz::abs(numeric(target)) + source));
    return x;
  }

  Dice dice_;
  bz::Generator generator_;
  std::vector<Tensor> values_;
  std::string* log_;
  Flow flow_;
  int depth_;
};

}  // namespace

std::vector<Tensor> random_arguments(uint64_t seed, int variant) {
  Dice dice(seed);
  std::vector<int64_t> sizes(dice.below(5));
  for (int64_t& size : sizes)
    size = dice.one_in(25) ? 0 : dice.pick(std::array{1, 2, 3, 4, 5, 7, 8, 12, 16, 17, 33, 67});
  auto volume = [&] {
    return std::accumulate(sizes.begin(), sizes.end(), int64_t{1},
                           [](int64_t a, int64_t b) { return a * std::max<int64_t>(b, 1); });
  };
  // One in five is large enough for threads, private copies and cascaded sums.
  if (!sizes.empty() && dice.one_in(5)) {
    int64_t& grown = sizes[dice.below(std::ssize(sizes))];
    grown = 1;
    grown = std::max<int64_t>(90'000 / volume(), 1);
  }
  for (int64_t& size : sizes) size += size > 1 ? 2 * variant : 0;
  while (volume() > most_elements) *std::ranges::max_element(sizes) /= 2;

  std::vector<Tensor> arguments;
  for (int count = 1 + dice.below(3); count > 0; --count) {
    if (!arguments.empty() && arguments.back().dim() > 0 && dice.one_in(8)) {
      arguments.push_back(dice.one_in(2) ? arguments.back() : bz::slice(arguments.back(), -1, 1));
      continue;
    }
    const bz::DType dtype = dice.one_in(2) ? bz::f32 : dice.pick(all_dtypes);
    std::vector<int64_t> own(sizes.begin() + (dice.one_in(3) ? dice.below(std::ssize(sizes) + 1) : 0), sizes.end());
    const int layout = own.empty() ? 0 : dice.below(5);
    if (layout == 3) std::swap(own.front(), own.back());
    if (layout == 4) own.back() *= 2;
    const Tensor made = integers(own, dtype == bz::u8 ? 0 : -largest_value, largest_value, seed + count, dtype);
    arguments.push_back(layout == 3 ? bz::transpose(made, 0, -1) : layout == 4 ? bz::slice(made, -1, 0, {}, 2) : made);
  }
  return arguments;
}

std::vector<Tensor> random_program(uint64_t seed, const std::vector<Tensor>& arguments, std::string* log, Flow flow) {
  return Generator(seed, arguments, log, flow).run();
}

}  // namespace test
