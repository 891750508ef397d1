add_library(ironrail-common STATIC nccl/net.c nccl/proxy.c nccl/tuner.c cli/common.c)
target_link_libraries(ironrail-common PUBLIC ironrail-base PkgConfig::JANSSON ${CMAKE_DL_LIBS})
file(RELATIVE_PATH bin_to_lib ${CMAKE_INSTALL_FULL_BINDIR} ${CMAKE_INSTALL_FULL_LIBDIR})
set_source_files_properties(cli/common.c PROPERTIES COMPILE_DEFINITIONS BIN_TO_LIB="${bin_to_lib}")

add_library(ironrail-machine-option STATIC cli/machine.c)
target_link_libraries(ironrail-machine-option PUBLIC ironrail-common ironrail-shipped)

add_library(ironrail-test-program STATIC program.c)
target_link_libraries(ironrail-test-program PUBLIC PkgConfig::CHECK)

add_subdirectory(suite)
add_subdirectory(bench)
add_subdirectory(campaign)
add_subdirectory(cost)
add_subdirectory(fuzz)
add_subdirectory(guest)
add_subdirectory(job)
add_subdirectory(memcheck)
add_subdirectory(netns)
add_subdirectory(unit)

add_library(ironrail-command STATIC cli/gpudirect.c cli/info.c cli/processes.c cli/top.c cli/tree.c)
target_link_libraries(ironrail-command PUBLIC ironrail-discover ironrail-suite ironrail-bench
                      ironrail-campaign ironrail-ofi)
add_library(ironrail-main OBJECT cli/main.c cli/version.c)
add_subdirectory(mutants)

add_executable(ironrail $<TARGET_OBJECTS:ironrail-main>)
target_link_libraries(ironrail PRIVATE ironrail-command)
add_dependencies(ironrail nccl-net-ironrail simefa-fi)
if(TARGET sim-cuda)
  add_dependencies(ironrail sim-cuda)
endif()
