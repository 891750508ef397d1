add_executable(ironrail-unit-tests main.c ids_test.c match_test.c plan_test.c schedule_test.c seam.c
               drill_test.c script_test.c seam_test.c settings_test.c shm_test.c wire_test.c
               topology_test.c tuner_test.c campaign_test.c outage_test.c)
target_compile_definitions(ironrail-unit-tests PRIVATE
                           SETTINGS_MANUAL="${PROJECT_SOURCE_DIR}/docs/settings.md")
target_link_libraries(ironrail-unit-tests PRIVATE ironrail-campaign ironrail-ofi
                      ironrail-discover ironrail-machines ironrail-test-program)
target_sources(ironrail-unit-tests PRIVATE
               seam_assumptions_test.c seam_keys_test.c seam_sockets_test.c)
target_link_libraries(ironrail-unit-tests PRIVATE ironrail-suite)
