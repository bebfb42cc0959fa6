find_package(Catch2 REQUIRED)
find_package(rapidcheck REQUIRED)
find_program(BRAZE_LLC llc HINTS ${LLVM_TOOLS_BINARY_DIR} REQUIRED)

add_executable(cache_client driver/cache_client.cpp)
target_compile_options(cache_client PRIVATE -O0)
target_link_libraries(cache_client PRIVATE braze::braze)

# The host links a shared LLVM: of another version than Braze's, if the system has one.
file(GLOB other_llvms /usr/lib/${CMAKE_LIBRARY_ARCHITECTURE}/libLLVM-1[4-8].so.1)
list(APPEND other_llvms LLVM)
list(GET other_llvms 0 other_llvm)
add_executable(host runtime/host.cpp)
target_include_directories(host SYSTEM PRIVATE ${LLVM_INCLUDE_DIRS})
target_link_libraries(host PRIVATE ${other_llvm} braze::braze OpenMP::OpenMP_CXX)
target_compile_options(host PRIVATE -O0)

add_executable(no_compiler runtime/no_compiler.cpp)
target_link_libraries(no_compiler PRIVATE braze_runtime)
target_compile_options(no_compiler PRIVATE -O0)
add_test(NAME no_compiler COMMAND no_compiler)
set_tests_properties(no_compiler PROPERTIES PASS_REGULAR_EXPRESSION "-21 from 1. -13 from 2. -5 from 0.")

if(BRAZE_LIBFUZZER)
  add_executable(fuzz_readers frontend/files/fuzz_readers.cpp)
  target_link_options(fuzz_readers PRIVATE -fsanitize=fuzzer)
  target_link_libraries(fuzz_readers PRIVATE braze_frontend braze_exporter braze_importer)
else()
  add_library(fuzz_readers OBJECT frontend/files/fuzz_readers.cpp) # so that it keeps compiling
  target_link_libraries(fuzz_readers PRIVATE braze_driver)
  target_include_directories(fuzz_readers PRIVATE $<TARGET_PROPERTY:braze_frontend,INTERFACE_INCLUDE_DIRECTORIES>)
  target_compile_options(fuzz_readers PRIVATE -O0)
endif()
set(sample_files BRAZE_TRACES_DIR="${PROJECT_SOURCE_DIR}/examples/traces"
                 BRAZE_STORED_PROGRAM="${CMAKE_CURRENT_SOURCE_DIR}/frontend/files/program-1/mixed.braze")
target_compile_definitions(fuzz_readers PRIVATE ${sample_files})

add_executable(python_client python/client.cpp)
target_link_libraries(python_client PRIVATE braze::braze braze_workloads)
target_compile_options(python_client PRIVATE -O0)
add_executable(layers_client python/layers_client.cpp)
target_link_libraries(layers_client PRIVATE braze::braze)
target_compile_options(layers_client PRIVATE -O0)

if(BRAZE_ONNX)
  foreach(client import_client onnx_client)
    add_executable(${client} python/${client}.cpp)
    target_include_directories(${client} PRIVATE ${PROJECT_SOURCE_DIR}/examples)
    target_link_libraries(${client} PRIVATE braze::onnx)
    target_compile_options(${client} PRIVATE -O0)
  endforeach()
endif()

add_executable(check_math codegen/check_math.cpp)
target_include_directories(check_math PRIVATE .)
target_link_libraries(check_math PRIVATE braze::braze OpenMP::OpenMP_CXX)

