/* SPDX-License-Identifier: Apache-2.0 */
/* One rank's copy of the shipped library. */
#ifndef SIM_SHIPPED_COPY_H
#define SIM_SHIPPED_COPY_H

#include "simfabric/world.h"

/* A list of these ends with no name. */
struct sim_import {
    const char *name;
    void *address;
};
/* The condition makes the compiler compare the two types. */
#define SIM_IMPORT(name, stand_in)                                                                 \
    {                                                                                              \
#name, (void *)(1 ? (stand_in) : (name))                                                   \
    }

extern const struct sim_import sim_heap_imports[], sim_system_imports[], sim_thread_imports[];

/* library.c */
struct sim_library {
    void *handle;
    int file; /* -1 for the original */
};
ir_status sim_read_library(const char *path, struct ir_cause *why);
ir_status sim_load_library(struct sim_library *library, bool original, struct ir_cause *why);
void sim_rebind(const struct sim_library *library, const struct sim_import *imports);
void sim_unload_library(struct sim_library *library);

/* threads.c */
/* Lets time pass for the calling thread of the entered rank. */
void sim_thread_pause(uint64_t nanoseconds);
/* Waits for the threads that the entered rank has left running. */
void sim_finish_threads(void);

#endif
