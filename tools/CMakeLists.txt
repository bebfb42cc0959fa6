add_executable(braze_command
  cache/compare.cpp
  cache/index.cpp
  cache/line_diff.cpp
  cache/list.cpp
  cache/show.cpp
  cache/upkeep.cpp
  doctor.cpp
  json.cpp
  main.cpp
  terminal.cpp
  trace/code.cpp
  trace/diagram.cpp
  trace/explain.cpp
  trace/export.cpp
  trace/inputs.cpp
  trace/layout.cpp
  trace/page.cpp
  trace/report.cpp
  trace/run.cpp
  trace/sizes.cpp
)
set_target_properties(braze_command PROPERTIES OUTPUT_NAME braze)
target_include_directories(braze_command PRIVATE .)
target_compile_definitions(braze_command PRIVATE BRAZE_VERSION="${PROJECT_VERSION}")
target_compile_options(braze_command PRIVATE -O1) # as fast here as more, and it compiles in half the time
target_link_libraries(braze_command PRIVATE braze_frontend braze_fusion braze_codegen CLI11::CLI11 nlohmann_json::nlohmann_json)
target_link_options(braze_command PRIVATE LINKER:--as-needed LINKER:--gc-sections)
if(BRAZE_ONNX)
  target_link_libraries(braze_command PRIVATE braze_exporter)
  set_property(SOURCE trace/export.cpp PROPERTY COMPILE_DEFINITIONS BRAZE_HAS_ONNX)
endif()

file(RELATIVE_PATH bundle_from_bin ${CMAKE_INSTALL_FULL_BINDIR} ${CMAKE_INSTALL_FULL_LIBDIR}/braze)
set_target_properties(braze_command PROPERTIES INSTALL_RPATH $ORIGIN/${bundle_from_bin})
install(TARGETS braze_command COMPONENT braze)
