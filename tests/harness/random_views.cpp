#include "harness/random_views.hpp"

#include <algorithm>

#include "harness/dice.hpp"

namespace test {
namespace {

using Tensors = std::vector<Tensor>;
using Value = std::function<Tensor(const Tensors&)>;

// A view or an operator is left out if its operand would be larger. That keeps the interpreter quick, and sums exact.
constexpr int64_t largest_view = 6000;
constexpr int most_rank = 5;

/// In variant 0, which decides the program, and in this variant, where it is no smaller.
struct Size {
  int64_t first, now;

  Size(int64_t constant = 1) : first(constant), now(constant) {}
  Size(int64_t in_first, int64_t in_this) : first(in_first), now(in_this) {}
  friend Size operator+(Size a, Size b) { return {a.first + b.first, a.now + b.now}; }
  friend Size operator-(Size a, Size b) { return {a.first - b.first, a.now - b.now}; }
  friend Size operator*(Size a, Size b) { return {a.first * b.first, a.now * b.now}; }
};
using Sizes = std::vector<Size>;

int64_t volume(const Sizes& sizes) {
  return std::accumulate(sizes.begin(), sizes.end(), Size(), std::multiplies()).first;
}

/// Puts `others` in the place of the size at `dim`.
Sizes with(Sizes sizes, int dim, const Sizes& others) {
  sizes.insert(sizes.erase(sizes.begin() + dim), others.begin(), others.end());
  return sizes;
}

Value then(const Value& x, const std::function<Tensor(const Tensor&)>& step) {
  return [=](const Tensors& in) { return step(x(in)); };
}

class ViewGenerator {
 public:
  ViewGenerator(uint64_t seed, int variant) : dice_(seed), seed_(seed), variant_(variant) {
    if (dice_.one_in(5)) dtype_ = dice_.pick(std::array{bz::f64, bz::f64, bz::i32, bz::i64});
  }

  ViewProgram run() {
    Sizes shape{size(), size()};
    for (int batch = dice_.pick(std::array{0, 0, 1, 1, 2}); batch > 0; --batch)
      shape.insert(shape.begin(), small_size());
    made_.function = value(shape, dice_.one_in(5) ? 2 : 1);
    return std::move(made_);
  }

 private:
  /// A step gives nothing if it does not fit the shape.
  using Step = std::pair<const char*, Value (ViewGenerator::*)(const Sizes&, int)>;

  Size growing(int64_t first) { return {first, first + (first > 1 && !dice_.one_in(3) ? variant_ : 0)}; }
  Size size() { return growing(dice_.pick(std::array{1, 3, 4, 7, 8, 8, 9, 12, 16, 16, 17, 24, 33, 70})); }
  Size small_size() { return growing(dice_.pick(std::array{1, 2, 2, 3, 4})); }
  int any_dim(const Sizes& shape) { return dice_.below(std::ssize(shape)); }

  /// Views of what `operators` operators compute, one after the other.
  Value value(const Sizes& shape, int operators) {
    static constexpr std::array views{
        Step{"flip", &ViewGenerator::flip},
        Step{"flip", &ViewGenerator::flip},
        Step{"step", &ViewGenerator::step},
        Step{"expand", &ViewGenerator::expand},
        Step{"diagonal", &ViewGenerator::diagonal},
        Step{"unfold", &ViewGenerator::unfold},
        Step{"roll", &ViewGenerator::roll},
        Step{"pad", &ViewGenerator::pad},
        Step{"transpose", &ViewGenerator::transpose},
        Step{"transpose", &ViewGenerator::transpose},
        Step{"flatten", &ViewGenerator::flatten},
        Step{"unflatten", &ViewGenerator::unflatten},
        Step{"select", &ViewGenerator::select},
        Step{"cat", &ViewGenerator::cat},
        Step{"add", &ViewGenerator::add},
    };
    static constexpr std::array computations{
        Step{"matmul", &ViewGenerator::matmul}, Step{"matmul", &ViewGenerator::matmul},
        Step{"matmul", &ViewGenerator::matmul}, Step{"conv", &ViewGenerator::convolve},
        Step{"conv", &ViewGenerator::convolve}, Step{"attend", &ViewGenerator::attend},
        Step{"attend", &ViewGenerator::attend}, Step{"scan", &ViewGenerator::scan},
        Step{"sort", &ViewGenerator::sort},     Step{"scatter", &ViewGenerator::scatter},
        Step{"gather", &ViewGenerator::gather},
    };
    while (true) {
      const bool is_view = dice_.one_in(2);
      if (!is_view && operators == 0) return argument(shape);
      const auto [name, make] = is_view ? dice_.pick(views) : dice_.pick(computations);
      const size_t length = made_.text.size();
      made_.text += name + std::string("(");
      if (Value made = (this->*make)(shape, is_view ? operators : operators - 1)) {
        made_.text += ") ";
        return made;
      }
      made_.text.resize(length);
    }
  }

