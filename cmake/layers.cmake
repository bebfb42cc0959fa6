# braze_sources(TARGET [SOURCE ...]) gives a target those sources, or all in and below this folder.
#
# Those of one folder are compiled as one, so that their templates are instantiated and optimized once. Their private
# names must therefore differ. CMake's own unity files have absolute paths, which keep checkouts from sharing a ccache.
function(braze_sources target)
  set(sources ${ARGN})
  if(NOT sources)
    file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.cpp)
  endif()
  if(NOT BRAZE_UNITY_BUILD)
    target_sources(${target} PRIVATE ${sources})
    return()
  endif()
  foreach(source IN LISTS sources)
    cmake_path(GET source PARENT_PATH folder)
    cmake_path(GET folder FILENAME group)
    file(RELATIVE_PATH path ${CMAKE_CURRENT_BINARY_DIR} ${source})
    string(APPEND includes_${group} "#include \"${path}\"\n")
    list(APPEND groups ${group})
  endforeach()
  list(REMOVE_DUPLICATES groups)
  foreach(group IN LISTS groups)
    file(CONFIGURE OUTPUT ${group}.cxx CONTENT "${includes_${group}}" @ONLY)
    target_sources(${target} PRIVATE ${CMAKE_CURRENT_BINARY_DIR}/${group}.cxx)
  endforeach()
endfunction()

# braze_layer(NAME STATIC|OBJECT) makes the target braze_NAME from the sources in the folder NAME.
#
# The root of the project is on no include path. Each layer is reached through a folder that holds a link to it alone,
# so `#include "fusion/..."` compiles only in a target that links braze_fusion.
function(braze_layer name kind)
  set(door ${PROJECT_BINARY_DIR}/layers/${name})
  file(MAKE_DIRECTORY ${door})
  file(CREATE_LINK ${PROJECT_SOURCE_DIR}/${name} ${door}/${name} SYMBOLIC)
  add_library(braze_${name} ${kind})
  braze_sources(braze_${name})
  target_include_directories(braze_${name} PUBLIC ${door})
endfunction()

# braze_embed_cuda(NAME) makes each file X.cuh of a layer the string X_cuh in NAME_sources.hpp, for NVRTC.
function(braze_embed_cuda name)
  file(GLOB_RECURSE files CONFIGURE_DEPENDS *.cuh)
  set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${files})
  set(strings "#pragma once\n")
  foreach(file IN LISTS files)
    cmake_path(GET file STEM stem)
    file(READ ${file} text)
    string(APPEND strings "inline constexpr const char* ${stem}_cuh = R\"cuh(${text})cuh\";\n")
  endforeach()
  file(CONFIGURE OUTPUT ${name}_sources.hpp CONTENT "@strings@" @ONLY)
  target_include_directories(braze_${name} PRIVATE ${CMAKE_CURRENT_BINARY_DIR})
endfunction()

# braze_fingerprint(NAME FOLDER ...) gives a layer NAME_fingerprint.hpp, with a hash of the sources in those folders.
function(braze_fingerprint name)
  list(TRANSFORM ARGN REPLACE ".+" "${PROJECT_SOURCE_DIR}/\\0/*.[ch]*" OUTPUT_VARIABLE patterns)
  file(GLOB_RECURSE sources CONFIGURE_DEPENDS ${patterns})
  set(header ${CMAKE_CURRENT_BINARY_DIR}/${name}_fingerprint.hpp)
  set(script ${PROJECT_SOURCE_DIR}/cmake/fingerprint.cmake)
  add_custom_command(OUTPUT ${header} COMMAND ${CMAKE_COMMAND} "-DSOURCES=${sources}" -DOUTPUT=${header} -P ${script}
                     DEPENDS ${sources} ${script} VERBATIM)
  add_custom_target(braze_${name}_fingerprint DEPENDS ${header})
  add_dependencies(braze_${name} braze_${name}_fingerprint)
  target_include_directories(braze_${name} PRIVATE ${CMAKE_CURRENT_BINARY_DIR})
endfunction()

# braze_library(NAME SOURCES ...) makes the shared library that users know as braze::NAME.
function(braze_library name)
  set(target braze-${name})
  if(name STREQUAL braze)
    set(target braze)
  endif()
  add_library(${target} SHARED ${ARGN})
  add_library(braze::${name} ALIAS ${target})
  target_link_options(${target} PRIVATE LINKER:--exclude-libs,ALL LINKER:--gc-sections LINKER:--as-needed
                                        LINKER:--no-undefined LINKER:-Bsymbolic-functions LINKER:-z,nodelete)
  set_target_properties(${target} PROPERTIES EXPORT_NAME ${name} LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})
  if(NOT SKBUILD) # a wheel holds no symbolic links
    set_target_properties(${target} PROPERTIES VERSION ${PROJECT_VERSION}
                                               SOVERSION ${PROJECT_VERSION_MAJOR}.${PROJECT_VERSION_MINOR})
  endif()
endfunction()
