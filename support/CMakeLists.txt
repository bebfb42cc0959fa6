braze_layer(support STATIC)
target_include_directories(braze_support PUBLIC ${PROJECT_SOURCE_DIR}/include)
target_link_libraries(braze_support PUBLIC fmt::fmt PRIVATE spdlog::spdlog PkgConfig::xxhash ${CMAKE_DL_LIBS})
