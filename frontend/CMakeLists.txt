braze_layer(frontend OBJECT)
target_link_libraries(braze_frontend PUBLIC braze_driver PRIVATE nlohmann_json::nlohmann_json)
target_link_libraries(braze_frontend PUBLIC ${CMAKE_DL_LIBS})
target_include_directories(braze_frontend SYSTEM PRIVATE ${BRAZE_LIBZIP_INCLUDE})
target_compile_definitions(braze_frontend PRIVATE BRAZE_LIBZIP_MAJOR=${braze_libzip_major})
# The library binds its own functions, so they may be inlined. That shows in the time of a tiny call.
target_compile_options(braze_frontend PRIVATE -fno-semantic-interposition -fno-plt)
