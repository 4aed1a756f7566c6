// Sharing one step's work between threads. Unlike in OpenMP, the caller never waits for a helper to turn up: it takes
// every share that no helper has begun. So on a busy machine it is about as fast as one thread, and helpers that have
// nothing to do give up their core and soon fall asleep.
#include <fenv.h>
#include <pthread.h>
#include <sched.h>
#include <time.h>

using Work = void (*)(char** at, int share);
constexpr long AWAKE_NANOSECONDS = 200'000;  // Longer than most gaps between two shared steps of an update.
constexpr long IDLE_SECONDS = 2;             // After these, a sleeping helper ends.

static struct {
    Work work;
    char** at;
    fenv_t environment;  // Whether tiny numbers are flushed to zero is a setting of each thread.
    uint32_t open;       // The first share that nobody has taken, and in the upper half the one after the last.
    int finished, helpers, sleepers, in_use;
    pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
    pthread_cond_t alarm = PTHREAD_COND_INITIALIZER;
} pool;

#define READ(x) __atomic_load_n(&pool.x, __ATOMIC_SEQ_CST)
#define WRITE(x, value) __atomic_store_n(&pool.x, value, __ATOMIC_SEQ_CST)
#define ADD(x, value) __atomic_add_fetch(&pool.x, value, __ATOMIC_SEQ_CST)

INLINE bool has_shares(uint32_t open) { return (open & 0xffff) < open >> 16; }

// The caller and the helpers start from opposite ends, so that each mostly finds its rows in its own cache.
static void take_shares(bool is_helper) {
    for (uint32_t open; has_shares(open = READ(open));) {
        const uint32_t rest = is_helper ? open - (1 << 16) : open + 1;
        if (!__atomic_compare_exchange_n(&pool.open, &open, rest, false, __ATOMIC_SEQ_CST, __ATOMIC_SEQ_CST)) continue;
        if (is_helper) fesetenv(&pool.environment);
        pool.work(pool.at, is_helper ? rest >> 16 : open & 0xffff);
        ADD(finished, 1);
    }
}

static long long nanoseconds() {
    timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return now.tv_sec * 1'000'000'000LL + now.tv_nsec;
}

static void* help(void*) {
    for (bool woken = true; woken;) {
        for (long long since = nanoseconds(); nanoseconds() - since < AWAKE_NANOSECONDS; sched_yield())
            if (has_shares(READ(open))) take_shares(true), since = nanoseconds();
        timespec limit;
        clock_gettime(CLOCK_REALTIME, &limit);
        limit.tv_sec += IDLE_SECONDS;
        pthread_mutex_lock(&pool.lock);
        ADD(sleepers, 1);
        woken = has_shares(READ(open)) || !pthread_cond_timedwait(&pool.alarm, &pool.lock, &limit);
        ADD(sleepers, -1);
        pthread_mutex_unlock(&pool.lock);
    }
    ADD(helpers, -1);
    return nullptr;
}

// A forked process has none of the threads, and perhaps a lock that one of them held.
__attribute__((constructor)) static void reset_after_fork() {
    pthread_atfork(nullptr, nullptr, [] { pool = {}; });
}

static void share_out(Work work, char** at, int shares) {
    if (__atomic_exchange_n(&pool.in_use, 1, __ATOMIC_SEQ_CST)) {  // By another thread of the process.
        for (int share = 0; share < shares; share++) work(at, share);
        return;
    }
    pool.work = work;
    pool.at = at;
    fegetenv(&pool.environment);
    WRITE(finished, 0);
    WRITE(open, uint32_t(shares) << 16);
    for (pthread_t thread; READ(helpers) < shares - 1 && !pthread_create(&thread, nullptr, help, nullptr);) {
        pthread_detach(thread);
        ADD(helpers, 1);
    }
    // A helper that misses its alarm costs only speed, so the caller does not wait for the lock either.
    if (READ(sleepers) && !pthread_mutex_trylock(&pool.lock)) {
        pthread_mutex_unlock(&pool.lock);
        pthread_cond_broadcast(&pool.alarm);
    }
    take_shares(false);
    // Yielding at once would hand a whole time slice to another process, for a share that is nearly done.
    for (const long long since = nanoseconds(); READ(finished) < shares;)
        if (nanoseconds() - since > AWAKE_NANOSECONDS) sched_yield();
    WRITE(in_use, 0);
}