  /// One that is sorted or compared, or goes through `exp`, and so must be exact and small.
  Value exact_value(const Sizes& shape, int operators) {
    const bool before = std::exchange(must_be_exact_, true);
    const Value x = value(shape, operators);
    must_be_exact_ = before;
    return operators == 0 ? x : then(x, [](const Tensor& t) { return bz::fmod(t, 3); });
  }

  Value argument(const Sizes& shape) {
    bz::Shape sizes;
    for (const Size& each : shape) {
      sizes.push_back(each.now);
      made_.text += std::to_string(each.now) + ',';
    }
    const int layout = dice_.below(6);
    if (layout == 0) std::swap(sizes.front(), sizes.back());
    if (layout == 1) sizes.back() *= 2;
    if (layout == 2) sizes.back() += 3;
    Tensor x = integers(sizes, -2, 2, seed_ + made_.arguments.size(), dtype_);
    if (layout == 0) x = bz::transpose(x, 0, -1);
    if (layout == 1) x = bz::slice(x, -1, 0, {}, 2);
    if (layout == 2) x = bz::slice(x, -1, 1, -2);
    made_.arguments.push_back(x);
    made_.text += ' ';
    return [position = made_.arguments.size() - 1](const Tensors& in) { return in[position]; };
  }

  /// Through an argument, so that it can be symbolic.
  std::function<bz::Dim(const Tensors&)> length(Size size) {
    made_.arguments.push_back(bz::empty({size.now, 0}, {bz::i64, device()}));
    return [position = made_.arguments.size() - 1](const Tensors& in) { return in[position].size(0); };
  }

  static bool fits(const Sizes& shape) { return volume(shape) <= largest_view && std::ssize(shape) <= most_rank; }

  Value flip(const Sizes& shape, int operators) {
    std::vector<int> dims = dice_.order(std::ssize(shape));
    dims.resize(1 + dice_.below(std::ssize(shape)));
    return then(value(shape, operators), [=](const Tensor& x) { return bz::flip(x, dims); });
  }

  Value step(const Sizes& shape, int operators) {
    const int dim = any_dim(shape);
    const int start = dice_.below(3);
    const int stride = dice_.pick(std::array{1, 2, 2, 3, 5});
    const Sizes base = with(shape, dim, {(shape[dim] - 1) * stride + start + 1 + dice_.below(stride)});
    if (!fits(base)) return {};
    return then(value(base, operators), [=](const Tensor& x) { return bz::slice(x, dim, start, {}, stride); });
  }

  Value expand(const Sizes& shape, int operators) {
    const int dim = any_dim(shape);
    const auto count = length(shape[dim]);
    return [=, x = value(with(shape, dim, {1}), operators)](const Tensors& in) {
      const Tensor base = x(in);
      bz::Shape sizes = base.shape();
      sizes[dim] = count(in);
      return bz::expand(base, sizes);
    };
  }

  Value diagonal(const Sizes& shape, int operators) {
    const int dim = any_dim(shape);
    const int offset = dice_.below(4) - 1;
    const Sizes base = with(shape, dim, {shape[dim] + std::max(-offset, 0), shape[dim] + std::max(offset, 0)});
    if (!fits(base)) return {};
    return then(value(base, operators),
                [=](const Tensor& x) { return bz::movedim(bz::diagonal(x, offset, dim, dim + 1), -1, dim); });
  }

  Value unfold(const Sizes& shape, int operators) {
    if (shape.size() < 2) return {};
    const int within = any_dim(shape);
    Sizes base = with(shape, within, {});
    const int dim = any_dim(base);
    const int stride = 1 + dice_.below(3);
    base[dim] = (base[dim] - 1) * stride + shape[within];
    if (!fits(base)) return {};
    const auto window = length(shape[within]);
    return [=, x = value(base, operators)](const Tensors& in) {
      return bz::movedim(bz::unfold(x(in), dim, window(in), stride), -1, within);
    };
  }

  Value roll(const Sizes& shape, int operators) {
    const int dim = any_dim(shape);
    const int shift = dice_.pick(std::array{-3, -1, 1, 2, 8});
    return then(value(shape, operators), [=](const Tensor& x) { return bz::roll(x, shift, dim); });
  }

