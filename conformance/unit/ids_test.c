/* SPDX-License-Identifier: Apache-2.0 */
/* Id tables against a model, and pools. */
#include "conformance/unit/unit.h"
#include "plugin/base/ids.h"
#include "plugin/base/pool.h"

enum {
    LIMIT = 50,
    STEPS = 4000,
};

struct model {
    struct ir_ids ids;
    uint64_t live[LIMIT]; /* each is also the object that its id names; 0 for a free place */
    uint64_t dead[STEPS];
    size_t dead_count;
};

static void toggle(struct model *model, size_t place)
{
    uint64_t *id = &model->live[place];
    struct ir_cause why;

    if (*id) {
        ir_ids_remove(&model->ids, *id);
        model->dead[model->dead_count++] = *id;
        *id = 0;
        return;
    }
    require(!ir_ids_add(&model->ids, id, id, &why), "%s", why.text);
    require(*id && (uint32_t)*id < LIMIT, "an id is 0 or past the limit");
}

static void compare(const struct model *model)
{
    uint32_t count = 0;

    for (size_t i = 0; i < LIMIT; i++) {
        count += model->live[i] != 0;
        require(ir_ids_find(&model->ids, model->live[i]) ==
                    (model->live[i] ? &model->live[i] : NULL),
                "an id finds the wrong object");
    }
    require(count == model->ids.count, "the count is wrong");
    for (size_t i = 0; i < model->dead_count; i++)
        require(!ir_ids_find(&model->ids, model->dead[i]), "a removed id finds something");
    require(!ir_ids_find(&model->ids, draw()), "a random id finds something");
}

START_TEST(ids_find_what_is_there_and_nothing_else)
{
    static struct model model;

    seed_draws(_i);
    /* Odd seeds take the generations across their wrap. */
    ir_ids_init(&model.ids, "things", LIMIT, _i % 2 ? UINT32_MAX - 10 : 0);
    for (int step = 0; step < STEPS; step++) {
        toggle(&model, draw_below(LIMIT));
        compare(&model);
    }
    ir_ids_destroy(&model.ids);
}
END_TEST

START_TEST(full_table_names_its_limit_and_recovers)
{
    struct ir_ids ids;
    struct ir_cause why;
    uint64_t id = 0;

    ir_ids_init(&ids, "things", LIMIT, 0);
    for (int i = 0; i < LIMIT; i++)
        ck_assert_int_eq(ir_ids_add(&ids, &ids, &id, &why), IR_OK);
    ck_assert_int_eq(ir_ids_add(&ids, &ids, &id, &why), IR_EXHAUSTED);
    ck_assert_str_eq(why.text, "past the limit of 50 things");
    ir_ids_remove(&ids, id);
    ck_assert_int_eq(ir_ids_add(&ids, &ids, &id, &why), IR_OK);
    ir_ids_destroy(&ids);
}
END_TEST

START_TEST(pooled_objects_never_overlap)
{
    enum {
        PLACES = 200
    };
    unsigned char *held[PLACES] = {0};
    struct ir_pool pool;

    seed_draws(_i);
    size_t size = 1 + draw_below(_i % 2 ? 20000 : 200);
    ir_pool_init(&pool, size);
    for (int step = 0; step < STEPS; step++) {
        size_t place = draw_below(PLACES);
        if (!held[place]) {
            held[place] = ir_pool_take(&pool);
            require(held[place] && (uintptr_t)held[place] % 64 == 0, "no aligned object");
            memset(held[place], (int)place, size);
            continue;
        }
        for (size_t i = 0; i < size; i++)
            require(held[place][i] == place, "an object was overwritten");
        ir_pool_give(&pool, held[place]);
        held[place] = NULL;
    }
    ir_pool_destroy(&pool);
}
END_TEST

void add_ids_tests(TCase *tests)
{
    tcase_add_loop_test(tests, ids_find_what_is_there_and_nothing_else, 0, SEEDS);
    tcase_add_test(tests, full_table_names_its_limit_and_recovers);
    tcase_add_loop_test(tests, pooled_objects_never_overlap, 0, 4);
}
