find_package(ZLIB REQUIRED)
add_compile_options(-O0) # their time is spent in kernels, and optimizing them is slow
link_libraries(braze::braze ZLIB::ZLIB)

foreach(example char_gpt decode_gpt2 fit_ode nearest_mean serve spectral train_cnn train_mlp)
  add_executable(${example} ${example}.cpp)
endforeach()

add_executable(llama llama/main.cpp)
target_include_directories(llama PRIVATE .)
target_link_libraries(llama PRIVATE CLI11::CLI11 nlohmann_json::nlohmann_json)

if(BRAZE_MPI)
  add_executable(train_mlp_parallel train_mlp.cpp)
  target_compile_definitions(train_mlp_parallel PRIVATE DATA_PARALLEL)
  target_link_libraries(train_mlp_parallel PRIVATE braze::distributed)
endif()
