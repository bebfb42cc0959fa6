braze_layer(c_api OBJECT)
target_link_libraries(braze_c_api PUBLIC braze_runtime)
target_compile_definitions(braze_c_api PRIVATE FMT_HEADER_ONLY)

braze_library(runtime $<TARGET_OBJECTS:braze_c_api>)
target_link_libraries(braze-runtime PRIVATE braze_runtime)

# One object, with only what the C functions reach and no other symbol, so it clashes with nothing of the host's.
set(object ${CMAKE_CURRENT_BINARY_DIR}/braze-runtime.o)
add_custom_command(
  OUTPUT ${object}
  COMMAND ${CMAKE_LINKER} -r --gc-sections --force-group-allocation -u braze_program_load -o ${object}
          $<TARGET_OBJECTS:braze_c_api> $<TARGET_FILE:braze_runtime> $<TARGET_FILE:braze_ir> $<TARGET_FILE:braze_support>
  COMMAND ${CMAKE_OBJCOPY} --wildcard --keep-global-symbol=braze_* --strip-unneeded ${object}
  DEPENDS braze_c_api $<TARGET_OBJECTS:braze_c_api> braze_runtime braze_ir braze_support
  VERBATIM)
add_library(braze-runtime-static STATIC ${object})
add_library(braze::runtime_static ALIAS braze-runtime-static)
set_target_properties(braze-runtime-static PROPERTIES OUTPUT_NAME braze-runtime EXPORT_NAME runtime_static LINKER_LANGUAGE C)
target_link_libraries(braze-runtime-static INTERFACE ${OpenMP_CXX_LIB_NAMES} stdc++ m)

foreach(library braze-runtime braze-runtime-static)
  target_include_directories(${library} INTERFACE $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include>
                                                  $<INSTALL_INTERFACE:${CMAKE_INSTALL_INCLUDEDIR}>)
endforeach()
