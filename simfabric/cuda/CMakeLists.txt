# The driver lives beside the efa provider, since the two must share one world.
target_sources(ironrail-efa PRIVATE ${CMAKE_CURRENT_SOURCE_DIR}/driver.c)
target_include_directories(ironrail-efa SYSTEM PRIVATE ${IRONRAIL_CUDA_INCLUDE_DIR})
target_link_options(ironrail-efa INTERFACE LINKER:--undefined=sim_cuda_driver
                    LINKER:--export-dynamic-symbol=sim_cuda_driver)

# In a directory of its own, so that nothing takes it for the real one unasked.
add_library(sim-cuda SHARED module.c)
target_include_directories(sim-cuda SYSTEM PRIVATE ${IRONRAIL_CUDA_INCLUDE_DIR})
target_link_libraries(sim-cuda PRIVATE simefa-fi)
set_target_properties(sim-cuda PROPERTIES OUTPUT_NAME cuda SOVERSION 1 BUILD_RPATH_USE_ORIGIN ON
                      LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/cuda)
