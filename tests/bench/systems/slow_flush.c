/* Preloaded into a database server, this makes each flush take 2 ms more, as a cloud's replicated storage does. */
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

static int flush_slowly(long call, int fd) {
  struct timespec left = {0, 2000000};
  while (nanosleep(&left, &left) != 0) continue;
  return (int)syscall(call, fd);
}

int fsync(int fd) { return flush_slowly(SYS_fsync, fd); }
int fdatasync(int fd) { return flush_slowly(SYS_fdatasync, fd); }
