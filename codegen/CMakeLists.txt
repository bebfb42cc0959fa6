braze_layer(codegen STATIC
  cpu/arithmetic.cpp
  cpu/builder.cpp
  cpu/compile.cpp
  cpu/emit.cpp
  cpu/frame.cpp
  cpu/lanes.cpp
  cpu/math.cpp
  cpu/memory.cpp
  cpu/prefetch.cpp
  cpu/register_tiles.cpp
  cpu/schedule.cpp
  cpu/target.cpp
)
target_link_libraries(braze_codegen PUBLIC braze_ir PRIVATE braze_llvm)

# The emitter leans on ir/ for its index arithmetic, so that is part of the fingerprint too.
file(GLOB_RECURSE fingerprinted CONFIGURE_DEPENDS *.[ch]pp ${PROJECT_SOURCE_DIR}/ir/*.[ch]pp)
set(fingerprint ${CMAKE_CURRENT_BINARY_DIR}/codegen_fingerprint.hpp)
add_custom_command(
  OUTPUT ${fingerprint}
  COMMAND ${CMAKE_COMMAND} "-DSOURCES=${fingerprinted}" -DOUTPUT=${fingerprint} -P ${PROJECT_SOURCE_DIR}/cmake/fingerprint.cmake
  DEPENDS ${fingerprinted} ${PROJECT_SOURCE_DIR}/cmake/fingerprint.cmake
  VERBATIM)
target_sources(braze_codegen PRIVATE ${fingerprint})
target_include_directories(braze_codegen PRIVATE ${CMAKE_CURRENT_BINARY_DIR})
