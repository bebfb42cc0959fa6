braze_layer(importer OBJECT)
target_link_libraries(braze_importer PUBLIC braze_ir PRIVATE onnx_proto)
target_compile_options(braze_importer PRIVATE -O1) # its time is spent in the library
