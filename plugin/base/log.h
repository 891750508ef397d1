/* SPDX-License-Identifier: Apache-2.0 */
/* The plugin never prints. Each message goes to a sink as one line of plain text. */
#ifndef IR_BASE_LOG_H
#define IR_BASE_LOG_H

#include "plugin/base/status.h"

enum ir_level {
    IR_WARN,
    IR_INFO,
};

struct ir_log {
    void (*sink)(const struct ir_log *log, enum ir_level level, const char *file, int line,
                 const char *text);
};

IR_RARE void ir_log_write(const struct ir_log *log, enum ir_level level, const char *file, int line,
                          const char *format, ...) IR_PRINTF(5);

#define ir_warn(log, ...) ir_log_write(log, IR_WARN, __FILE__, __LINE__, __VA_ARGS__)
#define ir_info(log, ...) ir_log_write(log, IR_INFO, __FILE__, __LINE__, __VA_ARGS__)

#endif
