braze_layer(exporter OBJECT)
target_link_libraries(braze_exporter PUBLIC braze_ir PRIVATE onnx_proto)
target_compile_definitions(braze_exporter PRIVATE BRAZE_VERSION="${PROJECT_VERSION}")
target_compile_options(braze_exporter PRIVATE -O1) # as fast here as more, and it compiles in half the time
