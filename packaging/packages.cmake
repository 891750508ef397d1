# `cpack` makes a tarball, and `cpack -G DEB` a Debian package.
set(CPACK_GENERATOR TGZ)
set(CPACK_SOURCE_GENERATOR "")
set(CPACK_STRIP_FILES ON)
set(CPACK_PACKAGE_FILE_NAME ironrail-${PROJECT_VERSION}-linux-${CMAKE_SYSTEM_PROCESSOR})
set(CPACK_PACKAGE_CONTACT Ironrail CACHE STRING "The Debian package's maintainer")
set(CPACK_PACKAGE_DESCRIPTION_SUMMARY "NCCL network plugin that survives the failure of a rail")
string(CONCAT CPACK_PACKAGE_DESCRIPTION
  "Ironrail stripes NCCL's messages over several NICs through libfabric, and\n"
  "keeps a job running when one of them fails. The ironrail command checks,\n"
  "measures and simulates it, with no GPU.")
if(NOT TARGET sim-cuda)
  string(APPEND CPACK_PACKAGE_DESCRIPTION "\n\nThis build has no GPUDirect.")
endif()

set(CPACK_DEBIAN_FILE_NAME DEB-DEFAULT)
set(CPACK_DEBIAN_PACKAGE_SECTION net)
set(CPACK_DEBIAN_PACKAGE_SHLIBDEPS ON)
# The plugin opens libfabric with dlopen, where dpkg-shlibdeps does not see which version it needs.
set(CPACK_DEBIAN_PACKAGE_DEPENDS "libfabric1 (>= 1.17)")
set(CPACK_DEBIAN_PACKAGE_CONTROL_EXTRA ${CMAKE_CURRENT_SOURCE_DIR}/triggers)
set(CPACK_DEBIAN_PACKAGE_CONTROL_STRICT_PERMISSION ON)

set(CPACK_IRONRAIL_CROSSCOMPILED ${CMAKE_CROSSCOMPILING})
set(CPACK_PROJECT_CONFIG_FILE ${CMAKE_CURRENT_SOURCE_DIR}/before-packing.cmake)
set(CPACK_VERBATIM_VARIABLES ON)
include(CPack)
