option(IRONRAIL_FUZZ "Make a build, with clang, that serves only the target `fuzzers`" OFF)
set(targets cases handles packets scripts settings)
set(harness flow.c forge.c packet.c pair.c)

# Any build compiles them, so that the compilers' warnings and clang-tidy see them.
if(NOT IRONRAIL_FUZZ)
  list(TRANSFORM targets APPEND .c)
  add_library(ironrail-fuzz-objects OBJECT ${targets} ${harness})
  return()
endif()

set(sanitize -fsanitize=address,undefined -fno-sanitize-recover=all)
add_compile_options(${sanitize})
add_link_options(${sanitize} -fsanitize=fuzzer)
# Only the branches of what is being tested guide the search.
foreach(library base faults core sim-plugin)
  target_compile_options(ironrail-${library} PRIVATE ${sanitize} -fsanitize=fuzzer-no-link)
endforeach()
# The engine never compares the input's own bytes, so tracing that would only cost time.
target_compile_options(ironrail-core PRIVATE -fno-sanitize-coverage=trace-cmp)
target_compile_options(ironrail-sim PRIVATE -fsanitize=address)

add_library(fuzz-harness STATIC ${harness} ../nccl/net.c ../nccl/proxy.c)
target_link_libraries(fuzz-harness PUBLIC ironrail-sim ${CMAKE_DL_LIBS})

add_custom_target(fuzzers)
foreach(name ${targets})
  add_executable(fuzz-${name} ${name}.c)
  target_link_libraries(fuzz-${name} PRIVATE fuzz-harness)
  add_dependencies(fuzzers fuzz-${name})
endforeach()

target_sources(fuzz-cases PRIVATE ../campaign/case_load.c ../campaign/case_save.c
               ../campaign/fields.c ../campaign/scenario.c ../cli/common.c)
target_compile_definitions(fuzz-cases PRIVATE BIN_TO_LIB=".")
target_compile_options(fuzz-cases PRIVATE -fsanitize=fuzzer-no-link)
target_link_libraries(fuzz-cases PRIVATE PkgConfig::JANSSON)