  Value pad(const Sizes& shape, int operators) {
    const int dim = any_dim(shape);
    const int before = dice_.pick(std::array{-1, 0, 1, 2});
    const int after = dice_.below(3);
    const auto mode = static_cast<bz::PadMode>(dice_.one_in(2) ? 0 : dice_.below(4));
    const Size kept = shape[dim] - (before + after);
    if (kept.first <= std::max(std::abs(before), after) + (before < 0 ? 1 : 0)) return {};
    return then(value(with(shape, dim, {kept}), operators), [=](const Tensor& x) {
      return bz::transpose(bz::pad(bz::transpose(x, dim, -1), {before, after}, {mode}), dim, -1);
    });
  }

  Value transpose(const Sizes& shape, int operators) {
    const int first = any_dim(shape);
    const int second = static_cast<int>(shape.size()) - 1;
    Sizes base = shape;
    std::swap(base[first], base[second]);
    return then(value(base, operators), [=](const Tensor& x) { return bz::transpose(x, first, second); });
  }

  Value flatten(const Sizes& shape, int operators) {
    const int dim = any_dim(shape);
    const int width = dice_.pick(std::array{2, 3, 4, 8});
    auto rows = [&](int64_t size) { return (size + width - 1) / width; };
    const Sizes base = with(shape, dim, {{rows(shape[dim].first), rows(shape[dim].now)}, width});
    if (!fits(base)) return {};
    const auto count = length(shape[dim]);
    return [=, x = value(base, operators)](const Tensors& in) {
      return bz::narrow(bz::flatten(x(in), dim, dim + 1), dim, 0, count(in));
    };
  }

  Value unflatten(const Sizes& shape, int operators) {
    const int dim = any_dim(shape);
    if (dim + 1 == std::ssize(shape)) return {};
    const auto rows = length(shape[dim]);
    const Sizes base = with(with(shape, dim, {}), dim, {shape[dim] * shape[dim + 1]});
    return [=, x = value(base, operators)](const Tensors& in) { return bz::unflatten(x(in), dim, {rows(in), -1}); };
  }

  Value select(const Sizes& shape, int operators) {
    const int dim = dice_.below(std::ssize(shape) + 1);
    Sizes base = shape;
    base.insert(base.begin() + dim, 2 + dice_.below(2));
    if (!fits(base)) return {};
    return then(value(base, operators), [=](const Tensor& x) { return bz::select(x, dim, 1); });
  }

  Value cat(const Sizes& shape, int operators) {
    const int dim = any_dim(shape);
    const int head = dice_.pick(std::array{1, 3, 8});
    if (shape[dim].first <= head) return {};
    const Value first = argument(with(shape, dim, {head}));
    const Value rest = value(with(shape, dim, {shape[dim] - head}), operators);
    return [=](const Tensors& in) { return bz::cat({first(in), rest(in)}, dim); };
  }

  Value add(const Sizes& shape, int operators) {
    const Value x = value(shape, operators);
    const Value y = argument(with(shape, any_dim(shape), {1}));
    return [=](const Tensors& in) { return x(in) + y(in); };
  }

  /// The operators that are left go to one of the operands.
  std::vector<Value> operands(const std::vector<Sizes>& shapes, int operators, bool are_exact = false) {
    if (!std::ranges::all_of(shapes, fits)) return {};
    const int heir = dice_.below(std::ssize(shapes));
    std::vector<Value> made;
    for (const Sizes& shape : shapes) {
      const int own = std::ssize(made) == heir ? operators : 0;
      made.push_back(are_exact ? exact_value(shape, own) : value(shape, own));
    }
    return made;
  }

  Value matmul(const Sizes& shape, int operators) {
    const int last = static_cast<int>(shape.size()) - 1;
    const Size depth = dice_.one_in(30) ? growing(300) : size();
    const Sizes right = last < 2 || dice_.one_in(2) ? Sizes{depth, shape[last]} : with(shape, last - 1, {depth});
    const std::vector<Value> x = operands({with(shape, last, {depth}), right}, operators);
    if (x.empty()) return {};
    return [=](const Tensors& in) { return bz::matmul(x[0](in), x[1](in)); };
  }

