add_library(ironrail-shipped STATIC heap.c host.c library.c system.c threads.c)
target_link_libraries(ironrail-shipped PUBLIC ironrail-efa ironrail-machines ${CMAKE_DL_LIBS})
