cmake_minimum_required(VERSION 3.25)
project(braze VERSION 0.1.0 DESCRIPTION "A JIT trace-and-fuse compiler for tensor code" LANGUAGES C CXX)

if(PROJECT_IS_TOP_LEVEL)
  option(BUILD_TESTING "Build the tests, the examples and the benchmark" ON)
endif()
option(BRAZE_WARNINGS_AS_ERRORS "Fail the build on a compiler warning" OFF)
option(BRAZE_UNITY_BUILD "Compile the sources of each folder as one" ON)

if(PROJECT_IS_TOP_LEVEL AND NOT CMAKE_BUILD_TYPE AND NOT CMAKE_CONFIGURATION_TYPES)
  set(CMAKE_BUILD_TYPE Release CACHE STRING "Build type" FORCE)
endif()

set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_CXX_SCAN_FOR_MODULES OFF)
set(CMAKE_CXX_VISIBILITY_PRESET hidden)
set(CMAKE_VISIBILITY_INLINES_HIDDEN ON)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_COMPILE_WARNING_AS_ERROR ${BRAZE_WARNINGS_AS_ERRORS})
add_compile_options(-Wall -Wextra -Wpedantic -Wshadow -ffp-contract=off)
add_compile_options($<$<CONFIG:>:-O2>) # inside a project that has chosen no build type
if(CMAKE_CXX_COMPILER_ID STREQUAL GNU AND CMAKE_CXX_COMPILER_VERSION VERSION_LESS 13)
  add_compile_options(-Wno-restrict) # g++ 12 warns falsely on "text" + std::string (GCC bug 105329)
endif()

include(GNUInstallDirs)
include(cmake/dependencies.cmake)
include(cmake/layers.cmake)

add_subdirectory(support)
add_subdirectory(ir)
add_subdirectory(fusion)
add_subdirectory(codegen)
add_subdirectory(runtime)
add_subdirectory(driver)
add_subdirectory(frontend)
foreach(layer ir fusion codegen driver)
  target_compile_options(braze_${layer} PRIVATE $<$<CONFIG:Release>:-O2>) # they have no loops that gain from more
endforeach()

# These are all that braze::runtime holds. It takes only the functions that it uses, and needs no library for them.
foreach(layer support ir runtime)
  target_compile_definitions(braze_${layer} PRIVATE FMT_HEADER_ONLY)
  target_compile_options(braze_${layer} PRIVATE -ffunction-sections -fdata-sections $<$<CXX_COMPILER_ID:GNU>:-fno-gnu-unique>)
endforeach()
add_subdirectory(c_api)

# The library that users link. LLVM and the lower layers are inside it, and hidden.
braze_library(braze $<TARGET_OBJECTS:braze_frontend>)
target_link_libraries(braze PRIVATE braze_driver)
target_link_options(braze PRIVATE LINKER:--wrap=__cxa_atexit LINKER:--undefined=__wrap___cxa_atexit)
target_include_directories(braze PUBLIC $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include>
                                        $<INSTALL_INTERFACE:${CMAKE_INSTALL_INCLUDEDIR}>)
target_compile_features(braze PUBLIC cxx_std_20)

# The optional ones use it as any program does, and it knows nothing of them.
if(BRAZE_MPI)
  add_subdirectory(distributed)
  braze_library(distributed)
  target_link_libraries(braze-distributed PUBLIC braze PRIVATE braze_distributed)
endif()
if(BRAZE_ONNX)
  add_subdirectory(exporter)
  add_subdirectory(importer)
  braze_library(onnx)
  target_link_libraries(braze-onnx PUBLIC braze PRIVATE braze_exporter braze_importer)
endif()

include(cmake/install.cmake)
if(SKBUILD)
  add_subdirectory(python)
elseif(PROJECT_IS_TOP_LEVEL)
  add_subdirectory(tools)
  include(cmake/packages.cmake)
endif()

if(BUILD_TESTING AND PROJECT_IS_TOP_LEVEL)
  enable_testing()
  add_subdirectory(examples)
  add_subdirectory(bench)
  add_subdirectory(tests)
endif()
