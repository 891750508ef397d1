/* SPDX-License-Identifier: Apache-2.0 */
/*
 * The whole of a library that gives the plugin another name. It only depends on the plugin, where
 * dlsym then finds the tables, so a process has one plugin under however many names. A symbolic
 * link would not do: ldconfig lists a library only by its soname.
 */
