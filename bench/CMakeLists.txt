add_executable(braze_bench main.cpp workloads.cpp)
target_link_libraries(braze_bench PRIVATE braze::braze)
