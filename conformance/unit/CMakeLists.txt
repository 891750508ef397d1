set(machines ${CMAKE_CURRENT_BINARY_DIR}/machines)
add_custom_command(OUTPUT ${machines}/made DEPENDS ironrail-machine
                   COMMAND ${CMAKE_COMMAND} -E rm -rf ${machines}
                   COMMAND ${CMAKE_COMMAND} -E make_directory ${machines}
                   COMMAND ironrail-machine p4d ${machines}/p4d
                   COMMAND ironrail-machine p5 ${machines}/p5
                   COMMAND ${CMAKE_COMMAND} -E touch ${machines}/made)

add_library(ironrail-seam-tests STATIC seam.c seam_test.c)
target_compile_definitions(ironrail-seam-tests PRIVATE MACHINES="${machines}"
                           EFA_PROVIDER_PATH="${PROJECT_BINARY_DIR}/efa")
target_link_libraries(ironrail-seam-tests PUBLIC ironrail-sim ironrail-ofi ironrail-test-program)

add_executable(ironrail-efa-tests efa_main.c efa.c efa_baseline_test.c efa_gpu_test.c
               efa_installation_test.c efa_misuse_test.c efa_port_test.c ${machines}/made)
target_link_libraries(ironrail-efa-tests PRIVATE ironrail-seam-tests ironrail-efa ironrail-suite
                      ironrail-bench)
add_dependencies(ironrail-efa-tests simefa-fi)

add_executable(ironrail-unit-tests main.c ids_test.c lock_test.c match_test.c plan_test.c
               schedule_test.c drill_test.c script_test.c settings_test.c aws_settings_test.c
               shm_test.c wire_test.c topology_test.c tuner_test.c campaign_test.c outage_test.c)
target_compile_definitions(ironrail-unit-tests PRIVATE
                           AWS_MANUAL="${PROJECT_SOURCE_DIR}/docs/aws-ofi-nccl.md"
                           SETTINGS_MANUAL="${PROJECT_SOURCE_DIR}/docs/settings.md")
target_link_libraries(ironrail-unit-tests PRIVATE ironrail-campaign ironrail-ofi
                      ironrail-discover ironrail-machines ironrail-test-program)
target_sources(ironrail-unit-tests PRIVATE
               seam_assumptions_test.c seam_keys_test.c seam_sockets_test.c
               signal_test.c stranger_test.c tiny_job.c)
target_link_libraries(ironrail-unit-tests PRIVATE ironrail-seam-tests ironrail-suite)
