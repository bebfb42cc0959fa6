# Everything comes from the system. scripts/lib.sh names the Debian packages.

# Debian installs each LLVM under a prefix of its own, and its default one may be too old.
set(braze_oldest_llvm 19)
foreach(version RANGE ${braze_oldest_llvm} 30)
  if(NOT LLVM_DIR AND EXISTS /usr/lib/llvm-${version}/lib/cmake/llvm/LLVMConfig.cmake)
    set(LLVM_DIR /usr/lib/llvm-${version}/lib/cmake/llvm CACHE PATH "LLVM's CMake package" FORCE)
  endif()
endforeach()
find_package(LLVM REQUIRED CONFIG)
if(LLVM_VERSION_MAJOR LESS braze_oldest_llvm)
  message(FATAL_ERROR "Braze needs LLVM ${braze_oldest_llvm} or newer, and found ${LLVM_PACKAGE_VERSION}. Set LLVM_DIR.")
endif()
llvm_map_components_to_libnames(braze_llvm_libraries orcjit nativecodegen passes bitreader bitwriter)
add_library(braze_llvm INTERFACE)
target_include_directories(braze_llvm SYSTEM INTERFACE ${LLVM_INCLUDE_DIRS})
target_link_libraries(braze_llvm INTERFACE ${braze_llvm_libraries})

find_package(OpenMP REQUIRED COMPONENTS CXX)
# An active conda environment is on PATH, and its fmt is not the one that the system's spdlog was built with.
foreach(package fmt spdlog nlohmann_json CLI11)
  find_package(${package} REQUIRED CONFIG NO_SYSTEM_ENVIRONMENT_PATH)
endforeach()
find_path(BRAZE_DLPACK_INCLUDE dlpack/dlpack.h REQUIRED)
find_package(PkgConfig REQUIRED)
pkg_check_modules(sleef REQUIRED IMPORTED_TARGET sleef)
pkg_check_modules(xxhash REQUIRED IMPORTED_TARGET libxxhash)
