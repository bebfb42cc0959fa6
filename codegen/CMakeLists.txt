braze_layer(codegen STATIC)
target_link_libraries(braze_codegen PUBLIC braze_ir PRIVATE braze_llvm ${CMAKE_DL_LIBS})

# Each .cuh file becomes a string, for NVRTC.
set(cuda_sources "#pragma once\n")
foreach(name judge prelude product sort)
  set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS cuda/${name}.cuh)
  file(READ cuda/${name}.cuh text)
  string(APPEND cuda_sources "inline constexpr const char* ${name}_cuh = R\"cuh(${text})cuh\";\n")
endforeach()
file(CONFIGURE OUTPUT cuda_sources.hpp CONTENT "@cuda_sources@" @ONLY)

# The emitter leans on ir/ for its index arithmetic, so that is part of the fingerprint too.
file(GLOB_RECURSE fingerprinted CONFIGURE_DEPENDS *.[ch]pp *.cuh ${PROJECT_SOURCE_DIR}/ir/*.[ch]pp)
set(fingerprint ${CMAKE_CURRENT_BINARY_DIR}/codegen_fingerprint.hpp)
add_custom_command(
  OUTPUT ${fingerprint}
  COMMAND ${CMAKE_COMMAND} "-DSOURCES=${fingerprinted}" -DOUTPUT=${fingerprint} -P ${PROJECT_SOURCE_DIR}/cmake/fingerprint.cmake
  DEPENDS ${fingerprinted} ${PROJECT_SOURCE_DIR}/cmake/fingerprint.cmake
  VERBATIM)
target_sources(braze_codegen PRIVATE ${fingerprint})
target_include_directories(braze_codegen PRIVATE ${CMAKE_CURRENT_BINARY_DIR})
