# Defines braze::runtime and braze::runtime_static, and those of braze::braze, ::distributed and ::onnx that are installed.
include(${CMAKE_CURRENT_LIST_DIR}/braze-runtime.targets.cmake)
include(${CMAKE_CURRENT_LIST_DIR}/braze.targets.cmake OPTIONAL)
include(${CMAKE_CURRENT_LIST_DIR}/braze-distributed.targets.cmake OPTIONAL)
include(${CMAKE_CURRENT_LIST_DIR}/braze-onnx.targets.cmake OPTIONAL)

foreach(braze_component IN LISTS braze_FIND_COMPONENTS)
  if(TARGET braze::${braze_component})
    set(braze_${braze_component}_FOUND TRUE)
  elseif(braze_FIND_REQUIRED_${braze_component})
    set(braze_FOUND FALSE)
    set(braze_NOT_FOUND_MESSAGE "This installation of Braze has no component called ${braze_component}.")
  endif()
endforeach()
