add_library(ironrail-suite STATIC
  ../cli/check.c
  runner/report.c runner/run.c runner/trial.c
  harness/arena.c harness/assumptions.c harness/case.c harness/channel.c harness/fibers.c
  harness/flow.c harness/gpu.c harness/plan.c harness/rank.c harness/stage.c harness/stage_real.c
  harness/stage_simulated.c harness/usage.c harness/waiting.c harness/warnings.c
  cases/cases.c cases/connecting.c cases/devices.c cases/drills.c cases/failover.c cases/faults.c
  cases/economy.c
  cases/first_contact.c cases/gpu.c cases/gpu_flush.c cases/gpu_lines.c cases/gpu_memory.c
  cases/gpu_small.c cases/groups.c cases/handshake.c cases/lifecycle.c cases/limits.c
  cases/liveness.c cases/memory.c cases/outages.c cases/packets.c cases/process.c cases/provider.c
  cases/rails.c cases/random.c cases/recovery.c cases/rejoin.c cases/settings.c cases/slowness.c
  cases/standby.c cases/teardown.c cases/transfers.c)
target_link_libraries(ironrail-suite PUBLIC ironrail-machine-option ironrail-cuda ironrail-ofi
                      PkgConfig::CHECK Threads::Threads)

add_library(nccl-net-planted MODULE planted/wrapper.c)
target_link_libraries(nccl-net-planted PRIVATE ${CMAKE_DL_LIBS})

add_executable(ironrail-planted-tests planted/tests.c)
target_link_libraries(ironrail-planted-tests PRIVATE ironrail-common ironrail-test-program)
add_dependencies(ironrail-planted-tests ironrail nccl-net-ironrail nccl-net-planted)
