/* SPDX-License-Identifier: Apache-2.0 */
/* The lock that is taken in turn, where a thread stops waiting for it. */
#include "conformance/unit/unit.h"
#include "plugin/base/lock.h"

/* The holder lets go before the ticket is given up, and then after. */
START_TEST(ticket_that_is_given_up_is_passed_over)
{
    struct ir_lock lock = IR_LOCK_INITIALIZER;

    ir_lock(&lock);
    unsigned abandoned = ir_lock_draw(&lock), behind = ir_lock_draw(&lock);
    if (_i == 0)
        ir_unlock(&lock);
    ck_assert(!ir_lock_serves(&lock, behind));
    ir_lock_give_up(&lock, abandoned);
    if (_i == 1) {
        ck_assert(!ir_lock_serves(&lock, behind));
        ir_unlock(&lock);
    }
    ck_assert(ir_lock_serves(&lock, behind));
    ir_unlock(&lock);
    ck_assert(ir_try_lock(&lock));
    ck_assert_uint_eq(lock.sleepers, 0);
}
END_TEST

void add_lock_tests(TCase *tests)
{
    tcase_add_loop_test(tests, ticket_that_is_given_up_is_passed_over, 0, 2);
}
