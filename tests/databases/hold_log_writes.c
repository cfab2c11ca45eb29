/* Preloaded into a database server, this holds up each write to its write-ahead log for as long as the file named by
   $HOLD_LOG_WRITES_WHILE exists. A server that is killed meanwhile loses those writes, as it would in a power cut. */
#define _GNU_SOURCE
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/syscall.h>
#include <unistd.h>

static int is_log(int fd) {
  char link[64];
  char path[4096] = "";
  snprintf(link, sizeof link, "/proc/self/fd/%d", fd);
  if (readlink(link, path, sizeof path - 1) < 0) return 0;
  return strstr(path, "/pg_wal/") || strstr(path, "/ib_logfile") || strstr(path, "/#ib_redo");
}

ssize_t pwrite(int fd, const void* bytes, size_t size, off_t offset) {
  const char* hold = getenv("HOLD_LOG_WRITES_WHILE");
  while (hold && access(hold, F_OK) == 0 && is_log(fd)) usleep(1000);
  return syscall(SYS_pwrite64, fd, bytes, size, offset);
}

ssize_t pwrite64(int fd, const void* bytes, size_t size, off64_t offset) { return pwrite(fd, bytes, size, offset); }
