add_executable(ironrail-stream main.c commands.c host.c ring.c steps.c stream.c ../nccl/proxy.c)
target_link_libraries(ironrail-stream PRIVATE ironrail-common)
add_dependencies(ironrail-stream nccl-net-ironrail)
