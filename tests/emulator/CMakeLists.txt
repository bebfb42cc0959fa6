# Stand-ins for the CUDA driver, NVRTC and NVIDIA's libraries. README.md says what they check.
set(CMAKE_LIBRARY_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR}/lib)
# Sanitizers are for Braze. They cannot follow the fibers here, and the kernels call hooks that have their names.
add_compile_options(-fno-sanitize=all)

file(READ prelude.cuh prelude)
file(CONFIGURE OUTPUT prelude.inc CONTENT "R\"prelude(@prelude@)prelude\"\n" @ONLY)
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS prelude.cuh)

add_library(emulator_support STATIC cache.cpp)
target_include_directories(emulator_support PUBLIC ..)
target_include_directories(emulator_support SYSTEM PUBLIC ${CUDAToolkit_INCLUDE_DIRS})
target_link_libraries(emulator_support PUBLIC ${CMAKE_DL_LIBS})

function(add_stand_in target name version)
  add_library(${target} SHARED ${ARGN})
  set_target_properties(${target} PROPERTIES OUTPUT_NAME ${name} SOVERSION ${version})
  target_link_libraries(${target} PRIVATE emulator_support)
  target_compile_options(${target} PRIVATE -O2) # every access of every kernel comes through here
  target_link_options(${target} PRIVATE LINKER:--no-undefined LINKER:-z,nodelete)
endfunction()

# Clang splits vector accesses before it instruments them, and so misses some of their faults.
set(kernel_compiler ${CMAKE_CXX_COMPILER})
if(NOT CMAKE_CXX_COMPILER_ID STREQUAL GNU)
  find_program(BRAZE_GXX g++)
  if(BRAZE_GXX)
    set(kernel_compiler ${BRAZE_GXX})
  endif()
endif()

add_stand_in(emulated_driver cuda 1 block.cpp compiler.cpp device_api.cpp driver.cpp fiber.cpp hooks.cpp memory.cpp
             memory_api.cpp module_api.cpp program.cpp stream.cpp stream_api.cpp tensor_cores.cpp)
target_include_directories(emulated_driver SYSTEM PRIVATE ${CMAKE_CURRENT_BINARY_DIR})
target_compile_definitions(emulated_driver PRIVATE EMULATOR_CXX="${kernel_compiler}"
                                                   EMULATOR_CXX_VERSION="${CMAKE_CXX_COMPILER_VERSION}")
# A fortified longjmp refuses to change stacks.
target_compile_options(emulated_driver PRIVATE -U_FORTIFY_SOURCE)

add_stand_in(emulated_nvrtc nvrtc 13 nvrtc.cpp)
target_compile_definitions(emulated_nvrtc PRIVATE EMULATOR_REAL_NVRTC="$<TARGET_FILE:CUDA::nvrtc>")

add_stand_in(emulated_cublas cublas 13 cublas.cpp)
target_link_libraries(emulated_cublas PRIVATE emulated_driver)
function(add_library_stand_in target name version source)
  add_stand_in(${target} ${name} ${version} ${source})
  target_link_libraries(${target} PRIVATE emulated_driver)
  add_dependencies(emulated_cublas ${target}) # or the toolkit's own would be loaded beside this driver
endfunction()
add_library_stand_in(emulated_cublas_lt cublasLt 13 cublas_lt.cpp)
add_library_stand_in(emulated_cufft cufft 12 cufft.cpp)
add_library_stand_in(emulated_cusolver cusolver 12 cusolver.cpp)
# These two are not in every toolkit.
find_file(BRAZE_CUDNN_HEADER cudnn.h HINTS ${CUDAToolkit_INCLUDE_DIRS})
if(BRAZE_CUDNN_HEADER)
  add_library_stand_in(emulated_cudnn cudnn 9 cudnn.cpp)
endif()
find_file(BRAZE_NCCL_HEADER nccl.h HINTS ${CUDAToolkit_INCLUDE_DIRS})
if(BRAZE_NCCL_HEADER AND BRAZE_MPI)
  add_library_stand_in(emulated_nccl nccl 2 nccl.cpp)
  target_link_libraries(emulated_nccl PRIVATE MPI::MPI_CXX)
endif()

add_executable(emulator_self_check self_check.cpp self_check_kernels.cpp self_check_main.cpp)
target_link_libraries(emulator_self_check PRIVATE emulator_support emulated_driver emulated_nvrtc emulated_cublas
                                                  Catch2::Catch2)
target_compile_options(emulator_self_check PRIVATE -O0)
add_test(NAME emulator COMMAND emulator_self_check)
set_tests_properties(emulator PROPERTIES ENVIRONMENT_MODIFICATION
                                         LD_LIBRARY_PATH=path_list_prepend:${CMAKE_LIBRARY_OUTPUT_DIRECTORY})
