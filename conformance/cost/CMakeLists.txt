add_library(ironrail-cost-stream STATIC stream.c)
target_link_libraries(ironrail-cost-stream PUBLIC ironrail-machine-option)

add_executable(ironrail-instructions instructions.c)
target_link_libraries(ironrail-instructions PRIVATE ironrail-cost-stream)
add_dependencies(ironrail-instructions nccl-net-ironrail simefa-fi)

add_executable(ironrail-line-rate line_rate.c)
target_link_libraries(ironrail-line-rate PRIVATE ironrail-cost-stream)
