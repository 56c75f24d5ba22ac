/* One thread serves requests and collects their results from one epoll set, and never blocks in the
 * pool. A timer stands in for a server's sockets.
 *
 *     cc event_loop.c $(pkg-config --cflags --libs gpupool) */
#include "check.h"

#include <errno.h>
#include <sys/epoll.h>
#include <sys/timerfd.h>
#include <unistd.h>

enum {
    REQUESTS = 200,
    N = 1000000
};

/* Asks for the sum of the first n numbers. */
typedef struct request {
    size_t n;
    gpupool_result sum;
} request;

static float numbers[N];
static request requests[REQUESTS];

/* Returns false if the pool is full, in which case the request waits its turn. */
static bool start_request(gpupool *pool, request *next) {
    const gpupool_status status = gpupool_submit_reduce(
        pool, GPUPOOL_REDUCTION(.op = GPUPOOL_SUM, .type = GPUPOOL_F32, .x = numbers, .n = next->n),
        GPUPOOL_OPTIONS(.collect = true, .user = next, .when_full = GPUPOOL_FULL_FAIL), &next->sum,
        NULL);
    if (status == GPUPOOL_ERROR_FULL)
        return false;
    check(status);
    return true;
}

/* The descriptor stays readable while there is more, so one helping at a time is enough. */
static size_t answer_requests(gpupool *pool) {
    gpupool_job *jobs[16];
    size_t count;
    check(gpupool_collect(pool, 16, jobs, &count));
    for (size_t i = 0; i < count; i++) {
        gpupool_job_info *const info = GPUPOOL_JOB_INFO();
        check(gpupool_job_wait(jobs[i], 0));
        check(gpupool_job_get_info(jobs[i], info));
        const request *const done = info->user;
        require(done->sum.value == (double)done->n * (double)(done->n + 1) / 2, "a wrong sum");
        gpupool_job_release(jobs[i]);
    }
    return count;
}

static void watch(int loop, int descriptor) {
    struct epoll_event event = {.events = EPOLLIN, .data.fd = descriptor};
    require(epoll_ctl(loop, EPOLL_CTL_ADD, descriptor, &event) == 0, "epoll_ctl failed");
}

int main(void) {
    for (size_t i = 0; i < N; i++)
        numbers[i] = (float)(i + 1);
    for (size_t i = 0; i < REQUESTS; i++)
        requests[i].n = N / (1 + i % 50);

    gpupool *pool;
    int results;
    check(gpupool_create(GPUPOOL_CONFIG(.queue_depth = 32), &pool));
    check(gpupool_get_descriptor(pool, &results));

    const int clients = timerfd_create(CLOCK_MONOTONIC, TFD_CLOEXEC);
    const struct itimerspec often = {.it_interval.tv_nsec = 200000, .it_value.tv_nsec = 1};
    require(timerfd_settime(clients, 0, &often, NULL) == 0, "no timer");
    const int loop = epoll_create1(EPOLL_CLOEXEC);
    watch(loop, clients);
    watch(loop, results);

    uint64_t arrived = 0;
    size_t started = 0;
    for (size_t answered = 0; answered < REQUESTS;) {
        struct epoll_event event;
        uint64_t ticks;
        if (epoll_wait(loop, &event, 1, -1) < 0)
            require(errno == EINTR, "epoll_wait failed");
        else if (event.data.fd == results)
            answered += answer_requests(pool);
        else if (read(clients, &ticks, sizeof ticks) == sizeof ticks)
            arrived += ticks;
        while (started < arrived && started < REQUESTS && start_request(pool, &requests[started]))
            started++;
    }
    printf("answered %d requests\n", REQUESTS);
    close(loop);
    close(clients);
    check(gpupool_destroy(pool));
    return 0;
}
