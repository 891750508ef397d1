# The shipped library's own objects, with their calls of the allocator renamed so that the simulator
# can count and fail them. The two files of base/ that allocate come along for that reason.
add_library(ironrail-sim-plugin STATIC
  $<TARGET_OBJECTS:ironrail-core> ../plugin/base/ids.c ../plugin/base/pool.c)
set(IRONRAIL_ALLOCATOR_CALLS malloc calloc aligned_alloc reallocarray free CACHE INTERNAL "")
foreach(call ${IRONRAIL_ALLOCATOR_CALLS})
  list(APPEND renames --redefine-sym ${call}=sim_plugin_${call})
endforeach()
add_custom_command(TARGET ironrail-sim-plugin POST_BUILD
                   COMMAND ${CMAKE_OBJCOPY} ${renames} $<TARGET_FILE:ironrail-sim-plugin>)

# The simulated build: those objects on the simulator instead of libfabric.
add_library(ironrail-sim STATIC
  alarms.c clock.c connection.c events.c fabric.c faults.c heap.c host.c path.c play.c port.c post.c
  gpu_dmabuf.c gpu_memory.c gpu_runtime.c
  profiles.c wire.c world.c)
target_link_libraries(ironrail-sim PUBLIC ironrail-sim-plugin ironrail-faults ironrail-base)
target_link_libraries(ironrail-sim-plugin PUBLIC ironrail-sim ironrail-base)

add_subdirectory(efa)
if(IRONRAIL_CUDA AND IRONRAIL_CUDA_INCLUDE_DIR)
  add_subdirectory(cuda)
endif()
add_subdirectory(machine)
add_subdirectory(shipped)
