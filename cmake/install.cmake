# Four components: `runtime`, `braze`, `distributed`, and `bundled`, which only the archive and the wheel take.
include(CMakePackageConfigHelpers)

set(braze_package_dir ${CMAKE_INSTALL_LIBDIR}/cmake/braze)
file(RELATIVE_PATH braze_include_from_lib ${CMAKE_INSTALL_FULL_LIBDIR} ${CMAKE_INSTALL_FULL_INCLUDEDIR})

# The library, and its files for CMake and pkg-config. Both find it from where they lie, so the whole can be moved.
function(braze_install target component requires description)
  set_target_properties(${target} PROPERTIES INSTALL_RPATH "$ORIGIN;$ORIGIN/braze")
  if(NOT CMAKE_CROSSCOMPILING)
    set(dependencies RUNTIME_DEPENDENCY_SET braze_dependencies)
  endif()
  install(TARGETS ${target} EXPORT ${target} ${dependencies} LIBRARY COMPONENT ${component})
  install(EXPORT ${target} NAMESPACE braze:: FILE ${target}.targets.cmake DESTINATION ${braze_package_dir}
          COMPONENT ${component})
  configure_file(cmake/braze.pc.in ${target}.pc @ONLY)
  install(FILES ${PROJECT_BINARY_DIR}/${target}.pc DESTINATION ${CMAKE_INSTALL_LIBDIR}/pkgconfig COMPONENT ${component})
endfunction()

set(private_libraries "-lgomp -lstdc++ -lm")
install(TARGETS braze-runtime-static EXPORT braze-runtime ARCHIVE COMPONENT runtime)
braze_install(braze-runtime runtime "" "Runs the programs that Braze exports")
unset(private_libraries)
install(FILES include/braze/program.h DESTINATION ${CMAKE_INSTALL_INCLUDEDIR}/braze COMPONENT runtime)
install(FILES ${BRAZE_DLPACK_INCLUDE}/dlpack/dlpack.h DESTINATION ${CMAKE_INSTALL_INCLUDEDIR}/braze/dlpack COMPONENT runtime)

braze_install(braze braze "" "${PROJECT_DESCRIPTION}")
install(DIRECTORY include/braze TYPE INCLUDE COMPONENT braze REGEX "/(distributed\\.hpp|onnx\\.hpp|program\\.h)$" EXCLUDE)
if(BRAZE_MPI)
  braze_install(braze-distributed distributed braze "Collectives over MPI for Braze")
  install(FILES include/braze/distributed.hpp DESTINATION ${CMAKE_INSTALL_INCLUDEDIR}/braze COMPONENT distributed)
endif()
if(BRAZE_ONNX)
  braze_install(braze-onnx braze braze "ONNX import and export for Braze")
  install(FILES include/braze/onnx.hpp DESTINATION ${CMAKE_INSTALL_INCLUDEDIR}/braze COMPONENT braze)
endif()

# A program written against one release works with every later one.
write_basic_package_version_file(braze-config-version.cmake COMPATIBILITY AnyNewerVersion)
install(FILES cmake/braze-config.cmake ${PROJECT_BINARY_DIR}/braze-config-version.cmake DESTINATION ${braze_package_dir}
        COMPONENT runtime)

# OpenMP and MPI are not among these, since a process must have only one of each.
if(NOT CMAKE_CROSSCOMPILING)
  install(RUNTIME_DEPENDENCY_SET braze_dependencies DESTINATION ${CMAKE_INSTALL_LIBDIR}/braze COMPONENT bundled
          EXCLUDE_FROM_ALL PRE_INCLUDE_REGEXES "^lib(fmt|onnx_proto|protobuf|sleef)\\." PRE_EXCLUDE_REGEXES .)
endif()
install(FILES ${braze_libzip_file} RENAME libzip.so.${braze_libzip_major} DESTINATION ${CMAKE_INSTALL_LIBDIR}/braze
        COMPONENT bundled EXCLUDE_FROM_ALL)

# The terms of what is compiled in or bundled, where Debian has them.
set(braze_third_parties llvm-${LLVM_VERSION_MAJOR}-dev libcli11-dev libdlpack-dev libfmt-dev libsleef-dev libspdlog-dev
                        libxxhash-dev libzip-dev nlohmann-json3-dev)
if(BRAZE_ONNX)
  list(APPEND braze_third_parties libonnx-dev libprotobuf-dev)
endif()
foreach(package IN LISTS braze_third_parties)
  install(FILES /usr/share/doc/${package}/copyright DESTINATION ${CMAKE_INSTALL_DOCDIR}/third-party RENAME ${package}
          COMPONENT runtime OPTIONAL)
endforeach()
