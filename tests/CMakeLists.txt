find_package(Catch2 REQUIRED)
find_package(rapidcheck REQUIRED)
find_program(BRAZE_LLC llc HINTS ${LLVM_TOOLS_BINARY_DIR} REQUIRED)

add_executable(cache_client runtime/cache_client.cpp)
target_link_libraries(cache_client PRIVATE braze::braze)

add_executable(check_math codegen/check_math.cpp)
target_include_directories(check_math PRIVATE .)
target_link_libraries(check_math PRIVATE braze::braze OpenMP::OpenMP_CXX)

# These reach below the public interface, so they link the layers and not the shared library.
file(GLOB test_sources CONFIGURE_DEPENDS support/*.cpp */*_test.cpp)
add_executable(braze_tests ${test_sources})
target_include_directories(braze_tests PRIVATE .)
target_link_libraries(braze_tests PRIVATE braze_frontend braze_fusion braze_codegen Catch2::Catch2 rapidcheck
                                          nlohmann_json::nlohmann_json)
target_compile_options(braze_tests PRIVATE -O0) # their time is spent in the library, and optimizing them is slow
target_compile_definitions(braze_tests PRIVATE BRAZE_LLC="${BRAZE_LLC}" BRAZE_COMMAND="$<TARGET_FILE:braze_command>"
                                               BRAZE_CACHE_CLIENT="$<TARGET_FILE:cache_client>"
                                               BRAZE_EXPECTED_DIR="${CMAKE_CURRENT_SOURCE_DIR}/pytorch/expected")
add_dependencies(braze_tests braze_command cache_client)

set(tags ir fusion codegen cache threads memory control random jit operators pytorch products distributions tools)
set(untagged "")
foreach(tag IN LISTS tags)
  add_test(NAME ${tag} COMMAND braze_tests "[${tag}]")
  string(APPEND untagged "~[${tag}]")
endforeach()
add_test(NAME every_test_has_a_listed_tag COMMAND braze_tests --list-tests ${untagged})
set_tests_properties(every_test_has_a_listed_tag PROPERTIES PASS_REGULAR_EXPRESSION "(^|\n)0 matching test cases")

add_test(NAME fashion_mnist COMMAND nearest_mean)
set_tests_properties(fashion_mnist PROPERTIES PASS_REGULAR_EXPRESSION "temporary bytes: 0\n.*correct: +6768 of 10000"
                                              ENVIRONMENT BRAZE_CACHE_DIR=${CMAKE_CURRENT_BINARY_DIR}/cache)

add_test(NAME package COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/package/check ${PROJECT_BINARY_DIR})
add_test(NAME must_not_compile COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/must_not_compile/check ${CMAKE_CXX_COMPILER})
set_tests_properties(package PROPERTIES ENVIRONMENT CXX=${CMAKE_CXX_COMPILER})
