/* A lock with one condition variable, on Windows and on POSIX. */
#ifndef NDF_LOCKS_H
#define NDF_LOCKS_H

#ifdef _WIN32
#define WIN32_LEAN_AND_MEAN
#define NOGDI
#include <windows.h>

typedef struct {
    SRWLOCK mutex;
    CONDITION_VARIABLE condition;
} ndf_lock;

static inline void ndf_lock_create(ndf_lock *lock)
{
    InitializeSRWLock(&lock->mutex);
    InitializeConditionVariable(&lock->condition);
}

static inline void ndf_lock_destroy(ndf_lock *lock) {}
static inline void ndf_acquire(ndf_lock *lock) { AcquireSRWLockExclusive(&lock->mutex); }
static inline void ndf_release(ndf_lock *lock) { ReleaseSRWLockExclusive(&lock->mutex); }
static inline void ndf_wake_all(ndf_lock *lock) { WakeAllConditionVariable(&lock->condition); }
static inline void ndf_yield(void) { SwitchToThread(); }

static inline void ndf_sleep(ndf_lock *lock)
{
    SleepConditionVariableSRW(&lock->condition, &lock->mutex, INFINITE, 0);
}

#else
#include <pthread.h>
#include <sched.h>

typedef struct {
    pthread_mutex_t mutex;
    pthread_cond_t condition;
} ndf_lock;

static inline void ndf_lock_create(ndf_lock *lock)
{
    pthread_mutex_init(&lock->mutex, NULL);
    pthread_cond_init(&lock->condition, NULL);
}

static inline void ndf_lock_destroy(ndf_lock *lock)
{
    pthread_cond_destroy(&lock->condition);
    pthread_mutex_destroy(&lock->mutex);
}

static inline void ndf_acquire(ndf_lock *lock) { pthread_mutex_lock(&lock->mutex); }
static inline void ndf_release(ndf_lock *lock) { pthread_mutex_unlock(&lock->mutex); }
static inline void ndf_wake_all(ndf_lock *lock) { pthread_cond_broadcast(&lock->condition); }
static inline void ndf_yield(void) { sched_yield(); }
static inline void ndf_sleep(ndf_lock *lock) { pthread_cond_wait(&lock->condition, &lock->mutex); }

#endif
#endif
