add_executable(ironrail-stream main.c commands.c holdings.c host.c ring.c steps.c stream.c
               ../nccl/proxy.c)
set_target_properties(ironrail-stream PROPERTIES ENABLE_EXPORTS ON) # holdings.c has a `listen`
target_link_libraries(ironrail-stream PRIVATE ironrail-common)
add_dependencies(ironrail-stream nccl-net-ironrail)
