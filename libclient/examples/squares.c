/* A load job with a planner and a worker: all of /squares/1 to /squares/COUNT appear at once. Usage: squares COUNT
 * Run it on several hosts at once, and they share the work. */
#include <muster.h>
#include <poll.h>
#include <stdio.h>
#include <stdlib.h>

enum { ROWS_PER_TASK = 100 };

static muster_status plan(muster_task* task, long count) {
  for (long first = 1; first <= count; first += ROWS_PER_TASK) {
    char text[64];
    snprintf(text, sizeof text, "%ld %ld", first, count - first < ROWS_PER_TASK ? count : first + ROWS_PER_TASK - 1);
    const muster_bytes range = muster_text(text);
    const muster_status status = muster_task_plan(task, &range, 1, NULL);
    if (status != MUSTER_OK) return status;
  }
  return muster_task_finish(task, NULL, NULL);
}

static muster_status load(muster_task* task, const char* range) {
  char* rest;
  const long first = strtol(range, &rest, 10);
  const long last = strtol(rest, NULL, 10);
  for (long number = first; number <= last; number++) {
    char key[32];
    char value[32];
    snprintf(key, sizeof key, "%ld", number);
    snprintf(value, sizeof value, "%ld", number * number);
    const muster_status status = muster_task_stage(task, &(muster_row){key, muster_text(value)}, 1, NULL);
    if (status != MUSTER_OK) return status;
  }
  return muster_task_finish(task, &(muster_report){.good = last - first + 1}, NULL);
}

static void check(muster_status status) {
  if (status == MUSTER_OK) return;
  fprintf(stderr, "%s\n", muster_last_error());
  exit(1);
}

static void committed(const muster_job* job, void* user) { printf("committed %lld keys\n", (long long)job->written); }

static void ended(const muster_job* job, void* user) {
  printf("%s %s\n", muster_job_state_name(job->state), job->error);
  *(int*)user = job->state == MUSTER_JOB_FINISHED ? 0 : 1;
}

static void failed(muster_status status, const char* message, void* user) {
  fprintf(stderr, "%s\n", message);
  *(int*)user = 1;
}

int main(int argc, char** argv) {
  if (argc != 2) return 64;
  muster_client* client;
  check(muster_open(&(muster_config){.flags = MUSTER_NO_THREAD}, &client));

  muster_result* result;
  const muster_job_config config = {.spec = muster_text(argv[1]), .prefix = "/squares"};
  check(muster_job_submit(client, "squares", "squares", &config, NULL, &result));
  const int64_t job = result->job->id;
  muster_result_free(result);

  muster_task* task;
  check(muster_task_open(client, "squares", &(muster_task_config){.job = job}, &task));
  while (muster_task_claim(task, MUSTER_FOREVER, NULL, &result) == MUSTER_OK) {
    const char* text = result->task->text.data;
    const muster_status status = result->task->number == 0 ? plan(task, strtol(text, NULL, 10)) : load(task, text);
    if (status != MUSTER_OK) muster_task_fail(task, muster_last_error(), false, NULL);
    muster_result_free(result);
  }

  /* It is never too late to subscribe. */
  int status = -1;
  const muster_job_callbacks callbacks = {committed, ended, ended, failed, &status};
  check(muster_job_subscribe(client, NULL, job, &callbacks, NULL, NULL));
  while (status < 0) {
    poll(&(struct pollfd){.fd = muster_fd(client), .events = POLLIN}, 1, -1);
    check(muster_process(client));
  }
  muster_close(client);
  return status;
}
