#include "gpu/team.h"

#include <pthread.h>
#include <semaphore.h>
#include <stdlib.h>

typedef struct team_member {
    team *owner;
    pthread_t thread;
    sem_t go;
} team_member;

struct team {
    team_task *task; /* null tells the members to end */
    void *context;
    sem_t done;
    int count;
    team_member members[];
};

static void take(sem_t *semaphore) {
    while (sem_wait(semaphore) != 0) {
        /* A signal came. */
    }
}

static void *serve(void *argument) {
    team_member *const self = argument;
    team *const owner = self->owner;
    for (take(&self->go); owner->task; take(&self->go)) {
        owner->task(owner->context, (int)(self - owner->members), owner->count);
        sem_post(&owner->done);
    }
    return NULL;
}

team *team_start(int member_count) {
    team *const members = calloc(1, sizeof *members + (size_t)member_count * sizeof(team_member));
    if (!members)
        return NULL;
    sem_init(&members->done, 0, 0);
    for (; members->count < member_count; members->count++) {
        team_member *const member = &members->members[members->count];
        member->owner = members;
        sem_init(&member->go, 0, 0);
        if (pthread_create(&member->thread, NULL, serve, member) != 0) {
            team_stop(members);
            return NULL;
        }
    }
    return members;
}

static void release(team *members, team_task *task, void *context) {
    members->task = task;
    members->context = context;
    for (int member = 0; member < members->count; member++)
        sem_post(&members->members[member].go);
}

void team_run(team *members, team_task *task, void *context) {
    release(members, task, context);
    for (int member = 0; member < members->count; member++)
        take(&members->done);
}

void team_stop(team *members) {
    if (!members)
        return;
    release(members, NULL, NULL);
    for (int member = 0; member < members->count; member++) {
        pthread_join(members->members[member].thread, NULL);
        sem_destroy(&members->members[member].go);
    }
    sem_destroy(&members->done);
    free(members);
}
