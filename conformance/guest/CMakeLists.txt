add_executable(ironrail-guest-tests main.c elf_file.c guest.c host.c run.c bench_test.c
               command_test.c drill_test.c sim_test.c topology_test.c
               exit_test.c footprint_test.c launch_test.c library_test.c nccl_test.c
               dropin_test.c install_test.c)
target_compile_definitions(ironrail-guest-tests PRIVATE CMAKE_COMMAND="${CMAKE_COMMAND}"
                           BINDIR="${CMAKE_INSTALL_BINDIR}" LIBDIR="${CMAKE_INSTALL_LIBDIR}")
target_link_libraries(ironrail-guest-tests PRIVATE ironrail-common ironrail-machines
                      ironrail-test-program)

add_library(ironrail-saboteur MODULE saboteur.c)
target_link_libraries(ironrail-saboteur PRIVATE ${CMAKE_DL_LIBS})
