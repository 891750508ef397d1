cmake_minimum_required(VERSION 3.18)
project(ironrail VERSION 0.1.0 LANGUAGES C)

if(NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE RelWithDebInfo CACHE STRING "Build type" FORCE)
endif()
option(IRONRAIL_WERROR "Treat compiler warnings as errors" OFF)
option(IRONRAIL_CUDA "Support GPU memory, if CUDA's headers are found" ON)
option(BUILD_TESTING "Build the test programs too, and not only what is installed" ON)
set(IRONRAIL_SANITIZE "" CACHE STRING "What -fsanitize= takes: address,undefined or thread")

set(CMAKE_C_STANDARD 11)
set(CMAKE_C_STANDARD_REQUIRED ON)
set(CMAKE_C_VISIBILITY_PRESET hidden)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
set(CMAKE_ARCHIVE_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})
set(CMAKE_LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})

add_compile_definitions(_GNU_SOURCE IRONRAIL_VERSION="${PROJECT_VERSION}")
add_compile_options(-Wall -Wextra -Wshadow -Wformat=2 -Wstrict-prototypes -Wmissing-prototypes
                    -Wvla -Wundef $<$<BOOL:${IRONRAIL_WERROR}>:-Werror>)
# Messages and debugging information name files from the top of the tree, wherever that was.
add_compile_options(-fmacro-prefix-map=${PROJECT_SOURCE_DIR}/=
                    -fdebug-prefix-map=${PROJECT_SOURCE_DIR}=.
                    -fdebug-prefix-map=${PROJECT_BINARY_DIR}=.
                    -fdebug-prefix-map=$<TARGET_PROPERTY:BINARY_DIR>=.)
include_directories(${PROJECT_SOURCE_DIR})
if(IRONRAIL_SANITIZE)
  add_compile_options(-fsanitize=${IRONRAIL_SANITIZE} -fno-sanitize-recover=undefined
                      -fno-omit-frame-pointer)
  add_link_options(-fsanitize=${IRONRAIL_SANITIZE})
endif()

include(GNUInstallDirs)
find_package(Threads REQUIRED)
find_package(PkgConfig REQUIRED)
pkg_check_modules(FABRIC REQUIRED libfabric>=1.17)
pkg_check_modules(HWLOC REQUIRED IMPORTED_TARGET hwloc>=2.1)
pkg_check_modules(CHECK REQUIRED IMPORTED_TARGET check)
pkg_check_modules(JANSSON REQUIRED IMPORTED_TARGET jansson)

if(NOT BUILD_TESTING)
  set(only_what_is_needed EXCLUDE_FROM_ALL)
endif()
add_subdirectory(plugin)
add_subdirectory(simfabric ${only_what_is_needed})
add_subdirectory(conformance ${only_what_is_needed})
add_subdirectory(packaging)
