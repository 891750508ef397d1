add_library(ironrail-machines STATIC sysfs.c types.c)
target_link_libraries(ironrail-machines PUBLIC ironrail-base)

add_executable(ironrail-machine main.c)
target_link_libraries(ironrail-machine PRIVATE ironrail-machines)
