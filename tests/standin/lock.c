/* The stand-in's one lock, and what ThreadSanitizer is told about it. */
#include "internal.h"

#include <errno.h>
#include <stdlib.h>
#include <time.h>

#if defined(__SANITIZE_THREAD__)
#define UNDER_TSAN
#elif defined(__has_feature)
#if __has_feature(thread_sanitizer)
#define UNDER_TSAN
#endif
#endif

#ifdef UNDER_TSAN
void AnnotateIgnoreSyncBegin(const char *file, int line);
void AnnotateIgnoreSyncEnd(const char *file, int line);
void AnnotateIgnoreWritesBegin(const char *file, int line);
void AnnotateIgnoreWritesEnd(const char *file, int line);
void AnnotateHappensBefore(const char *file, int line, const void *key);
void AnnotateHappensAfter(const char *file, int line, const void *key);
#define ANNOTATE(what) Annotate##what(__FILE__, __LINE__)
#define ANNOTATE_KEY(what, key) Annotate##what(__FILE__, __LINE__, key)
#else
#define ANNOTATE(what) ((void)0)
#define ANNOTATE_KEY(what, key) ((void)(key))
#endif

static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
static _Thread_local bool locked;

void model_lock(void) {
    ANNOTATE(IgnoreSyncBegin);
    ANNOTATE(IgnoreWritesBegin); /* which ignores reads too */
    pthread_mutex_lock(&mutex);
    locked = true;
}

void model_unlock(void) {
    locked = false;
    pthread_mutex_unlock(&mutex);
    ANNOTATE(IgnoreWritesEnd);
    ANNOTATE(IgnoreSyncEnd);
}

bool standin_inside(void) {
    return locked;
}

bool model_wait(pthread_cond_t *condition, int64_t deadline_ns) {
    if (deadline_ns == 0) {
        pthread_cond_wait(condition, &mutex);
        return true;
    }
    /* Sanitizers know only the wait on the wall clock, so that is asked for the time left. */
    const int64_t left_ns = deadline_ns - model_now();
    if (left_ns <= 0)
        return false;
    struct timespec until;
    clock_gettime(CLOCK_REALTIME, &until);
    const int64_t nanoseconds = until.tv_nsec + left_ns;
    until.tv_sec += nanoseconds / 1000000000;
    until.tv_nsec = nanoseconds % 1000000000;
    return pthread_cond_timedwait(condition, &mutex, &until) != ETIMEDOUT;
}

int64_t model_now(void) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (int64_t)now.tv_sec * 1000000000 + now.tv_nsec;
}

void model_publish(const void *key) {
    ANNOTATE(IgnoreSyncEnd);
    ANNOTATE_KEY(HappensBefore, key);
    ANNOTATE(IgnoreSyncBegin);
}

void model_observe(const void *key) {
    ANNOTATE(IgnoreSyncEnd);
    ANNOTATE_KEY(HappensAfter, key);
    ANNOTATE(IgnoreSyncBegin);
}

void *model_allocate(size_t bytes) {
    void *memory = calloc(1, bytes);
    if (!memory)
        abort();
    return memory;
}
