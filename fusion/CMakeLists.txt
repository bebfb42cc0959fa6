braze_layer(fusion STATIC)
target_link_libraries(braze_fusion PUBLIC braze_ir)
