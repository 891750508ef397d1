/* SPDX-License-Identifier: Apache-2.0 */
/* `ironrail bench` as one rank of a launcher's job. */
#include <netinet/in.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/socket.h>

#include "conformance/guest/run.h"

#define BENCH "ironrail bench allreduce -b 64K -e 64K -n 1 --json "

enum {
    RANKS = 3
};

static struct sockaddr_in rendezvous;

/* Sets $PORT to one that nothing listens on. */
static void pick_port(void)
{
    socklen_t length = sizeof(rendezvous);
    char port[8];

    rendezvous = (struct sockaddr_in){AF_INET, .sin_addr.s_addr = htonl(INADDR_LOOPBACK)};
    int fd = socket(AF_INET, SOCK_STREAM, 0);
    ck_assert_int_eq(bind(fd, (struct sockaddr *)&rendezvous, length), 0);
    ck_assert_int_eq(getsockname(fd, (struct sockaddr *)&rendezvous, &length), 0);
    close(fd);
    snprintf(port, sizeof(port), "%d", ntohs(rendezvous.sin_port));
    setenv("PORT", port, 1);
}

static void expect_report(const struct run *run, int ranks)
{
    json_t *document = run_json(run);
    int reported, ok;

    unpack(document, "{si sb s[{}]}", "ranks", &reported, "ok", &ok, "allreduce");
    ck_assert_int_eq(reported, ranks);
    ck_assert(ok);
    json_decref(document);
}

static const struct job {
    const char *rank;
    const char *variables;
    const char *options;
} jobs[] = {
    {"RANK", "WORLD_SIZE=3 MASTER_ADDR=localhost MASTER_PORT=$PORT", ""},
    {"PMI_RANK", "PMI_SIZE=3", "--rendezvous 127.0.0.1:$PORT"},
    {"OMPI_COMM_WORLD_RANK",
     "OMPI_COMM_WORLD_SIZE=3 OMPI_COMM_WORLD_LOCAL_SIZE=1 MASTER_PORT=$PORT "
     "'OMPI_MCA_orte_hnp_uri=7.0;tcp://127.0.0.1,127.0.0.2:1'",
     ""},
    {"SLURM_PROCID",
     "SLURM_JOB_ID=$PORT SLURM_STEP_ID=0 SLURM_STEP_NUM_TASKS=3 SLURM_STEP_TASKS_PER_NODE=2,1 "
     "'SLURM_STEP_NODELIST=127.[0-1].0.[1,7-9],127.0.0.3'",
     ""},
};

static struct run start_rank(const struct job *job, int rank)
{
    return run_start("%s=%d %s " BENCH "%s", job->rank, rank, job->variables, job->options);
}

static void finish_job(struct run ranks[RANKS])
{
    for (int rank = 0; rank < RANKS; rank++) {
        run_finish(&ranks[rank], CLI_OK);
        if (rank > 0)
            ck_assert_str_eq(ranks[rank].out, "");
    }
    expect_report(&ranks[0], RANKS);
}

START_TEST(ranks_meet_by_their_launchers_variables)
{
    struct run ranks[RANKS];

    pick_port();
    for (int rank = RANKS - 1; rank >= 0; rank--)
        ranks[rank] = start_rank(&jobs[_i], rank);
    finish_job(ranks);
}
END_TEST

static bool greet_rank_0(void)
{
    static const char request[] = "GET / HTTP/1.1\r\nHost: localhost\r\nAccept: */*\r\n\r\n";
    int fd = socket(AF_INET, SOCK_STREAM, 0);

    bool sent = !connect(fd, (struct sockaddr *)&rendezvous, sizeof(rendezvous)) &&
                send(fd, request, sizeof(request), MSG_NOSIGNAL) > 0;
    close(fd);
    return sent;
}

START_TEST(a_stray_connection_does_not_spoil_the_rendezvous)
{
    struct run ranks[RANKS];

    pick_port();
    ranks[0] = start_rank(&jobs[1], 0);
    ck_assert(EVENTUALLY(greet_rank_0()));
    for (int rank = 1; rank < RANKS; rank++)
        ranks[rank] = start_rank(&jobs[1], rank);
    finish_job(ranks);
}
END_TEST

START_TEST(a_missing_rank_is_named_at_the_deadline)
{
    pick_port();
    struct run run = run_expecting(
        CLI_FAILED, "RANK=%d WORLD_SIZE=2 " BENCH "--rendezvous 127.0.0.1:$PORT --timeout 1", _i);

    assert_contains(run.err, _i == 0 ? "rank 1 did not come" : "rank 0 did not answer");
    assert_contains(run.err, "127.0.0.1");
}
END_TEST

/* A batch script, salloc's shell, and `srun --pty bash`. */
static const char *const allocations[] = {
    "SLURM_NTASKS=8",
    "SLURM_STEP_NUM_TASKS=8 SLURM_STEP_ID=4294967290",
    "SLURM_STEP_NUM_TASKS=1 SLURM_STEP_ID=0",
};

START_TEST(inside_a_mere_allocation_it_starts_its_own_processes)
{
    struct run run =
        run_expecting(CLI_OK, "SLURM_JOB_ID=1 SLURM_PROCID=0 %s " BENCH, allocations[_i]);

    expect_report(&run, 4);
}
END_TEST

START_TEST(it_runs_under_open_mpi)
{
    struct run version = run_expecting(CLI_OK, "sh -c 'mpirun --version || true'");
    if (!strstr(version.out, "(Open MPI) 4."))
        skip("Open MPI 4 is not installed");

    struct run run = run_expecting(CLI_OK,
                                   "mpirun --allow-run-as-root --oversubscribe --mca btl self "
                                   "--mca oob_tcp_if_include lo -n %d " BENCH,
                                   RANKS);
    expect_report(&run, RANKS);
}
END_TEST

void add_launch_tests(TCase *tests)
{
    tcase_add_loop_test(tests, ranks_meet_by_their_launchers_variables, 0, IR_COUNT(jobs));
    tcase_add_test(tests, a_stray_connection_does_not_spoil_the_rendezvous);
    tcase_add_loop_test(tests, a_missing_rank_is_named_at_the_deadline, 0, 2);
    tcase_add_loop_test(tests, inside_a_mere_allocation_it_starts_its_own_processes, 0,
                        IR_COUNT(allocations));
    tcase_add_test(tests, it_runs_under_open_mpi);
}
