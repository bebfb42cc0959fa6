braze_layer(codegen STATIC)
target_link_libraries(braze_codegen PUBLIC braze_ir PRIVATE braze_llvm)
braze_embed_cuda(codegen)
braze_fingerprint(codegen codegen ir) # the emitters lean on ir/ for their index arithmetic
