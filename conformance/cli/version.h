/* SPDX-License-Identifier: Apache-2.0 */
/* `ironrail --version`. */
#ifndef CONFORMANCE_CLI_VERSION_H
#define CONFORMANCE_CLI_VERSION_H

/* Prints the command's version, then the plugin's line in NCCL's log or why it does not start. */
void cli_print_version(void);

#endif
