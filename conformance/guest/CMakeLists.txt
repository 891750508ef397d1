add_library(ironrail-guest STATIC guest.c host.c run.c)
target_link_libraries(ironrail-guest PUBLIC ironrail-common ironrail-machines ironrail-test-program)

add_executable(ironrail-guest-tests main.c elf_file.c bench_test.c command_test.c drill_test.c
               dropin_test.c exit_test.c footprint_test.c install_test.c launch_test.c
               library_test.c nccl_test.c sim_test.c topology_test.c cost_test.c)
target_compile_definitions(ironrail-guest-tests PRIVATE CMAKE_COMMAND="${CMAKE_COMMAND}"
                           BINDIR="${CMAKE_INSTALL_BINDIR}" LIBDIR="${CMAKE_INSTALL_LIBDIR}")
target_link_libraries(ironrail-guest-tests PRIVATE ironrail-guest)

add_executable(ironrail-gpudirect-tests gpudirect_test.c)
target_link_libraries(ironrail-gpudirect-tests PRIVATE ironrail-guest)

add_executable(ironrail-monitor-tests monitor_test.c ../cli/processes.c
               ${PROJECT_SOURCE_DIR}/plugin/abi/metrics.c)
target_link_libraries(ironrail-monitor-tests PRIVATE ironrail-guest)

add_executable(ironrail-trace-tests trace_test.c elf_file.c)
target_link_libraries(ironrail-trace-tests PRIVATE ironrail-guest ironrail-cuda)
if(IRONRAIL_NVTX_INCLUDE_DIR)
  add_library(ironrail-nvtx-tool MODULE nvtx_tool.c)
  target_include_directories(ironrail-nvtx-tool SYSTEM PRIVATE ${IRONRAIL_NVTX_INCLUDE_DIR})
endif()

# The library as it is built where CUDA's headers are missing.
add_library(nccl-net-no-cuda MODULE ${PROJECT_SOURCE_DIR}/plugin/abi/host.c
            ${PROJECT_SOURCE_DIR}/plugin/platform/cuda_absent.c $<TARGET_OBJECTS:ironrail-core>)
target_link_libraries(nccl-net-no-cuda PRIVATE ironrail-discover ironrail-faults ironrail-ofi)
target_link_options(nccl-net-no-cuda PRIVATE LINKER:-z,defs)

add_library(ironrail-old-plugin MODULE old_plugin.c)
target_link_libraries(ironrail-old-plugin PRIVATE ${CMAKE_DL_LIBS})

add_library(ironrail-saboteur MODULE saboteur.c)
target_link_libraries(ironrail-saboteur PRIVATE ${CMAKE_DL_LIBS})
