# The simulated build: the shipped library's own objects, on the simulator instead of libfabric.
add_library(ironrail-sim STATIC
  clock.c fabric.c faults.c port.c post.c profiles.c wire.c world.c
  $<TARGET_OBJECTS:ironrail-core>)
target_link_libraries(ironrail-sim PUBLIC ironrail-faults)
