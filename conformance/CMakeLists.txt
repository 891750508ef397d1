add_library(ironrail-common STATIC nccl/net.c nccl/proxy.c cli/common.c)
target_link_libraries(ironrail-common PUBLIC ironrail-base PkgConfig::JANSSON ${CMAKE_DL_LIBS})

add_library(ironrail-test-program STATIC program.c)
target_link_libraries(ironrail-test-program PUBLIC PkgConfig::CHECK)

add_subdirectory(suite)
add_subdirectory(bench)
add_subdirectory(campaign)
add_subdirectory(guest)
add_subdirectory(netns)
add_subdirectory(unit)

add_executable(ironrail cli/main.c cli/info.c)
target_link_libraries(ironrail PRIVATE ironrail-suite ironrail-bench ironrail-campaign ironrail-ofi)
add_dependencies(ironrail nccl-net-ironrail)
