# cpack runs this once it knows the kind of package.
if(CPACK_GENERATOR STREQUAL DEB AND CPACK_IRONRAIL_CROSSCOMPILED)
  message(FATAL_ERROR "A cross build makes only a tarball: a .deb would get this machine's "
                      "architecture and dependencies")
endif()
