braze_layer(fusion STATIC
  arrange_loops.cpp
  body_writer.cpp
  build_loops.cpp
  canonicalize.cpp
  carried_parameters.cpp
  choose_lanes.cpp
  choose_turns.cpp
  dependency_order.cpp
  fuse.cpp
  group.cpp
  group_stages.cpp
  instances.cpp
  make_stages.cpp
  matrices.cpp
  mixing_stage.cpp
  program.cpp
  refine_axes.cpp
  sketch.cpp
  sketch_group.cpp
  stage.cpp
  storage_policy.cpp
  tile_mixing.cpp
  tile_product.cpp
  work.cpp
)
target_link_libraries(braze_fusion PUBLIC braze_ir)
