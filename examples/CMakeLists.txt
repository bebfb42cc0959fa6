find_package(ZLIB REQUIRED)
add_executable(nearest_mean nearest_mean.cpp)
target_link_libraries(nearest_mean PRIVATE braze::braze ZLIB::ZLIB)
