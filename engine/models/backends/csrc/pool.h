/* Threads that share a pass, and do not wait for one of them that has lost its core.
 *
 * Work is a series of phases, each of independent tasks. A thread does its own share of a phase
 * and then whatever is left of the others', and the one that finishes a phase opens the next. So
 * a thread delays the rest only if it is interrupted inside a task. To make that rare, it offers
 * its core to other programs between tasks, before the system would take the core away.
 */
#pragma once
#include <pthread.h>
#include <sched.h>
#include <signal.h>
#include <stdatomic.h>
#include <time.h>

#include "vectors.h"

#define MOST_THREADS 256
/* In microseconds: */
#define TURN 500   /* of work, after which a thread offers its core */
#define SPIN 20    /* of waiting, after which it offers its core */
#define LINGER 400 /* of waiting, after which it sleeps */

typedef struct Work {
    count (*next_phase)(struct Work *); /* returns the number of its tasks, or 0 at the end */
    void (*run)(const struct Work *, count task);
} Work;

#define APART _Alignas(128) /* on a cache line of its own */

static struct {
    pthread_mutex_t caller, sleeping;
    pthread_cond_t phase_changed, resized;
    count started; /* threads, without the caller's */
    Work *work;    /* it may be read only by a thread that holds an unreported task */
    _Atomic count threads, sleepers, working;
    APART _Atomic count phase;
    APART _Atomic count unfinished;
    struct {
        APART _Atomic uint64_t tasks; /* the next in the low half, and the end in the high half */
    } shares[MOST_THREADS];
} pool;

static count microseconds(void) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return now.tv_sec * (count)1000000 + now.tv_nsec / 1000;
}

static void open_next_phase(void) {
    Work *work = pool.work;
    count tasks, threads = pool.threads;
    while ((tasks = work->next_phase(work)) == 1) work->run(work, 0);
    atomic_store_explicit(&pool.unfinished, tasks, memory_order_relaxed);
    if (!tasks) pool.working = 0;
    for (count n = 0; tasks && n < threads; n++) {
        uint64_t first = n * tasks / threads, end = (n + 1) * tasks / threads;
        if (first < end)
            atomic_store_explicit(&pool.shares[n].tasks, end << 32 | first, memory_order_release);
    }
    pool.phase++;
    if (pool.sleepers) {
        pthread_mutex_lock(&pool.sleeping);
        pthread_mutex_unlock(&pool.sleeping);
        pthread_cond_broadcast(&pool.phase_changed);
    }
}

/* A task from this share, or -1. */
static count claim(_Atomic uint64_t *share) {
    for (uint64_t tasks = *share; (uint32_t)tasks < tasks >> 32;)
        if (atomic_compare_exchange_weak(share, &tasks, tasks + 1)) return (uint32_t)tasks;
    return -1;
}

/* Run tasks until none is left, or until the time `until`. Returns whether that time has come. */
static int run_tasks(count me, count until) {
    count finished = 0, threads = pool.threads, task;
    int is_late = 0;
    for (count n = 0; n < threads; n++)
        while (!is_late && (task = claim(&pool.shares[(me + n) % threads].tasks)) >= 0) {
            pool.work->run(pool.work, task);
            finished++;
            is_late = microseconds() > until;
        }
    if (finished && atomic_fetch_sub(&pool.unfinished, finished) == finished) open_next_phase();
    return is_late;
}

static void wait_for_phase_after(count seen) {
    for (count start = microseconds(), waited; pool.phase == seen;) {
        if ((waited = microseconds() - start) > LINGER) {
            pthread_mutex_lock(&pool.sleeping);
            pool.sleepers++;
            while (pool.phase == seen) pthread_cond_wait(&pool.phase_changed, &pool.sleeping);
            pool.sleepers--;
            pthread_mutex_unlock(&pool.sleeping);
        } else if (waited > SPIN) {
            sched_yield();
        }
#ifdef __SSE2__
        __builtin_ia32_pause();
#endif
    }
}

/* Thread 0 is the caller, which takes part until its work is done. */
static void take_part(count me) {
    for (count until = microseconds() + TURN; me < pool.threads;) {
        count seen = pool.phase;
        if (me == 0 && !pool.working) return;
        if (run_tasks(me, until)) {
            sched_yield();
            until = microseconds() + TURN;
        } else {
            wait_for_phase_after(seen);
        }
    }
}

static void *worker(void *number) {
    for (count me = (intptr_t)number;;) {
        take_part(me);
        pthread_mutex_lock(&pool.sleeping);
        while (me >= pool.threads) pthread_cond_wait(&pool.resized, &pool.sleeping);
        pthread_mutex_unlock(&pool.sleeping);
    }
    return NULL;
}

/* If a thread cannot be started, the others take its share. */
static void resize(count threads) {
    sigset_t all, before; /* signals are for Python's threads */
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &before);
    for (pthread_t thread; pool.started + 1 < threads; pool.started++) {
        if (pthread_create(&thread, NULL, worker, (void *)(intptr_t)(pool.started + 1))) break;
        pthread_detach(thread);
    }
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    pthread_mutex_lock(&pool.sleeping);
    pool.threads = threads;
    pthread_cond_broadcast(&pool.resized);
    pthread_mutex_unlock(&pool.sleeping);
}

/* A caller that finds the pool in use works alone. */
static void share_out(Work *work, count threads) {
    threads = MIN(threads, MOST_THREADS);
    if (threads < 2 || pthread_mutex_trylock(&pool.caller)) {
        for (count tasks; (tasks = work->next_phase(work));)
            for (count task = 0; task < tasks; task++) work->run(work, task);
        return;
    }
    if (threads != pool.threads) resize(threads);
    pool.work = work;
    pool.working = 1;
    open_next_phase();
    take_part(0);
    pthread_mutex_unlock(&pool.caller);
}

static void empty_pool(void) {
    memset(&pool, 0, sizeof pool);
    pthread_mutex_init(&pool.caller, NULL);
    pthread_mutex_init(&pool.sleeping, NULL);
    pthread_cond_init(&pool.phase_changed, NULL);
    pthread_cond_init(&pool.resized, NULL);
}

__attribute__((constructor)) static void set_up_pool(void) {
    empty_pool();
    pthread_atfork(NULL, NULL, empty_pool); /* a forked process has none of the threads */
}
