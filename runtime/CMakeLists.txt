braze_layer(runtime STATIC)
target_link_libraries(braze_runtime PUBLIC braze_ir PRIVATE braze_driver braze_fusion braze_codegen OpenMP::OpenMP_CXX)
