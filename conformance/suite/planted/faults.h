/* SPDX-License-Identifier: Apache-2.0 */
/*
 * The faults that the wrapper can plant. Each row has the fault's name, a case that must catch it,
 * and words that the failure must have, so that a case which fails for another reason is no proof.
 */
#ifndef SUITE_PLANTED_FAULTS_H
#define SUITE_PLANTED_FAULTS_H

#define PLANTED_FAULT_VARIABLE "PLANTED_FAULT"
#define PLANTED_LIBRARY_VARIABLE "PLANTED_LIBRARY"

#define PLANTED_FAULTS(ROW)                                                                        \
    ROW(FLIPPED_BYTE, "every_size_arrives_intact", "is wrong")                                     \
    ROW(MISSING_LAST_BYTE, "every_size_arrives_intact", "never arrived")                           \
    ROW(OVERRUN_BY_ONE, "every_size_arrives_intact", "the bytes after a message")                  \
    ROW(UNDERRUN_BY_ONE, "every_size_arrives_intact", "the bytes before a buffer")                 \
    ROW(WRONG_BUFFER_IN_GROUP, "tags_choose_the_buffer", "receive")                                \
    ROW(SWAPPED_ORDER, "messages_match_in_posting_order", "receive")                               \
    ROW(TAG_CUT_TO_16_BITS, "tags_above_16_bits_stay_distinct", "receive")                         \
    ROW(WRONG_RECEIVE_SIZE, "every_size_arrives_intact", "receive 0: test reported")               \
    ROW(WRONG_SEND_SIZE, "every_size_arrives_intact", "send 0: test reported")                     \
    ROW(ROOM_REPORTED_AS_SIZE, "short_send_reports_its_own_size", "test reported 524288 bytes")    \
    ROW(EXTRA_SIZE_WRITTEN, "every_size_arrives_intact", "more sizes than")                        \
    ROW(RECEIVE_DONE_EARLY, "receive_is_not_done_before_its_send", "rank 1: receive 0")            \
    ROW(SEND_DONE_EARLY, "sends_may_come_before_their_receives", "after the sender had let go")    \
    ROW(WRITE_AFTER_DEREGISTERING, "abort_with_requests_outstanding", "had been deregistered")     \
    ROW(ZERO_BYTE_SEND_DROPPED, "zero_byte_send_consumes_a_receive", "for a message of 0")         \
    ROW(REQUEST_UNWRITTEN, "every_size_arrives_intact", "left *request unwritten")                 \
    ROW(DONE_UNWRITTEN, "receive_is_not_done_before_its_send", "left *done unwritten")             \
    ROW(PROPERTY_UNWRITTEN, "every_property_is_written_and_usable", "left planeId unwritten")      \
    ROW(RESULT_IN_PROGRESS, "accept_may_come_before_connect", "returned 7")                        \
    ROW(HANDLE_OVERRUN, "handle_fits_before_a_guard_page", "beyond the handle")                    \
    ROW(BLOCKING_CONNECT, "connect_does_not_block_on_a_stopped_peer", "returned from connect")     \
    ROW(BLOCKING_ACCEPT, "accept_may_come_before_connect", "returned from accept")                 \
    ROW(NULL_CLOSE_REFUSED, "null_comms_and_memory_handles_are_ignored", "closeSend failed")       \
    ROW(CRASH, "every_size_arrives_intact", "crashed in isend")                                    \
    ROW(EXIT, "every_size_arrives_intact", "exited with status 0 in isend")                        \
    ROW(HANG, "every_size_arrives_intact", "never returned from isend")                            \
    ROW(NEVER_DONE, "every_size_arrives_intact", "waited")

#endif
