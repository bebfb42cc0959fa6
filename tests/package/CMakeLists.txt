# A user's project, which sees only the installed package. `check` builds and runs it.
cmake_minimum_required(VERSION 3.25)
project(braze_user LANGUAGES CXX)
find_package(braze REQUIRED)
add_executable(fusion fusion.cpp)
target_link_libraries(fusion PRIVATE braze::braze)