  Value convolve(const Sizes& shape, int operators) {
    if (shape.size() < 2 || shape.size() > 4) return {};
    const int rank = shape.size() == 4 || (shape.size() == 3 && dice_.one_in(2)) ? 2 : 1;
    const int channels = static_cast<int>(shape.size()) - rank - 1;
    const int stride = 1 + dice_.below(2);
    const int dilation = 1 + dice_.below(2);
    const int padding = dice_.below(2);
    const bool is_depthwise = dice_.one_in(5);
    const Size inputs = is_depthwise ? shape[channels] : dice_.one_in(2) ? small_size() : size();
    Sizes image = with(shape, channels, {inputs});
    Sizes weight{shape[channels], is_depthwise ? 1 : inputs};
    for (Size& side : std::span(image).last(rank)) {
      weight.emplace_back(1 + dice_.below(3));
      side = (side - 1) * stride + (weight.back() - 1) * dilation + (1 - 2 * padding);
      if (side.first < 1) return {};
    }
    if (volume(shape) * volume(weight) / weight[0].first > 10 * largest_view) return {};
    const std::vector<Value> x = operands({image, weight}, operators);
    if (x.empty()) return {};
    return [=](const Tensors& in) {
      const Tensor filters = x[1](in);
      const bz::ConvOptions options{
          .stride = stride, .padding = padding, .dilation = dilation, .groups = is_depthwise ? filters.size(0) : 1};
      return (rank == 2 ? bz::conv2d : bz::conv1d)(x[0](in), filters, options);
    };
  }

  Value attend(const Sizes& shape, int operators) {
    const int last = static_cast<int>(shape.size()) - 1;
    if (last < 1 || must_be_exact_ || !is_floating_point(dtype_)) return {};
    const Size keys = size();
    const Size depth = size();
    const int masking = dice_.below(3);
    const Sizes query = with(shape, last, {depth});
    std::vector<Sizes> shapes{query, with(query, last - 1, {keys}), with(shape, last - 1, {keys})};
    if (!fits(with(shape, last, {keys}))) return {};
    if (masking == 2) shapes.push_back({shape[last - 1], keys});
    const std::vector<Value> x = operands(shapes, operators, true);
    if (x.empty()) return {};
    made_.is_exact = false;
    return [=](const Tensors& in) {
      const auto mask = masking == 2 ? std::optional(x[3](in) >= 0) : std::nullopt;
      return bz::scaled_dot_product_attention(x[0](in), x[1](in), x[2](in),
                                              {.attn_mask = mask, .is_causal = masking == 1});
    };
  }

  Value scan(const Sizes& shape, int operators) {
    const int dim = any_dim(shape);
    if (dice_.one_in(3))
      return then(exact_value(shape, operators), [=](const Tensor& x) { return bz::cummax(x, dim).values; });
    return then(value(shape, operators), [=](const Tensor& x) { return bz::cumsum(x, dim).to(x.dtype()); });
  }

  Value sort(const Sizes& shape, int operators) {
    const int dim = any_dim(shape);
    const bool descending = dice_.one_in(2);
    const int dropped = dice_.pick(std::array{0, 0, 1, 9});
    return then(exact_value(with(shape, dim, {shape[dim] + dropped}), operators), [=](const Tensor& x) {
      return (dropped == 0 ? bz::sort(x, dim, {descending}) : bz::topk(x, x.size(dim) - dropped, dim, {descending}))
          .values;
    });
  }

  /// Positions below the size of `x` along `dim`, which are spread by a ramp. They reach their operator as a view too.
  static Tensor positions(const Tensor& noise, const Tensor& x, int dim) {
    const Tensor ramp = bz::cumsum(bz::ones_like(noise, {bz::i64}), dim);
    return bz::flip(bz::remainder(noise.to(bz::i64) * 3 + ramp, x.size(dim)), -1);
  }

  Value scatter(const Sizes& shape, int operators) {
    const int dim = any_dim(shape);
    const Sizes source = with(shape, dim, {size()});
    const int kind = dice_.below(3);
    const std::vector<Value> x = operands({shape, source}, operators);
    if (x.empty()) return {};
    const Value noise = value(kind == 2 ? Sizes{source[dim]} : source, 0);
    return [=](const Tensors& in) {
      const Tensor base = x[0](in);
      if (kind == 2) return bz::index_add(base, dim, bz::remainder(noise(in).to(bz::i64), base.size(dim)), x[1](in));
      return (kind == 0 ? bz::scatter : bz::scatter_add)(base, dim, positions(noise(in), base, dim), x[1](in));
    };
  }

  Value gather(const Sizes& shape, int operators) {
    const int dim = any_dim(shape);
    const std::vector<Value> x = operands({with(shape, dim, {size()})}, operators);
    if (x.empty()) return {};
    return [=, noise = value(shape, 0)](const Tensors& in) {
      const Tensor source = x[0](in);
      return bz::gather(source, dim, positions(noise(in), source, dim));
    };
  }

  Dice dice_;
  uint64_t seed_;
  int variant_;
  bz::DType dtype_ = bz::f32;
  bool must_be_exact_ = false;
  ViewProgram made_;
};

}  // namespace

ViewProgram random_view_program(uint64_t seed, int variant) { return ViewGenerator(seed, variant).run(); }

}  // namespace test
