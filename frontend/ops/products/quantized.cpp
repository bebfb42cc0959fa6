// All of this is ordinary work on tensors. The compiler sees for itself where it can multiply integers.
#include "braze/quantized.hpp"

#include "braze/ops.hpp"
#include "frontend/ops/common/views.hpp"
#include "frontend/tracing/own_derivative.hpp"

namespace braze {

using namespace frontend;

namespace {

// Rows of codes are padded to whole blocks. With 4 bits, a block's first half is in the low bits of its bytes.
constexpr int64_t code_block = 32;

int64_t blocks_in(int64_t width, int64_t block) { return width / block + (width % block != 0 ? 1 : 0); }
int64_t in_whole_blocks(int64_t width) { return blocks_in(width, code_block) * code_block; }

int last_dim(const Tensor& x) { return static_cast<int>(x.dim()) - 1; }
Shape with_last_sizes(const Tensor& x, const Shape& sizes) { return spliced(x.shape(), last_dim(x), x.dim(), sizes); }
Tensor first_columns(const Tensor& x, int64_t count) { return run_of(x, last_dim(x), 0, count); }

/// [..., groups, size]. What the last group lacks is `filler`.
Tensor in_groups(const Tensor& x, int64_t size, const Tensor& filler) {
  const auto width = static_cast<int64_t>(x.size(-1));
  const int64_t groups = blocks_in(width, size);
  const Tensor whole = width % size == 0 ? x : surround(x, last_dim(x), 0, groups * size, filler);
  return reshaped(whole, with_last_sizes(x, {groups, size}));
}

void require_bits(int bits) {
  if (bits != 8 && bits != 4) reject("bits must be 8 or 4, and is {}", bits);
}

void require_consistent(const Quantized& weight) {
  require_bits(weight.bits);
  if (weight.width < 0 || weight.width > std::numeric_limits<int64_t>::max() - code_block || weight.group_size < 1)
    reject("the quantized weight has a width of {} and a group size of {}", weight.width, weight.group_size);
  require_rank(weight.codes, "tensor of codes", 1);
  const std::string of_weight =
      fmt::format("for a width of {} in {} bits and groups of {},", weight.width, weight.bits, weight.group_size);
  require_dtype(weight.codes, "tensor of codes, " + of_weight, weight.bits == 8 ? i8 : u8);
  require_shape(weight.codes, "tensor of codes, " + of_weight,
                with_last_sizes(weight.codes, {in_whole_blocks(weight.width) / 8 * weight.bits}));
  require_shape(weight.scales, "tensor of scales, " + of_weight,
                with_last_sizes(weight.codes, {blocks_in(weight.width, weight.group_size)}));
  if (!is_floating_point(weight.scales.dtype()))
    reject("the scales must be floating-point, and are {}", to_string(weight.scales.dtype()));
  if (!weight.offsets) return;
  require_dtype(*weight.offsets, "tensor of offsets", weight.scales.dtype());
  require_shape(*weight.offsets, "tensor of offsets", weight.scales.shape());
}

/// From signed codes, as `i8`.
Tensor pack_codes(const Tensor& codes, int bits) {
  const Tensor blocks = in_groups(codes, code_block, 0);
  if (bits == 8) return flatten(blocks, -2);
  const std::vector<Tensor> halves = chunk(cast(blocks + 8, u8), 2, -1);
  return flatten(halves[0] | halves[1] << 4, -2);
}

Tensor unpack_codes(const Quantized& weight) {
  if (weight.bits == 8) return weight.codes;
  const int64_t blocks = blocks_in(weight.width, code_block);
  const Tensor bytes = reshaped(weight.codes, with_last_sizes(weight.codes, {blocks, 1, code_block / 2}));
  const Tensor shifts = unsqueeze(run_of(iota(5, i32), 0, 0, 2, 4), 1);
  return reshaped(((cast(bytes, i32) >> shifts) & 15) - 8, with_last_sizes(weight.codes, {blocks * code_block}));
}

/// One value for each of the first `count` columns, from one for each group.
Tensor for_each_column(const Tensor& values, const Quantized& weight, int64_t count, DType dtype) {
  const int64_t size = std::min(weight.group_size, count);
  const Tensor repeated =
      spread_to(unsqueeze(cast(values, dtype), -1), with_last_sizes(values, {values.size(-1), size}));
  return first_columns(reshaped(repeated, with_last_sizes(values, {values.size(-1) * size})), count);
}

/// The first `count` columns, with no offsets.
Tensor scaled_codes(const Quantized& weight, int64_t count, DType dtype) {
  return cast(first_columns(unpack_codes(weight), count), dtype) * for_each_column(weight.scales, weight, count, dtype);
}

/// To a dtype of 16 bits it is rounded away from zero, so that no element falls outside the codes.
Tensor stored_scales(const Tensor& exact, DType dtype) {
  Tensor nearest = cast(exact, dtype);
  if (!ir::is_half(dtype)) return nearest;
  const double step = dtype == bf16 ? 0x1p-8 : 0x1p-11;
  const double least = dtype == bf16 ? 0x1p-133 : 0x1p-24;
  const Tensor further = exact + copysign(clamp_min(abs(exact) * step, least), exact);
  return where(abs(cast(nearest, f32)) < abs(exact), cast(further, dtype), nearest);
}

Tensor nearest_codes(const Tensor& groups, const Tensor& scales, int lowest, int highest) {
  return clamp(round(groups / where(scales == 0, 1, scales)), lowest, highest);
}

/// With its rows padded to whole blocks. The derivative passes straight through.
Tensor rounded_to_bytes(const Tensor& x) {
  constexpr int largest = 127;  // with no -128, a processor may negate a code
  const Tensor blocks = in_groups(x, code_block, 0);
  const Tensor scales = amax(abs(detach(blocks)), -1, {.keepdim = true}) / largest;
  const Tensor codes = cast(nearest_codes(detach(blocks), scales, -largest, largest), i8);
  auto straight_through = [](const Tensor& g, const Tensors&, const Tensor&) { return Tensors{g}; };
  return flatten(with_derivative(cast(codes, x.dtype()) * scales, {blocks}, straight_through), -2);
}

}  // namespace

Quantized quantize(const Tensor& weight, const QuantizeOptions& options) {
  BRAZE_OPERATOR(quantize, weight, options);
  require_floating_point(weight);
  require_rank(weight, "weight", 1);
  require_bits(options.bits);
  if (options.group_size < 0) reject("group_size must not be negative, and is {}", options.group_size);
  check(isfinite(weight), "the weight holds a NaN or an infinity");
  const auto width = static_cast<int64_t>(weight.size(-1));
  const int64_t row = std::max(in_whole_blocks(width), code_block);
  const int64_t size = options.group_size == 0 ? row : std::min(options.group_size, row);
  const int highest = (1 << (options.bits - 1)) - 1;
  const int lowest = -highest - 1;

  const Tensor wide = to_compute_type(detach(weight));
  const Tensor least = amin(in_groups(wide, size, infinity), -1, {.keepdim = true});
  const Tensor most = amax(in_groups(wide, size, -infinity), -1, {.keepdim = true});
  const double share = static_cast<double>(highest) / (highest - lowest);
  const Tensor offsets =
      cast(options.symmetric ? zeros_like(least) : least * share + most * (1 - share), weight.dtype());
  const Tensor middle = to_compute_type(offsets);
  // Halved, since the distances could overflow.
  const Tensor up = clamp_min(most / 2 - middle / 2, 0);
  const Tensor down = clamp_min(middle / 2 - least / 2, 0);
  // There is one more code below zero than above it. A negative scale gives that to the other side.
  const Tensor reach = maximum(maximum(up, down) / -lowest, minimum(up, down) / highest) * 2;
  const Tensor scales = stored_scales(where(up > down, -reach, reach), weight.dtype());

  const Tensor steps = to_compute_type(scales);
  const Tensor nearest = nearest_codes(in_groups(wide, size, 0) - middle, steps, lowest, highest);
  const Tensor codes = where(isinf(cast(nearest * steps + middle, weight.dtype())), nearest - sign(nearest), nearest);
  Quantized made{copy_of(pack_codes(first_columns(flatten(cast(codes, i8), -2), width), options.bits)),
                 copy_of(squeeze(scales, -1)),
                 std::nullopt,
                 options.bits,
                 size,
                 width};
  if (!options.symmetric) made.offsets = copy_of(squeeze(offsets, -1));
  return made;
}

Tensor dequantize(const Quantized& weight) {
  BRAZE_OPERATOR(dequantize, weight);
  require_consistent(weight);
  const DType wide = compute_type(weight.scales.dtype());
  const Tensor scaled = scaled_codes(weight, weight.width, wide);
  return cast(weight.offsets ? scaled + for_each_column(*weight.offsets, weight, weight.width, wide) : scaled,
              weight.scales.dtype());
}

Tensor linear(const Tensor& x, const Quantized& weight, const std::optional<Tensor>& bias) {
  BRAZE_OPERATOR(linear, x, weight, bias);
  require_consistent(weight);
  require_rank(weight.codes, "weight", 2, 2);
  require_floating_point(x);
  require_rank(x, "input", 1);
  if (x.size(-1) != weight.width)
    reject("the input of shape {} and the weight of shape [{}, {}] must have one last size", show(x.shape()),
           show(weight.codes.size(0)), weight.width);
  const DType wide = compute_type(x.dtype());
  const Tensor rounded = rounded_to_bytes(cast(x, wide));
  const int64_t depth = weight.group_size % code_block == 0 ? in_whole_blocks(weight.width) : weight.width;
  const Tensor input = first_columns(rounded, depth);
  Tensor result = linear(input, scaled_codes(weight, depth, wide));
  if (weight.offsets) {
    const Tensor sums = sum(in_groups(input, std::clamp<int64_t>(depth, 1, weight.group_size), 0), -1);
    result = result + linear(sums, cast(*weight.offsets, wide));
  }
  if (!bias) return cast(result, x.dtype());
  require_dtype(*bias, "bias", x.dtype());
  return cast(result + spread_to(*bias, result.shape()), x.dtype());
}

Tensor embedding(const Tensor& indices, const Quantized& weight) {
  BRAZE_OPERATOR(embedding, indices, weight);
  require_consistent(weight);
  Quantized rows = weight;
  rows.codes = embedding(indices, weight.codes);
  rows.scales = embedding(indices, weight.scales);
  if (weight.offsets) rows.offsets = embedding(indices, *weight.offsets);
  return dequantize(rows);
}

}  // namespace braze
