# braze_layer(NAME STATIC|OBJECT) makes the target braze_NAME from the sources in the folder NAME.
#
# The root of the project is on no include path. Each layer is reached through a folder that holds a link to it alone,
# so `#include "fusion/..."` compiles only in a target that links braze_fusion.
function(braze_layer name kind)
  set(door ${PROJECT_BINARY_DIR}/layers/${name})
  file(MAKE_DIRECTORY ${door})
  file(CREATE_LINK ${PROJECT_SOURCE_DIR}/${name} ${door}/${name} SYMBOLIC)
  file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.cpp)
  add_library(braze_${name} ${kind} ${sources})
  target_include_directories(braze_${name} PUBLIC ${door})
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
  set_target_properties(${target} PROPERTIES EXPORT_NAME ${name})
  if(NOT SKBUILD) # a wheel holds no symbolic links
    set_target_properties(${target} PROPERTIES VERSION ${PROJECT_VERSION}
                                               SOVERSION ${PROJECT_VERSION_MAJOR}.${PROJECT_VERSION_MINOR})
  endif()
endfunction()
