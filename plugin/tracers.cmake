# The tracers, which only the library can have. See docs/monitoring.md.
option(IRONRAIL_LTTNG "Feed the trace points to LTTng" OFF)
option(IRONRAIL_NVTX "Feed the trace points to NVTX" OFF)
option(IRONRAIL_PROFILER "Feed the trace points to NCCL's profiler" OFF)
find_path(IRONRAIL_NVTX_INCLUDE_DIR nvtx3/nvToolsExt.h HINTS ${IRONRAIL_CUDA_INCLUDE_DIR})

foreach(tracer IRONRAIL_LTTNG IRONRAIL_NVTX IRONRAIL_PROFILER)
  if(${tracer})
    target_compile_definitions(nccl-net-ironrail PRIVATE ${tracer})
    target_sources(nccl-net-ironrail PRIVATE abi/tracers.c engine/trace.c)
  endif()
endforeach()

if(IRONRAIL_LTTNG)
  pkg_check_modules(LTTNG REQUIRED IMPORTED_TARGET lttng-ust>=2.13)
  target_link_libraries(nccl-net-ironrail PRIVATE PkgConfig::LTTNG)
  # LTTng's threads outlast a dlclose, and so must its probes.
  target_link_options(nccl-net-ironrail PRIVATE LINKER:-z,nodelete)
endif()

if(IRONRAIL_NVTX)
  if(NOT IRONRAIL_NVTX_INCLUDE_DIR)
    message(FATAL_ERROR "IRONRAIL_NVTX needs nvtx3/nvToolsExt.h: set IRONRAIL_NVTX_INCLUDE_DIR")
  endif()
  target_include_directories(nccl-net-ironrail SYSTEM PRIVATE ${IRONRAIL_NVTX_INCLUDE_DIR})
endif()
