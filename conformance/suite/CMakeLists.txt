add_library(ironrail-suite STATIC
  ../cli/check.c
  runner/report.c runner/run.c runner/trial.c
  harness/arena.c harness/case.c harness/channel.c harness/fibers.c harness/flow.c harness/plan.c
  harness/rank.c harness/stage.c harness/stage_real.c harness/stage_simulated.c harness/usage.c
  harness/assumptions.c harness/waiting.c harness/warnings.c
  cases/cases.c cases/connecting.c cases/devices.c cases/faults.c cases/groups.c cases/handshake.c
  cases/lifecycle.c cases/limits.c cases/liveness.c cases/memory.c cases/packets.c cases/process.c
  cases/drills.c cases/failover.c cases/first_contact.c cases/outages.c cases/rejoin.c
  cases/provider.c cases/slowness.c cases/standby.c
  cases/rails.c cases/random.c cases/recovery.c cases/settings.c cases/teardown.c cases/transfers.c)
target_link_libraries(ironrail-suite PUBLIC ironrail-machine-option ironrail-ofi PkgConfig::CHECK
                      Threads::Threads)

add_library(nccl-net-planted MODULE planted/wrapper.c)
target_link_libraries(nccl-net-planted PRIVATE ${CMAKE_DL_LIBS})

add_executable(ironrail-planted-tests planted/tests.c)
target_link_libraries(ironrail-planted-tests PRIVATE ironrail-common ironrail-test-program)
add_dependencies(ironrail-planted-tests ironrail nccl-net-ironrail nccl-net-planted)
