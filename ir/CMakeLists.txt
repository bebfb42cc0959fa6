braze_layer(ir STATIC)
target_link_libraries(braze_ir PUBLIC braze_support)
