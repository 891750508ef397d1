/* SPDX-License-Identifier: Apache-2.0 */
/*
 * The shape of the data path, which the compiler cannot know. Calls would cost more than its short
 * functions do, so each stretch of it is compiled as one piece. ci/cost shows what a hint is worth.
 */
#ifndef IR_BASE_HINTS_H
#define IR_BASE_HINTS_H

/* Begins a stretch: all that it calls is inlined, but for functions with one of these marks. */
#define IR_STRETCH __attribute__((flatten, noinline))
/* A steady flow of messages never calls it, so the paths that lead to it are moved aside. */
#define IR_RARE __attribute__((cold, noinline))

#endif
