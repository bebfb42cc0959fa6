braze_layer(runtime STATIC)
target_link_libraries(braze_runtime PUBLIC braze_ir PRIVATE OpenMP::OpenMP_CXX)
braze_embed_cuda(runtime)
