braze_layer(ir STATIC
  bounds.cpp
  estimate.cpp
  expr.cpp
  expr_division.cpp
  formulas.cpp
  graph.cpp
  kernel.cpp
  lexer.cpp
  limits.cpp
  parse.cpp
  passes/consume_early.cpp
  passes/densify_scatters.cpp
  passes/eliminate_common_subexpressions.cpp
  passes/expand_attention.cpp
  passes/fold_constants.cpp
  passes/hoist_invariants.cpp
  passes/remove_dead_code.cpp
  passes/remove_proven_checks.cpp
  passes/resolve_long_scatters.cpp
  passes/rewrite.cpp
  passes/simplify.cpp
  passes/split_deep_products.cpp
  passes/write_carries_in_place.cpp
  primitive.cpp
  print.cpp
  scalar.cpp
  shape.cpp
  symbol_sources.cpp
  verify.cpp
)
target_include_directories(braze_ir PUBLIC ${PROJECT_SOURCE_DIR}/include)
target_link_libraries(braze_ir PUBLIC fmt::fmt)
