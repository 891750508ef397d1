add_executable(ironrail-mistakes lock.c main.c message.c packet.c pool.c)
target_link_libraries(ironrail-mistakes PRIVATE ironrail-common ironrail-ofi ironrail-sim)
add_dependencies(ironrail-mistakes ironrail-machine simefa-fi)
