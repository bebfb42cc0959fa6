find_package(Catch2 REQUIRED)
find_package(rapidcheck REQUIRED)

# The tests reach below the public interface, so they link the layers and not the shared library.
file(GLOB test_sources CONFIGURE_DEPENDS support/*.cpp */*_test.cpp)
add_executable(braze_tests ${test_sources} $<TARGET_OBJECTS:braze_frontend>)
target_include_directories(braze_tests PRIVATE .)
target_link_libraries(braze_tests PRIVATE braze_frontend braze_fusion braze_codegen Catch2::Catch2 rapidcheck nlohmann_json::nlohmann_json)
target_compile_options(braze_tests PRIVATE -O1)
target_link_options(braze_tests PRIVATE LINKER:--as-needed)
