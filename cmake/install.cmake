include(CMakePackageConfigHelpers)

set(braze_package_dir ${CMAKE_INSTALL_LIBDIR}/cmake/braze)
install(TARGETS braze EXPORT braze)
install(TARGETS braze_command)
install(DIRECTORY include/braze TYPE INCLUDE)
install(EXPORT braze NAMESPACE braze:: FILE braze-config.cmake DESTINATION ${braze_package_dir})
# A program written against one release works with every later one.
write_basic_package_version_file(braze-config-version.cmake COMPATIBILITY AnyNewerVersion)
install(FILES ${PROJECT_BINARY_DIR}/braze-config-version.cmake DESTINATION ${braze_package_dir})
