add_library(ironrail-base STATIC
  base/aws_settings.c base/environment.c
  base/ids.c base/lock.c base/log.c base/pool.c base/quantity.c base/settings.c base/status.c base/text.c)
target_link_libraries(ironrail-base PUBLIC Threads::Threads)

add_library(ironrail-faults STATIC
  faults/effect.c faults/format.c faults/load.c faults/parse.c faults/scanner.c)
target_link_libraries(ironrail-faults PUBLIC ironrail-base)

add_library(ironrail-ofi STATIC
  fabric/ofi/addresses.c fabric/ofi/domain.c fabric/ofi/efa.c fabric/ofi/efa_errors.c
  fabric/ofi/linger.c fabric/ofi/memory.c fabric/ofi/receives.c
  fabric/ofi/defaults.c fabric/ofi/errors.c fabric/ofi/fabric.c fabric/ofi/library.c
  fabric/ofi/nics.c fabric/ofi/peers.c fabric/ofi/port.c fabric/ofi/providers.c fabric/ofi/shm.c
  fabric/ofi/shm_files.c fabric/ofi/sockets.c fabric/ofi/system.c fabric/ofi/poll.c
  fabric/ofi/post.c)
target_include_directories(ironrail-ofi SYSTEM PUBLIC ${FABRIC_INCLUDE_DIRS})
target_link_libraries(ironrail-ofi PUBLIC ironrail-base ${CMAKE_DL_LIBS})

# Only CUDA's headers are needed. The driver is found at run time.
find_path(IRONRAIL_CUDA_INCLUDE_DIR cuda.h
          HINTS ${CUDAToolkit_ROOT} ENV CUDAToolkit_ROOT ENV CUDA_HOME ENV CUDA_PATH
          PATHS /usr/local/cuda PATH_SUFFIXES include)
if(IRONRAIL_CUDA AND IRONRAIL_CUDA_INCLUDE_DIR)
  add_library(ironrail-cuda STATIC platform/cuda.c)
  target_include_directories(ironrail-cuda SYSTEM PRIVATE ${IRONRAIL_CUDA_INCLUDE_DIR})
else()
  message(STATUS "Building without CUDA, and so without GPUDirect")
  add_library(ironrail-cuda STATIC platform/cuda_absent.c)
endif()
target_link_libraries(ironrail-cuda PUBLIC ironrail-base ${CMAKE_DL_LIBS})

# Apart from the core, so that the simulated build cannot see the machine that it runs on.
add_library(ironrail-discover STATIC platform/discover.c)
target_link_libraries(ironrail-discover PUBLIC ironrail-base PkgConfig::HWLOC)

# Everything above the seam. The simulated build links these objects.
add_library(ironrail-core OBJECT
  abi/calls.c abi/gpu.c abi/layout.c abi/process.c abi/tables.c
  abi/metrics.c abi/monitor.c
  engine/count.c engine/keeper.c engine/quiesce.c engine/snapshot.c
  abi/nccl_defaults.c abi/tuner.c tuner/model.c tuner/rules.c
  engine/channel.c engine/comm.c engine/connect.c engine/device.c engine/engine.c engine/epoch.c
  engine/fence.c engine/health.c engine/hello.c engine/inbound.c engine/lane.c engine/link.c
  engine/match.c engine/memory.c engine/outbound.c engine/pairing.c engine/policy.c engine/probe.c
  engine/progress.c engine/receive.c engine/registration.c engine/report.c engine/request.c
  engine/schedule.c engine/send.c engine/spare.c engine/stall.c engine/trial.c engine/wire.c
  engine/flush.c engine/flusher.c engine/lines.c engine/loopback.c engine/write.c
  fabric/drill/clock.c fabric/drill/fabric.c fabric/drill/incoming.c fabric/drill/outgoing.c
  fabric/drill/port.c fabric/drill/queue.c fabric/drill/read.c
  platform/choose.c platform/instance.c platform/machine.c platform/nic_filter.c
  platform/plan.c platform/topology_file.c)

# The library compiles the same sources again, as a whole: a message crosses twenty of these files.
option(IRONRAIL_LTO "Optimise the library across its files" ON)
set(exports ${CMAKE_CURRENT_SOURCE_DIR}/abi/exports.map)
add_library(nccl-net-ironrail SHARED abi/host.c $<TARGET_PROPERTY:ironrail-core,SOURCES>
            $<TARGET_PROPERTY:ironrail-ofi,SOURCES> $<TARGET_PROPERTY:ironrail-base,SOURCES>)
target_include_directories(nccl-net-ironrail SYSTEM PRIVATE ${FABRIC_INCLUDE_DIRS})
target_compile_options(nccl-net-ironrail PRIVATE $<$<CONFIG:RelWithDebInfo>:-O3>)
set_target_properties(nccl-net-ironrail PROPERTIES INTERPROCEDURAL_OPTIMIZATION ${IRONRAIL_LTO}
                      EXPORT_COMPILE_COMMANDS OFF)
target_link_libraries(nccl-net-ironrail PRIVATE ironrail-cuda ironrail-discover ironrail-faults)
target_link_options(nccl-net-ironrail PRIVATE LINKER:--version-script=${exports} LINKER:-z,defs)
set_target_properties(nccl-net-ironrail PROPERTIES LINK_DEPENDS ${exports})

include(tracers.cmake)
include(install.cmake)
