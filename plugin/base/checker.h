/* SPDX-License-Identifier: Apache-2.0 */
/* What valgrind's memcheck and AddressSanitizer cannot see for themselves. See docs/memcheck.md. */
#ifndef IR_BASE_CHECKER_H
#define IR_BASE_CHECKER_H

#include <stdbool.h>
#include <stddef.h>
#include <valgrind/memcheck.h>

#if defined(__SANITIZE_ADDRESS__)
#define IR_ASAN 1
#elif defined(__has_feature)
#define IR_ASAN __has_feature(address_sanitizer)
#else
#define IR_ASAN 0
#endif

#if IR_ASAN
#include <sanitizer/asan_interface.h>
#else
#define ASAN_POISON_MEMORY_REGION(bytes, length) ((void)0)
#define ASAN_UNPOISON_MEMORY_REGION(bytes, length) ((void)0)
#endif

/* Whether either is watching. A mark costs a dozen instructions, so the data path asks first. */
extern bool ir_checked __attribute__((visibility("hidden")));

/* Valgrind's other tools, which count and profile, must see the usual paths. */
static inline bool ir_under_memcheck(void)
{
    char byte = 0, validity;

    return VALGRIND_GET_VBITS(&byte, &validity, 1) == 1;
}

static inline void ir_mark_forbidden(const void *bytes, size_t length)
{
    VALGRIND_MAKE_MEM_NOACCESS(bytes, length);
    ASAN_POISON_MEMORY_REGION(bytes, length);
}

static inline void ir_mark_undefined(const void *bytes, size_t length)
{
    VALGRIND_MAKE_MEM_UNDEFINED(bytes, length);
    ASAN_UNPOISON_MEMORY_REGION(bytes, length);
}

static inline void ir_mark_defined(const void *bytes, size_t length)
{
    VALGRIND_MAKE_MEM_DEFINED(bytes, length);
    ASAN_UNPOISON_MEMORY_REGION(bytes, length);
}

/* For what a NIC or another process wrote. Memory that its owner has freed stays forbidden. */
static inline void ir_mark_received(const void *bytes, size_t length)
{
    VALGRIND_MAKE_MEM_DEFINED_IF_ADDRESSABLE(bytes, length);
}

#endif
