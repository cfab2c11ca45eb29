/* Leans on what differs between C libraries: threads, timed waits, fork handlers and exceptions. It prints "done". */
#define _POSIX_C_SOURCE 200809L
#include <muster.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#define REQUIRE(condition) \
  if (!(condition)) exit((fprintf(stderr, "line %d: %s\n", __LINE__, muster_last_error()), 1))

enum { kThreads = 4, kRounds = 25 };
static muster_client* client;
static int events[2];

static void on_event(const muster_event* event, void* user) { REQUIRE(write(events[1], "", 1) == 1); }

static void* write_under_lock(void* unused) {
  muster_lock* lock;
  REQUIRE(muster_lock_open(client, "/consumer-lock", NULL, &lock) == MUSTER_OK);
  for (int round = 0; round < kRounds; ++round) {
    REQUIRE(muster_lock_acquire(lock, MUSTER_FOREVER, NULL, NULL) == MUSTER_OK);
    REQUIRE(muster_put(client, "/consumer", muster_text("value"), NULL, NULL) == MUSTER_OK);
    REQUIRE(muster_lock_release(lock, NULL) == MUSTER_OK);
  }
  muster_lock_close(lock);
  return NULL;
}

int main(void) {
  REQUIRE(pipe(events) == 0);
  REQUIRE(muster_open(&(muster_config){.timeout_ms = 60000}, &client) == MUSTER_OK);
  REQUIRE(muster_watch_open(client, "/consumer", on_event, NULL, NULL, NULL) == MUSTER_OK);
  pthread_t threads[kThreads];
  for (int index = 0; index < kThreads; ++index)
    REQUIRE(!pthread_create(&threads[index], NULL, write_under_lock, NULL));
  for (int index = 0; index < kThreads; ++index) pthread_join(threads[index], NULL);
  char byte;
  for (int count = 0; count < kThreads * kRounds; ++count) REQUIRE(read(events[0], &byte, 1) == 1);

  if (fork() == 0) _exit(muster_get(client, "/consumer", NULL, NULL));
  int status;
  REQUIRE(wait(&status) > 0 && WEXITSTATUS(status) == MUSTER_CLOSED);
  muster_close(client);

  /* With no descriptors to be had, the library throws and catches inside itself. The sanitizers need some. */
#ifndef __SANITIZE_ADDRESS__
  REQUIRE(setrlimit(RLIMIT_NOFILE, &(struct rlimit){3, 3}) == 0);
  REQUIRE(muster_open(NULL, &client) == MUSTER_INTERNAL && strstr(muster_last_error(), "descriptors"));
#endif
  puts("done");
  return 0;
}
