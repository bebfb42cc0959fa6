cmake_minimum_required(VERSION 3.25)
project(braze VERSION 0.1.0 DESCRIPTION "A JIT trace-and-fuse compiler for tensor code" LANGUAGES C CXX)

option(BUILD_TESTING "Build the tests, the examples and the benchmark" ${PROJECT_IS_TOP_LEVEL})
option(BRAZE_WARNINGS_AS_ERRORS "Fail the build on a compiler warning" OFF)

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
if(CMAKE_CXX_COMPILER_ID STREQUAL GNU AND CMAKE_CXX_COMPILER_VERSION VERSION_LESS 13)
  add_compile_options(-Wno-restrict) # g++ 12 warns falsely on "text" + std::string (GCC bug 105329)
endif()

include(GNUInstallDirs)
include(cmake/dependencies.cmake)
include(cmake/layers.cmake)

add_subdirectory(ir)
add_subdirectory(fusion)
add_subdirectory(codegen)
add_subdirectory(runtime)
add_subdirectory(frontend)

# The one library that users link. LLVM and the lower layers are inside it, and hidden.
add_library(braze SHARED $<TARGET_OBJECTS:braze_frontend> runtime/no_static_destructors.cpp)
add_library(braze::braze ALIAS braze)
target_link_libraries(braze PRIVATE braze_runtime)
target_link_options(braze PRIVATE LINKER:--exclude-libs,ALL LINKER:--gc-sections LINKER:--as-needed LINKER:--no-undefined
                                  LINKER:-Bsymbolic-functions LINKER:--wrap=__cxa_atexit LINKER:-z,nodelete)
target_include_directories(braze PUBLIC $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include>
                                        $<INSTALL_INTERFACE:${CMAKE_INSTALL_INCLUDEDIR}>)
target_compile_features(braze PUBLIC cxx_std_20)
set_target_properties(braze PROPERTIES VERSION ${PROJECT_VERSION} SOVERSION ${PROJECT_VERSION_MAJOR}.${PROJECT_VERSION_MINOR})

add_subdirectory(tools)
include(cmake/install.cmake)
if(SKBUILD)
  add_subdirectory(python)
endif()

if(BUILD_TESTING AND PROJECT_IS_TOP_LEVEL)
  enable_testing()
  add_subdirectory(examples)
  add_subdirectory(bench)
  add_subdirectory(tests)
endif()
