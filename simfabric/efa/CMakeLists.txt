add_library(ironrail-efa STATIC
  arrival.c av.c cq.c domain.c endpoint.c eq.c errors.c info.c machine.c memory.c nic.c ops.c
  options.c post.c provider.c quirks.c)
target_include_directories(ironrail-efa SYSTEM PUBLIC ${FABRIC_INCLUDE_DIRS})
target_link_libraries(ironrail-efa PUBLIC ironrail-sim)
# A program with a simulated world offers its own copy of the provider, which the module then uses.
target_link_options(ironrail-efa INTERFACE LINKER:--undefined=sim_efa_provider
                    LINKER:--export-dynamic-symbol=sim_efa_provider)

# In a directory of its own, for FI_PROVIDER_PATH.
set(exports ${CMAKE_CURRENT_SOURCE_DIR}/exports.map)
add_library(simefa-fi SHARED module.c)
target_link_libraries(simefa-fi PRIVATE ironrail-efa ${FABRIC_LINK_LIBRARIES})
# Its own world lasts as long as the process, so unloading it would leak that.
target_link_options(simefa-fi PRIVATE LINKER:--version-script=${exports} LINKER:-z,nodelete)
set_target_properties(simefa-fi PROPERTIES LINK_DEPENDS ${exports}
                      LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/efa)
