#include "importer/operators/operators.hpp"

namespace braze::importer {
namespace {

RandomOptions drawn_as(const Call& c, DType dtype) { return {c.node.generator, dtype, c.evaluator.device()}; }

/// Those that end in `Like` have an input.
Shape shape_to_draw(const Call& c) { return c.has(0) ? c[0].shape() : Shape(c.attribute<Ints>("shape")); }
DType dtype_to_draw(const Call& c) { return c.dtype("dtype", c.has(0) ? c[0].dtype() : f32); }

Results random_normal(const Call& c) {
  const Tensor standard = randn(shape_to_draw(c), drawn_as(c, dtype_to_draw(c) == f64 ? f64 : f32));
  return (standard * c.real("scale", 1) + c.real("mean", 0)).to(dtype_to_draw(c));
}

Results random_uniform(const Call& c) {
  const DType dtype = dtype_to_draw(c);
  return uniform_like(zeros(shape_to_draw(c), c.as(dtype)), c.real("low", 0), c.real("high", 1), drawn_as(c, dtype));
}

Results random_classes(const Call& c) {
  const Tensor classes = multinomial(softmax(widened(c[0]), -1), c.integer("sample_size", 1), {true, c.node.generator});
  return classes.to(c.dtype("dtype", i32));
}

Results drop_out(const Call& c) {
  const Tensor x = c[0];
  const std::optional<Shape> is_training = c.has(2) ? c.known_sizes(2) : Shape{0};
  if (is_training == Shape{0}) return {x, ones_like(x, {c.opset() < 10 ? x.dtype() : boolean})};
  const Tensor ratio = where(c.scalar(2), c.has(1) ? c.scalar(1).to(f32) : Tensor(0.5), 0);
  const Tensor is_kept = rand_like(x, drawn_as(c, f32)) >= ratio;
  return {(widened(x) * is_kept / (1 - ratio)).to(x.dtype()), is_kept};
}

}  // namespace

Operators random_operators() {
  return {
      {"Bernoulli", [](const Call& c) { return bernoulli(c[0], {c.node.generator}).to(dtype_to_draw(c)); }},
      {"Dropout", drop_out},
      {"Multinomial", random_classes},
      {"RandomNormal", random_normal},
      {"RandomNormalLike", random_normal},
      {"RandomUniform", random_uniform},
      {"RandomUniformLike", random_uniform},
  };
}

}  // namespace braze::importer
