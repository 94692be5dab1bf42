// librdkafka uses C11's threads, which glibc runs without the calls that ThreadSanitizer watches.
// These take their place, and go through those calls. In glibc the types have the same layout.
#include <cerrno>
#include <cstdint>

#include <pthread.h>
#include <threads.h>

// NOLINTBEGIN(*-reinterpret-cast,*-int-to-ptr,readability-inconsistent-declaration-parameter-name)
namespace {

int status_of(int code) {
    return code == 0 ? thrd_success : code == ETIMEDOUT ? thrd_timedout : thrd_error;
}
pthread_mutex_t* native(mtx_t* mutex) { return reinterpret_cast<pthread_mutex_t*>(mutex); }
pthread_cond_t* native(cnd_t* condition) { return reinterpret_cast<pthread_cond_t*>(condition); }

struct thread_start {
    thrd_start_t function;
    void* argument;
};

void* run_thread(void* given) {
    const thread_start start = *static_cast<thread_start*>(given);
    delete static_cast<thread_start*>(given);
    return reinterpret_cast<void*>(std::intptr_t{start.function(start.argument)});
}

}  // namespace

extern "C" {

int thrd_create(thrd_t* thread, thrd_start_t function, void* argument) {
    return status_of(
        pthread_create(thread, nullptr, run_thread, new thread_start{function, argument}));
}

int thrd_join(thrd_t thread, int* result) {
    void* returned = nullptr;
    const int code = pthread_join(thread, &returned);
    if (result != nullptr) *result = static_cast<int>(reinterpret_cast<std::intptr_t>(returned));
    return status_of(code);
}

int mtx_init(mtx_t* mutex, int type) {
    pthread_mutexattr_t kind;
    pthread_mutexattr_init(&kind);
    if ((type & mtx_recursive) != 0) pthread_mutexattr_settype(&kind, PTHREAD_MUTEX_RECURSIVE);
    return status_of(pthread_mutex_init(native(mutex), &kind));
}

int thrd_detach(thrd_t thread) { return status_of(pthread_detach(thread)); }
int mtx_lock(mtx_t* mutex) { return status_of(pthread_mutex_lock(native(mutex))); }
int mtx_unlock(mtx_t* mutex) { return status_of(pthread_mutex_unlock(native(mutex))); }
void mtx_destroy(mtx_t* mutex) { pthread_mutex_destroy(native(mutex)); }
int cnd_wait(cnd_t* condition, mtx_t* mutex) {
    return status_of(pthread_cond_wait(native(condition), native(mutex)));
}

int cnd_timedwait(cnd_t* condition, mtx_t* mutex, const timespec* until) {
    return status_of(pthread_cond_timedwait(native(condition), native(mutex), until));
}
}
// NOLINTEND(*-reinterpret-cast,*-int-to-ptr,readability-inconsistent-declaration-parameter-name)
