# The module braze._core, which pip builds through pyproject.toml. It uses the installed headers alone.
find_package(Python 3.11 REQUIRED COMPONENTS Interpreter Development.Module)
find_package(nanobind REQUIRED CONFIG)

file(GLOB operator_headers CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/include/braze/ops/*.hpp)
add_custom_command(
  OUTPUT operators.cpp
  COMMAND Python::Interpreter ${CMAKE_CURRENT_SOURCE_DIR}/write_operators.py operators.cpp
          ${PROJECT_SOURCE_DIR}/include/braze/tensor.hpp ${operator_headers}
  DEPENDS write_operators.py ${PROJECT_SOURCE_DIR}/include/braze/tensor.hpp ${operator_headers}
  VERBATIM)

nanobind_add_module(braze_python NB_SUPPRESS_WARNINGS native/arguments.cpp native/control.cpp native/function.cpp
                    native/module.cpp operators.cpp)
target_compile_options(nanobind-static PRIVATE -w)
target_include_directories(braze_python PRIVATE native)
target_include_directories(braze_python SYSTEM PRIVATE ${BRAZE_DLPACK_INCLUDE})
target_link_libraries(braze_python PRIVATE braze::braze)
add_dependencies(braze_python braze-runtime braze-runtime-static) # which the wheel holds too
set_target_properties(braze_python PROPERTIES OUTPUT_NAME _core INSTALL_RPATH $ORIGIN/${CMAKE_INSTALL_LIBDIR})
install(TARGETS braze_python LIBRARY DESTINATION . COMPONENT python)
