braze_layer(distributed OBJECT)
target_include_directories(braze_distributed PUBLIC ${PROJECT_SOURCE_DIR}/include)
target_link_libraries(braze_distributed PUBLIC MPI::MPI_CXX)
