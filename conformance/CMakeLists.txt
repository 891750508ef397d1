add_library(ironrail-common STATIC nccl/net.c cli/common.c ../plugin/base/status.c)
target_link_libraries(ironrail-common PUBLIC PkgConfig::JANSSON ${CMAKE_DL_LIBS})
