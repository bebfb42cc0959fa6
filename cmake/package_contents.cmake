# CPack reads this for each kind of package. A .deb depends on the libraries that the archive brings along.
if(CPACK_GENERATOR STREQUAL DEB)
  list(REMOVE_ITEM CPACK_COMPONENTS_ALL bundled)
else()
  set(CPACK_COMPONENTS_GROUPING ALL_COMPONENTS_IN_ONE)
  set(CPACK_COMPONENT_INCLUDE_TOPLEVEL_DIRECTORY ON)
endif()
