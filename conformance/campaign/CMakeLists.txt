add_library(ironrail-campaign STATIC
  ../cli/sim.c
  buffers.c campaign.c case_load.c case_save.c cases.c crew.c draw.c draw_faults.c draw_workload.c
  fields.c job.c noise.c oracles.c reach.c rejoin.c scenario.c seeds.c shrink.c stream.c sweeps.c
  trace.c traffic.c verdict.c)
target_link_libraries(ironrail-campaign PUBLIC ironrail-machine-option)
