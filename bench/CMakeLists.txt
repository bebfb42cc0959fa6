add_library(braze_workloads OBJECT workloads.cpp)
target_include_directories(braze_workloads PUBLIC . ${PROJECT_SOURCE_DIR}/include)

add_executable(braze_bench eager.cpp limits.cpp main.cpp)
target_link_libraries(braze_bench PRIVATE braze::braze braze_workloads OpenMP::OpenMP_CXX)
if(NOT CMAKE_CROSSCOMPILING)
  set_source_files_properties(limits.cpp PROPERTIES COMPILE_OPTIONS "-march=native;-ffp-contract=fast")
endif()

add_executable(large_graphs large_graphs.cpp)
target_link_libraries(large_graphs PRIVATE braze::braze)
target_compile_options(large_graphs PRIVATE -O0)
