braze_layer(driver STATIC)
target_link_libraries(braze_driver
  PUBLIC braze_runtime
  PRIVATE braze_fusion braze_codegen braze_llvm nlohmann_json::nlohmann_json PkgConfig::sleef ${CMAKE_DL_LIBS})
braze_fingerprint(driver driver fusion ir) # all that makes a plan
