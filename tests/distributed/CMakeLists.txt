find_package(ZLIB REQUIRED)

add_executable(rank_client rank_client.cpp)
target_link_libraries(rank_client PRIVATE braze::distributed MPI::MPI_CXX)
target_compile_options(rank_client PRIVATE -O0)

add_executable(distributed_tests collectives.cpp jobs.cpp observed_mpi.cpp ../harness/gpu.cpp)
target_link_libraries(distributed_tests PRIVATE test_harness braze_frontend braze_distributed ZLIB::ZLIB)
target_include_directories(distributed_tests PRIVATE ${PROJECT_SOURCE_DIR}/examples)
target_compile_options(distributed_tests PRIVATE -O0)
target_link_options(distributed_tests PRIVATE LINKER:--export-dynamic-symbol=MPIX_Query_cuda_support)
set(launch ${CMAKE_CURRENT_SOURCE_DIR}/launch)
target_compile_definitions(distributed_tests PRIVATE BRAZE_LAUNCH="${launch}" BRAZE_RANK_CLIENT="$<TARGET_FILE:rank_client>"
                                                     BRAZE_TRAIN_MLP="$<TARGET_FILE:train_mlp>"
                                                     BRAZE_COMMAND="$<TARGET_FILE:braze_command>")
add_dependencies(distributed_tests braze_command rank_client train_mlp train_mlp_parallel)

add_test(NAME distributed_jobs COMMAND distributed_tests "[jobs]")
add_test(NAME distributed_2_ranks COMMAND ${launch} 2 $<TARGET_FILE:distributed_tests> "[ranks]~[gpu]")
add_test(NAME distributed_3_ranks COMMAND ${launch} 3 $<TARGET_FILE:distributed_tests> "[ranks][brief]")
if(CUDAToolkit_FOUND)
  set(tags "[ranks][gpu]" "[ranks][gpu]~[mixed]") # the mock of an MPI for GPUs takes no memory of the host
  foreach(is_aware 0 1)
    list(GET tags ${is_aware} chosen)
    add_test(NAME distributed_cuda_aware_${is_aware} COMMAND ${launch} 2 $<TARGET_FILE:distributed_tests> ${chosen})
    set_tests_properties(distributed_cuda_aware_${is_aware} PROPERTIES ENVIRONMENT
                         "LD_LIBRARY_PATH=${PROJECT_BINARY_DIR}/tests/emulator/lib;BRAZE_TEST_CUDA_AWARE=${is_aware}")
  endforeach()
  if(TARGET emulated_nccl)
    add_test(NAME distributed_nccl COMMAND ${launch} 2 $<TARGET_FILE:distributed_tests> "[ranks][gpu]")
    set_tests_properties(distributed_nccl PROPERTIES ENVIRONMENT
                         "LD_LIBRARY_PATH=${PROJECT_BINARY_DIR}/tests/emulator/lib;EMULATED_NCCL=1")
  endif()
endif()
