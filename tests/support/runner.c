/* A suite's main: chooses the cases, runs them in child processes and prints TAP. */
#include "backend.h"
#include "harness.h"

#include <signal.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

enum {
    MOST_CASES = 1024,
    DEFAULT_TIMEOUT_S = 60,
    EXIT_USAGE = 2,
    EXIT_SKIPPED = 77
};

typedef struct test_case {
    char name[160];
    void (*body)(void);
    unsigned flags;
} test_case;

typedef struct backend {
    const char *name;
    unsigned flag;
    int devices;
} backend;

static const backend backends[] = {
    {"host", ON_HOST, 0},
#if TEST_HAS_STANDIN
    {"standin1", ON_STANDIN_1, 1},
    {"standin4", ON_STANDIN_4, 4},
#else
    {"gpu", ON_REAL_GPU, 1},
#endif
};

static test_case cases[MOST_CASES];
static size_t case_count;

static struct {
    const backend *backend;
    long timeout_s; /* 0 if not given */
    bool list;
    bool no_fork;
    char **patterns; /* ends with a null */
} settings;

/* The child writes this, and the parent reads it. */
static struct progress {
    atomic_size_t running; /* all cases before this one have passed */
    atomic_bool returned;  /* the last case of the batch has */
    _Atomic(int64_t) alive_ns;
    char skip_reason[200];
} * progress;

void test_register(const char *file, const char *name, void (*body)(void), unsigned flags) {
    if (case_count == MOST_CASES)
        test_fail("more than %d cases", MOST_CASES);
    const char *slash = strrchr(file, '/');
    const char *base = slash ? slash + 1 : file;
    test_case *added = &cases[case_count++];
    *added = (test_case){.body = body, .flags = flags};
    snprintf(added->name, sizeof added->name, "%.*s/%s", (int)strcspn(base, "."), base, name);
}

bool test_on(unsigned flags) {
    return settings.backend->flag & flags;
}

void test_reset_watchdog(void) {
    progress->alive_ns = test_now_ns();
}

void test_skip(const char *reason) {
    snprintf(progress->skip_reason, sizeof progress->skip_reason, "%s", reason);
    _exit(EXIT_SKIPPED);
}

void test_fail(const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    vfprintf(stderr, format, arguments);
    va_end(arguments);
    fputc('\n', stderr);
    _exit(EXIT_FAILURE);
}

static bool is_chosen(const test_case *candidate) {
    bool any_wanted = false;
    bool wanted = false;
    for (char **pattern = settings.patterns; *pattern; pattern++) {
        const bool excludes = **pattern == '-';
        const bool matches = strstr(candidate->name, *pattern + excludes);
        if (excludes && matches)
            return false;
        any_wanted |= !excludes;
        wanted |= matches;
    }
    return test_on(candidate->flags) && (wanted || !(any_wanted || candidate->flags & ON_REQUEST));
}

static void choose_cases(void) {
    size_t chosen = 0;
    for (size_t i = 0; i < case_count; i++) {
        if (is_chosen(&cases[i]))
            cases[chosen++] = cases[i];
    }
    case_count = chosen;
}

static bool parse_arguments(char **arguments) {
    for (size_t i = 0; *arguments && i < sizeof backends / sizeof backends[0]; i++) {
        if (strcmp(*arguments, backends[i].name) == 0)
            settings.backend = &backends[i];
    }
    if (!settings.backend)
        return false;
    for (arguments++; *arguments && strncmp(*arguments, "--", 2) == 0; arguments++) {
        if (strcmp(*arguments, "--list") == 0)
            settings.list = true;
        else if (strcmp(*arguments, "--no-fork") == 0)
            settings.no_fork = true;
        else if (strcmp(*arguments, "--timeout") == 0 && arguments[1])
            settings.timeout_s = strtol(*++arguments, NULL, 10);
        else
            return false;
    }
    settings.patterns = arguments;
    return true;
}

static void run_cases(size_t first, size_t end) {
    for (size_t i = first; i < end; i++) {
        test_reset_watchdog();
        progress->running = i;
        backend_begin_case(settings.backend->devices);
        cases[i].body();
        const char *wrong = backend_end_case();
        if (wrong)
            test_fail("%s", wrong);
    }
    progress->returned = true;
}

/* Returns 0 in the child, which leads a process group and prints to standard error only. */
static pid_t start_child(void) {
    fflush(stdout);
    const pid_t child = fork();
    if (child < 0)
        test_fail("cannot fork");
    if (child == 0) {
        sigset_t none;
        sigemptyset(&none);
        sigprocmask(SIG_SETMASK, &none, NULL);
        setpgid(0, 0);
        prctl(PR_SET_PDEATHSIG, SIGKILL);
        dup2(STDERR_FILENO, STDOUT_FILENO);
    }
    return child;
}

