# braze_layer(NAME STATIC|OBJECT SOURCES ...) makes the target braze_NAME from the folder NAME.
#
# The root of the project is on no include path. Each layer is reached through a folder that holds a link to it alone,
# so `#include "fusion/..."` compiles only in a target that links braze_fusion.
function(braze_layer name kind)
  set(door ${PROJECT_BINARY_DIR}/layers/${name})
  file(MAKE_DIRECTORY ${door})
  file(CREATE_LINK ${PROJECT_SOURCE_DIR}/${name} ${door}/${name} SYMBOLIC)
  add_library(braze_${name} ${kind} ${ARGN})
  target_include_directories(braze_${name} PUBLIC ${door})
endfunction()
