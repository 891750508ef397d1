add_library(ironrail-base STATIC base/ids.c base/log.c base/pool.c base/settings.c base/status.c
            base/text.c)
target_link_libraries(ironrail-base PUBLIC Threads::Threads)

add_library(ironrail-ofi STATIC fabric/ofi/library.c fabric/ofi/providers.c)
target_include_directories(ironrail-ofi SYSTEM PUBLIC ${FABRIC_INCLUDE_DIRS})
target_link_libraries(ironrail-ofi PUBLIC ironrail-base ${CMAKE_DL_LIBS})