static bool has_gpu(void) {
    const pid_t child = start_child();
    if (child == 0) {
        const char *reason = backend_why_no_gpu();
        if (reason)
            test_skip(reason);
        _exit(EXIT_SUCCESS);
    }
    int status = 0;
    waitpid(child, &status, 0);
    return !WIFEXITED(status) || WEXITSTATUS(status) != EXIT_SKIPPED;
}

static bool is_late(const test_case *running) {
    if (settings.timeout_s <= 0 && (running->flags & ON_REQUEST))
        return false;
    const long timeout_s = settings.timeout_s > 0 ? settings.timeout_s : DEFAULT_TIMEOUT_S;
    return (test_now_ns() - progress->alive_ns) / 1000000000 >= timeout_s;
}

/* Reports the cases that the child gets past, moving `*current` on, until the child has ended.
 * Returns its wait status, or -1 if it hung. */
static int watch(pid_t child, size_t *current, const sigset_t *child_signal) {
    test_reset_watchdog();
    int status = 0;
    bool ended = false;
    while (!ended && !is_late(&cases[*current])) {
        sigtimedwait(child_signal, NULL, &(struct timespec){.tv_nsec = 200000000});
        ended = waitpid(child, &status, WNOHANG) == child;
        for (; *current < progress->running; ++*current)
            printf("ok %zu - %s\n", *current + 1, cases[*current].name);
    }
    if (ended)
        return status;
    kill(-child, SIGKILL);
    waitpid(child, NULL, 0);
    return -1;
}

/* Prints how the child's last case ended, and returns whether that is a failure. */
static bool report(size_t index, int status) {
    const char *name = cases[index].name;
    const int code = status >= 0 && WIFEXITED(status) ? WEXITSTATUS(status) : -1;
    if (code == EXIT_SKIPPED) {
        printf("ok %zu - %s # SKIP %s\n", index + 1, name, progress->skip_reason);
        return false;
    }
    const bool passed = code == 0 && (progress->returned || (cases[index].flags & ALONE));
    printf("%s %zu - %s\n", passed ? "ok" : "not ok", index + 1, name);
    fflush(stdout);
    if (status < 0)
        fprintf(stderr, "%s hung, and the watchdog ended it\n", name);
    else if (code < 0)
        fprintf(stderr, "\n%s failed: %s\n", name, strsignal(WTERMSIG(status)));
    else if (!passed)
        fprintf(stderr, "%s failed: exit status %d\n", name, code);
    return !passed;
}

static size_t end_of_batch(size_t first) {
    size_t end = first + 1;
    while (test_on(ON_REAL_GPU) && end < case_count &&
           !((cases[first].flags | cases[end].flags) & ALONE))
        end++;
    return end;
}

static int run_in_children(void) {
    sigset_t child_signal;
    sigemptyset(&child_signal);
    sigaddset(&child_signal, SIGCHLD);
    sigprocmask(SIG_BLOCK, &child_signal, NULL);
    size_t failures = 0;
    printf("1..%zu\n", case_count);
    for (size_t current = 0; current < case_count; current++) {
        progress->running = current;
        progress->returned = false;
        const pid_t child = start_child();
        if (child == 0) {
            run_cases(current, end_of_batch(current));
            exit(EXIT_SUCCESS); /* which gives the sanitizers their say */
        }
        const int status = watch(child, &current, &child_signal);
        failures += report(current, status);
    }
    printf("# %zu of %zu cases failed on %s\n", failures, case_count, settings.backend->name);
    return failures > 0 ? EXIT_FAILURE : EXIT_SUCCESS;
}

int main(int argc, char **argv) {
    if (argc < 2 || !parse_arguments(argv + 1)) {
        fprintf(stderr, "usage: %s %s [--list] [--no-fork] [--timeout SECONDS] [[-]PATTERN...]\n",
                argv[0], TEST_HAS_STANDIN ? "host|standin1|standin4" : "host|gpu");
        return EXIT_USAGE;
    }
    /* With this, an assertion needs no test in progress to jump out of. */
    setenv("CMOCKA_TEST_ABORT", "1", 1);
    progress =
        mmap(NULL, sizeof *progress, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    if (progress == MAP_FAILED)
        test_fail("cannot map memory");
    choose_cases();
    if (settings.list) {
        for (size_t i = 0; i < case_count; i++)
            puts(cases[i].name);
    } else if (case_count == 0) {
        printf("1..0 # SKIP no such case runs on %s\n", settings.backend->name);
    } else if (settings.no_fork) {
        run_cases(0, case_count);
    } else if (test_on(ON_REAL_GPU) && !has_gpu()) {
        printf("1..0 # SKIP no GPU: %s\n", progress->skip_reason);
    } else {
        return run_in_children();
    }
    return EXIT_SUCCESS;
}
