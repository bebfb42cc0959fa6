#include <cmath>
#include <numbers>

#include "braze/ops.hpp"
#include "frontend/ops/common/views.hpp"
#include "frontend/tracing/devices.hpp"
#include "frontend/tracing/random_state.hpp"

namespace braze {

using namespace frontend;

namespace {

const Tensor& state_of(const Generator& generator) { return std::get<0>(generator.braze_fields()); }

void write_state(const Tensor& state, const Tensor& saved) {
  require_dtype(saved, "state", i64);
  require_shape(saved, "state", {2});
  if (Trace::current() != nullptr) return assign(state, conform(saved, state.shape()));
  const std::vector<int64_t> words = saved.to_vector<int64_t>();
  generator_in(resolve(state)).set({words[0], words[1]});
}

/// 64 random bits for each element.
Tensor random_bits(const Shape& shape, const std::optional<Generator>& generator) {
  require_sizes(shape);
  const Tensor reservation = reserve_streams(state_of(generator ? *generator : default_generator()), 1);
  const Tensor stream = select(reservation, 0, 1);
  const Tensor key = key_for_this_sample(select(reservation, 0, 0), stream);
  return map(ir::Op::philox, {spread_to(key, shape), spread_to(stream, shape), reshape(iota(product(shape)), shape)});
}

/// The bits in the significand.
int precision_of(DType dtype) {
  if (ir::is_half(dtype)) return dtype == f16 ? 11 : 8;
  return dtype == f32 ? 24 : 53;
}

/// In [0, 1), in the compute type. It takes only as many of the low bits as `dtype` holds, so nothing rounds up to 1.
Tensor to_uniform(const Tensor& bits, DType dtype) {
  const int count = precision_of(dtype);
  const Tensor whole = (dtype == f64 ? bits : bits.to(i32)) & ((int64_t{1} << count) - 1);
  return whole.to(compute_type(dtype)) * std::ldexp(1, -count);
}

Tensor uniform(const Shape& shape, DType dtype, const std::optional<Generator>& generator) {
  return to_uniform(random_bits(shape, generator), dtype);
}

DType real_dtype(const RandomOptions& options, DType usual = f32) {
  const DType dtype = options.dtype.value_or(usual);
  if (!is_floating_point(dtype)) reject("makes floating-point numbers, and was asked for {}", to_string(dtype));
  return dtype;
}

Shape pairs_for(Shape shape) {
  shape.push_back(2);
  return shape;
}

RandomOptions of_parts(RandomOptions options) {
  options.dtype = ir::real_type(options.dtype.value());
  return options;
}

/// Rejects a dtype that cannot hold every whole number from `low` to `high`.
void require_exact(const Dim& low, const Dim& high, DType dtype) {
  reject_complex(dtype);
  if (dtype == i64) return;
  const bool is_real = is_floating_point(dtype);
  const int64_t most = is_real ? int64_t{1} << precision_of(dtype) : ir::identity(ir::Combine::min, dtype).integer();
  const int64_t least = is_real ? -most : ir::identity(ir::Combine::max, dtype).integer();
  if (low < least || high > most)
    reject("{} cannot hold every number from {} to {}", to_string(dtype), show(low), show(high));
}

// Within this of zero, 64 bits make the chances of all numbers in a range equal to nine digits.
constexpr int64_t narrow_range = int64_t{1} << 32;

/// The upper 64 bits of the product of two unsigned numbers.
Tensor high_product(const Tensor& a, const Tensor& b) {
  auto low = [](const Tensor& x) { return x & 0xffffffff; };
  auto high = [&](const Tensor& x) { return low(x >> 32); };
  const Tensor middle = high(a) * low(b) + high(low(a) * low(b));
  return high(a) * high(b) + high(middle) + high(low(a) * high(b) + low(middle));
}

Tensor is_below_unsigned(const Tensor& a, const Tensor& b) { return (a < b) ^ ((a ^ b) < 0); }

Tensor drop_some(const Tensor& x, const Tensor& p, const GeneratorOptions& options) {
  require_floating_point(x);
  const Tensor wide = to_compute_type(x);
  const Tensor is_kept = uniform(x.shape(), f32, options.generator) >= p;
  return cast(wide * where(is_kept, cast(1 / (1 - p), wide.dtype()), 0), x.dtype());
}

void require_weights(const Tensor& weights, const Dim& samples, bool replacement) {
  require_floating_point(weights);
  require_rank(weights, "tensor of weights", 1, 2);
  if (samples < 1 || weights.size(-1) < (replacement ? 1 : samples)) {
    reject("cannot draw {} of {} categories {} replacement", show(samples), show(weights.size(-1)),
           replacement ? "with" : "without");
  }
  check((weights >= 0) & (weights < infinity), "a weight is negative, infinite or NaN");
  check(any(weights > 0, -1), "the weights of a distribution are all zero");
}

}  // namespace

Generator::Generator(std::shared_ptr<TensorImpl> state) : state_(Access::tensor(std::move(state))) {}

Generator::Generator(uint64_t seed) : Generator(make_random_state({static_cast<int64_t>(seed), 0})) {
  // One that a traced function makes starts from its seed in every call.
  const std::shared_ptr<TensorImpl> state = Access::impl(state_);
  if (is_checking()) Access::rebind(state_, Access::impl(own_literal(state)));
  if (Trace* trace = Trace::current()) Access::rebind(state_, Access::impl(trace->add_constant(state)));
}

void Generator::manual_seed(uint64_t seed) {
  const OperatorScope scope("manual_seed");
  set_state(Generator(seed).state_);
}

Tensor Generator::get_state() const {
  return enter("get_state", [](const Tensor& state) { return reserve_streams(state, 0); }, state_);
}

void Generator::set_state(const Tensor& saved) { enter("set_state", write_state, state_, saved); }

Generator default_generator() { return Generator(default_random_state()); }

void manual_seed(uint64_t seed) { default_generator().manual_seed(seed); }

Tensor rand(const Shape& shape, const RandomOptions& options) {
  BRAZE_OPERATOR(rand, shape, options);
  work_on(options.device);
  if (options.dtype && is_complex(*options.dtype)) return view_as_complex(rand(pairs_for(shape), of_parts(options)));
  const DType dtype = real_dtype(options);
  return cast(uniform(shape, dtype, options.generator), dtype);
}

// Box and Muller's. The radius gets 31 bits in f32, so the tails reach 6.6 standard deviations.
Tensor randn(const Shape& shape, const RandomOptions& options) {
  BRAZE_OPERATOR(randn, shape, options);
  work_on(options.device);
  if (options.dtype && is_complex(*options.dtype))
    return view_as_complex(randn(pairs_for(shape), of_parts(options)) / std::numbers::sqrt2);
  const DType dtype = real_dtype(options);
  const Tensor bits = random_bits(shape, options.generator);
  const Tensor depth = dtype == f64 ? 1 - uniform(shape, f64, options.generator)
                                    : (((bits >> 32).to(i32) & 0x7fffffff).to(f32) + 0.5) * 0x1p-31;
  return cast(sqrt(log(depth) * -2) * cos(to_uniform(bits, compute_type(dtype)) * (2 * std::numbers::pi)), dtype);
}

Tensor rand_like(const Tensor& x, const RandomOptions& options) {
  BRAZE_OPERATOR(rand_like, x, options);
  work_on(options.device);
  return rand(x.shape(), {options.generator, options.dtype.value_or(x.dtype())});
}

Tensor randn_like(const Tensor& x, const RandomOptions& options) {
  BRAZE_OPERATOR(randn_like, x, options);
  work_on(options.device);
  return randn(x.shape(), {options.generator, options.dtype.value_or(x.dtype())});
}

Tensor uniform_like(const Tensor& x, double low, double high, const RandomOptions& options) {
  BRAZE_OPERATOR(uniform_like, x, low, high, options);
  work_on(options.device);
  const DType dtype = real_dtype(options, x.dtype());
  if (!(low <= high)) reject("low {} must not be above high {}", low, high);
  if (!std::isfinite(high - low)) reject("the range from {} to {} is too wide", low, high);
  for (const double each : {low, high, high - low}) require_fits(each, dtype);
  const Tensor drawn = cast(uniform(x.shape(), compute_type(dtype), options.generator) * (high - low) + low, dtype);
  // The draws that round up to `high` make up for those that `low` lacks from below.
  return where(drawn < high, drawn, low);
}

Tensor normal(const Tensor& mean, const Tensor& std, const GeneratorOptions& options) {
  BRAZE_OPERATOR(normal, mean, std, options);
  const Tensor& first = is_weak(mean) ? std : mean;
  if (!is_weak(first)) require_floating_point(first);
  const DType dtype = is_weak(first) ? f32 : first.dtype();
  const std::optional<ir::Scalar> spread = known_number(std);
  if (spread && !(spread->real() >= 0)) reject("std must be at least 0, and is {}", to_string(*spread));
  if (!spread) check(std >= 0, "std must be at least 0, and is negative or NaN");
  const Promoted in({mean, std}, compute_type(dtype));
  return cast(in[0] + in[1] * randn_like(in[0], {options.generator}), dtype);
}

Tensor randint(const Dim& low, const Dim& high, const Shape& shape, const RandomOptions& options) {
  BRAZE_OPERATOR(randint, low, high, shape, options);
  work_on(options.device);
  const DType dtype = options.dtype.value_or(i64);
  if (low >= high) reject("low {} must be less than high {}", show(low), show(high));
  require_exact(low, high - 1, dtype);
  const Tensor count = Tensor(high) - Tensor(low);  // it wraps where the range is wider than i64's positive half
  const Tensor bits = random_bits(shape, options.generator);
  if (low > -narrow_range && high < narrow_range) return cast(high_product(bits, count) + low, dtype);
  // With 64 bits alone, some numbers of a range this wide would come twice as often as their neighbours.
  const Tensor carried = high_product(random_bits(shape, options.generator), count);
  const Tensor below = bits * count;
  return cast(high_product(bits, count) + is_below_unsigned(below + carried, below) + low, dtype);
}

Tensor randint(const Dim& high, const Shape& shape, const RandomOptions& options) {
  return randint(0, high, shape, options);
}

Tensor randint_like(const Tensor& x, const Dim& low, const Dim& high, const RandomOptions& options) {
  BRAZE_OPERATOR(randint_like, x, low, high, options);
  work_on(options.device);
  return randint(low, high, x.shape(), {options.generator, options.dtype.value_or(x.dtype())});
}

Tensor randperm(const Dim& count, const RandomOptions& options) {
  BRAZE_OPERATOR(randperm, count, options);
  work_on(options.device);
  const DType dtype = options.dtype.value_or(i64);
  require_exact(0, count - 1, dtype);
  return cast(argsort(random_bits({count}, options.generator)), dtype);
}

Tensor bernoulli(const Tensor& probabilities, const GeneratorOptions& options) {
  BRAZE_OPERATOR(bernoulli, probabilities, options);
  require_floating_point(probabilities);
  check((probabilities >= 0) & (probabilities <= 1), "a probability is not between 0 and 1");
  const Tensor wide = to_compute_type(probabilities);
  return cast(uniform(wide.shape(), wide.dtype(), options.generator) < wide, default_dtype(probabilities));
}

Tensor dropout(const Tensor& x, double p, bool training, const GeneratorOptions& options) {
  const bool drops_some = training && p > 0 && p < 1;
  if (drops_some) return enter<Eagerly::fused>("dropout", drop_some, x, Tensor(p), options);
  const OperatorScope scope("dropout");
  if (!(p >= 0 && p <= 1)) reject("p must be from 0 to 1, and is {}", p);
  if (!training || p == 0) return x;
  require_floating_point(x);
  return x * 0;
}

Tensor multinomial(const Tensor& weights, const Dim& num_samples, const MultinomialOptions& options) {
  BRAZE_OPERATOR(multinomial, weights, num_samples, options);
  require_weights(weights, num_samples, options.replacement);
  const Tensor wide = weights.to(f64) / amax(weights, -1, {.keepdim = true});  // so that their sum cannot overflow
  if (!options.replacement && num_samples != 1) {
    // Each category waits an exponential time, at its weight's rate, and the first to finish are drawn.
    const Tensor wait = -log1p(-uniform(weights.shape(), f64, options.generator)) / wide;
    return topk(wait, num_samples, -1, {.largest = false}).indices;
  }
  const Tensor cumulative = cumsum(wide, -1);
  const Shape shape = spliced(weights.shape(), weights.dim() - 1, weights.dim(), {num_samples});
  return searchsorted(cumulative, uniform(shape, f64, options.generator) * slice(cumulative, -1, -1), {.right = true});
}

}  // namespace braze
