add_library(ironrail-bench STATIC ../cli/bench.c chart.c allreduce.c bare.c bench.c fifo.c launcher.c log.c
            footprint.c options.c pair.c plugin.c rendezvous.c results.c spawn.c spread.c team.c
            threads.c timeline.c turn.c usage.c watch.c)
target_link_libraries(ironrail-bench PUBLIC ironrail-common PRIVATE ironrail-ofi m rt)
# At -O2, gcc leaves the loop that adds unvectorised.
set_source_files_properties(allreduce.c PROPERTIES COMPILE_OPTIONS -O3)
