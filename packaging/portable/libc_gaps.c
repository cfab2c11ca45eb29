/* What libmuster and the C++ runtime inside it use of a recent glibc, and musl or an older glibc lacks. Only the
 * portable libmuster.so has this, and exports none of it. */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <errno.h>
#include <limits.h>
#include <link.h>
#include <linux/futex.h>
#include <pthread.h>
#include <sys/syscall.h>
#include <unistd.h>

char __libc_single_threaded = 0;

/* glibc has the first of these, and musl the second. */
typedef void Handler(void);
extern void* __dso_handle;
__attribute__((weak, visibility("default"))) int __register_atfork(Handler*, Handler*, Handler*, void*);
__attribute__((weak, visibility("default"))) int __real_pthread_atfork(Handler*, Handler*, Handler*);

int __wrap_pthread_atfork(Handler* prepare, Handler* parent, Handler* child) {
  if (__register_atfork) return __register_atfork(prepare, parent, child, __dso_handle);
  return __real_pthread_atfork(prepare, parent, child);
}

/* The unwinder asks this for the exception tables of the code at an address. */
struct Search {
  ElfW(Addr) address;
  struct dl_find_object* result;
};

static int search_object(struct dl_phdr_info* object, size_t size, void* data) {
  const struct Search* search = data;
  void* tables = NULL;
  int found = 0;
  for (const ElfW(Phdr)* part = object->dlpi_phdr; part < object->dlpi_phdr + object->dlpi_phnum; ++part) {
    const ElfW(Addr) start = object->dlpi_addr + part->p_vaddr;
    if (part->p_type == PT_LOAD && search->address - start < part->p_memsz) found = 1;
    if (part->p_type == PT_GNU_EH_FRAME) tables = (void*)start;
  }
  if (found) *search->result = (struct dl_find_object){.dlfo_eh_frame = tables};
  return found;
}

int _dl_find_object(void* address, struct dl_find_object* result) {
  struct Search search = {(ElfW(Addr))address, result};
  return dl_iterate_phdr(search_object, &search) ? 0 : -1;
}

/* Only a recent glibc can wait on the monotonic clock for a condition variable that was not set up for it, and a wait
 * on the wall clock would let a clock's jump matter. So the library's condition variables are futexes: each is a count
 * of its signals. */
static unsigned* signals_of(pthread_cond_t* condition) { return (unsigned*)condition; }

static int wake(pthread_cond_t* condition, int waiters) {
  __atomic_fetch_add(signals_of(condition), 1, __ATOMIC_SEQ_CST);
  syscall(SYS_futex, signals_of(condition), FUTEX_WAKE_PRIVATE, waiters);
  return 0;
}

static int wait_until(pthread_cond_t* condition, pthread_mutex_t* mutex, int clock, const struct timespec* deadline) {
  const unsigned seen = __atomic_load_n(signals_of(condition), __ATOMIC_SEQ_CST);
  pthread_mutex_unlock(mutex);
  const long status = syscall(SYS_futex, signals_of(condition), FUTEX_WAIT_BITSET_PRIVATE | clock, seen, deadline, NULL,
                              FUTEX_BITSET_MATCH_ANY);
  const int late = status != 0 && errno == ETIMEDOUT;
  pthread_mutex_lock(mutex);
  return late ? ETIMEDOUT : 0;
}

int pthread_cond_signal(pthread_cond_t* condition) { return wake(condition, 1); }
int pthread_cond_broadcast(pthread_cond_t* condition) { return wake(condition, INT_MAX); }
int pthread_cond_destroy(pthread_cond_t* condition) { return 0; }
int pthread_cond_wait(pthread_cond_t* condition, pthread_mutex_t* mutex) {
  return wait_until(condition, mutex, 0, NULL);
}

int pthread_cond_clockwait(pthread_cond_t* condition, pthread_mutex_t* mutex, clockid_t clock,
                           const struct timespec* deadline) {
  return wait_until(condition, mutex, clock == CLOCK_REALTIME ? FUTEX_CLOCK_REALTIME : 0, deadline);
}

int pthread_cond_timedwait(pthread_cond_t* condition, pthread_mutex_t* mutex, const struct timespec* deadline) {
  return wait_until(condition, mutex, FUTEX_CLOCK_REALTIME, deadline);
}