# These reach below the public interface, so they link the layers and not the shared library.
set(BRAZE_TEST_SOURCES *_test.cpp CACHE STRING "Which tests to build")
file(GLOB_RECURSE test_sources CONFIGURE_DEPENDS harness/*.cpp ${BRAZE_TEST_SOURCES})
list(FILTER test_sources EXCLUDE REGEX "harness/(main|system|tensors).cpp")
add_library(test_harness OBJECT harness/main.cpp harness/system.cpp harness/tensors.cpp)
target_include_directories(test_harness PUBLIC .)
target_link_libraries(test_harness PUBLIC braze_frontend Catch2::Catch2)
target_compile_options(test_harness PRIVATE -O0)
find_package(CUDAToolkit QUIET)
if(NOT CUDAToolkit_FOUND)
  message(WARNING "There is no CUDA toolkit, so the CUDA back end is built and not tested.")
  list(FILTER test_sources EXCLUDE REGEX toolkit_test|ptx_test)
endif()
set(with_lines ${test_sources})
list(FILTER with_lines INCLUDE REGEX places_test)
list(FILTER test_sources EXCLUDE REGEX places_test)
add_executable(braze_tests ${with_lines})
braze_sources(braze_tests ${test_sources})
target_include_directories(braze_tests SYSTEM PRIVATE ${CUDAToolkit_INCLUDE_DIRS})
target_link_libraries(braze_tests PRIVATE braze_frontend braze_fusion braze_codegen braze_workloads test_harness rapidcheck
                                          nlohmann_json::nlohmann_json)
target_compile_options(braze_tests PRIVATE -O0) # their time is spent in the library, and optimizing them is slow
target_compile_definitions(braze_tests PRIVATE BRAZE_LLC="${BRAZE_LLC}" BRAZE_COMMAND="$<TARGET_FILE:braze_command>"
                                               BRAZE_CHAR_GPT="$<TARGET_FILE:char_gpt>" BRAZE_HOST="$<TARGET_FILE:host>"
                                               BRAZE_CACHE_CLIENT="$<TARGET_FILE:cache_client>"
                                               BRAZE_EXPECTED_DIR="${CMAKE_CURRENT_SOURCE_DIR}/pytorch/expected"
                                               BRAZE_RELEASE_FILES="${CMAKE_CURRENT_SOURCE_DIR}/frontend/files/0.1.0"
                                               ${sample_files})
set_property(SOURCE ${with_lines} PROPERTY COMPILE_OPTIONS -g1)
add_dependencies(braze_tests braze_command cache_client char_gpt host)

set(tags ir fusion codegen cache threads memory control random views jit operators pytorch products distributions tools
         autodiff attention flex training files quantized deployment
         embedding limits steady)
set(untagged "~[cuda]~[emulated]~[toolkit]~[timing]~[tuning]~[newer_gpu]~[no_cublas]~[samples]")
foreach(tag IN LISTS tags)
  add_test(NAME ${tag} COMMAND braze_tests "[${tag}]")
  string(APPEND untagged "~[${tag}]")
endforeach()
# The sweeps spend their time on kernels that seldom change, and count none.
set(use_cache BRAZE_TEST_CACHE=set:1)
set_property(TEST pytorch random views distributions products flex limits quantized PROPERTY ENVIRONMENT_MODIFICATION ${use_cache})
set_property(TEST threads PROPERTY ENVIRONMENT_MODIFICATION OMP_WAIT_POLICY=unset:) # so that teams stay hot
# ASan would hold freed memory back, and take fresh pages in its place.
set_tests_properties(steady PROPERTIES ENVIRONMENT_MODIFICATION
                     ASAN_OPTIONS=string_append::quarantine_size_mb=0:thread_local_quarantine_size_kb=0)
add_test(NAME every_test_has_a_listed_tag COMMAND braze_tests --list-tests ${untagged})
set_tests_properties(every_test_has_a_listed_tag PROPERTIES PASS_REGULAR_EXPRESSION "(^|\n)0 matching test cases")

if(CUDAToolkit_FOUND)
  add_subdirectory(emulator)
  add_test(NAME cuda_toolkit COMMAND braze_tests "[toolkit]")
  add_test(NAME cuda_emulated COMMAND braze_tests "[emulated]")
  # Each kernel is compiled three times there, so these take a share. scripts/check-cuda takes all.
  set(parts own primitives control attention operators programs deployment)
  foreach(part IN LISTS parts)
    add_test(NAME cuda_${part} COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/cuda/run $<TARGET_FILE:braze_tests> 80 ${part})
  endforeach()
  list(TRANSFORM parts PREPEND cuda_)
  set_tests_properties(cuda_emulated ${parts} PROPERTIES ENVIRONMENT_MODIFICATION
                       LD_LIBRARY_PATH=path_list_prepend:${CMAKE_CURRENT_BINARY_DIR}/emulator/lib)

  set_property(TEST cuda_primitives cuda_control cuda_attention cuda_operators cuda_programs APPEND PROPERTY
               ENVIRONMENT_MODIFICATION ${use_cache})

  add_test(NAME cuda_newer_gpu COMMAND braze_tests "[newer_gpu]")
  add_test(NAME cuda_no_cublas COMMAND braze_tests "[no_cublas]")
  # A library by that name, with none of its functions, hides the toolkit's.
  set(here ${CMAKE_CURRENT_BINARY_DIR})
  file(MAKE_DIRECTORY ${here}/no_cublas)
  file(CREATE_LINK ../emulator/lib/libnvrtc.so.13 ${here}/no_cublas/libcublas.so.13 SYMBOLIC)
  set_tests_properties(cuda_newer_gpu PROPERTIES ENVIRONMENT
                       "LD_LIBRARY_PATH=${here}/emulator/lib;EMULATED_CUDA_CAPABILITY=990")
  set_tests_properties(cuda_no_cublas PROPERTIES ENVIRONMENT LD_LIBRARY_PATH=${here}/no_cublas:${here}/emulator/lib)
endif()

if(BRAZE_MPI)
  add_subdirectory(distributed)
endif()
if(BRAZE_MPI AND BRAZE_ONNX)
  add_subdirectory(docs)
endif()

add_test(NAME fashion_mnist COMMAND nearest_mean)
set_tests_properties(fashion_mnist PROPERTIES PASS_REGULAR_EXPRESSION "temporary bytes: 0\n.*correct: +6768 of 10000"
                                              ENVIRONMENT BRAZE_CACHE_DIR=${CMAKE_CURRENT_BINARY_DIR}/cache)

add_test(NAME train_mlp COMMAND train_mlp)
set_tests_properties(train_mlp PROPERTIES ENVIRONMENT BRAZE_CACHE_DIR=${CMAKE_CURRENT_BINARY_DIR}/cache
                     PASS_REGULAR_EXPRESSION "traces: +1 for.*correct: +(86[5-9]|8[7-9].|9..). of 10000")

add_test(NAME train_cnn COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/tools/resume_cnn.sh $<TARGET_FILE:train_cnn>)
set_tests_properties(train_cnn PROPERTIES ENVIRONMENT BRAZE_CACHE_DIR=${CMAKE_CURRENT_BINARY_DIR}/cache)

foreach(example fit_ode spectral)
  add_test(NAME ${example} COMMAND ${example})
  set_tests_properties(${example} PROPERTIES ENVIRONMENT BRAZE_CACHE_DIR=${CMAKE_CURRENT_BINARY_DIR}/cache)
endforeach()

add_test(NAME serve COMMAND serve)
set_tests_properties(serve PROPERTIES ENVIRONMENT BRAZE_CACHE_DIR=${CMAKE_CURRENT_BINARY_DIR}/cache
                     PASS_REGULAR_EXPRESSION "traces: 1, kernels compiled while serving: 0, torn answers: 0")

add_test(NAME package COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/package/check ${PROJECT_BINARY_DIR}
                              "-DCOMPONENTS=$<$<BOOL:${BRAZE_MPI}>:distributed>;$<$<BOOL:${BRAZE_ONNX}>:onnx>")
add_test(NAME must_not_compile COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/must_not_compile/check ${CMAKE_CXX_COMPILER})
set_tests_properties(package PROPERTIES ENVIRONMENT CXX=${CMAKE_CXX_COMPILER})
