/* Preloaded into PostgreSQL, this lets no table or index grow for as long as the file named by $DISK_IS_FULL_WHILE
   exists. The write-ahead log goes on, as it does when it reuses its files or has a disk of its own. */
#define _GNU_SOURCE
#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

static int has_no_room(int fd, off_t end) {
  const char* flag = getenv("DISK_IS_FULL_WHILE");
  char link[64];
  char path[4096] = "";
  struct stat file;
  if (!flag || access(flag, F_OK) != 0 || fstat(fd, &file) != 0 || end <= file.st_size) return 0;
  snprintf(link, sizeof link, "/proc/self/fd/%d", fd);
  return readlink(link, path, sizeof path - 1) > 0 && strstr(path, "/base/");
}

ssize_t pwrite(int fd, const void* bytes, size_t size, off_t offset) {
  if (!has_no_room(fd, offset + (off_t)size)) return syscall(SYS_pwrite64, fd, bytes, size, offset);
  errno = ENOSPC;
  return -1;
}

ssize_t pwrite64(int fd, const void* bytes, size_t size, off64_t offset) { return pwrite(fd, bytes, size, offset); }
