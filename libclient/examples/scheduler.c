/* A small scheduler. Workers register and follow their assignments. Masters elect a leader, which spreads six shards
 * over the workers that are alive. Each of its writes is fenced by its token, so a deposed leader can do no harm.
 *
 * Usage: scheduler (master | worker) NAME [SESSION_TIMEOUT_MS]
 */
#include <muster.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum { kShards = 6, kKeyBytes = 300 };

static const char kLeader[] = "/scheduler/leader";
static const char kWorkers[] = "/scheduler/workers";
static const char kAssignments[] = "/scheduler/shards";

static const char* name;
static muster_client* client;
static muster_lock* leadership;

static void check(muster_status status) {
  if (status == MUSTER_OK) return;
  fprintf(stderr, "%s: %s\n", name, muster_last_error());
  exit(1);
}

static const char* last_segment(const char* key) { return strrchr(key, '/') + 1; }

static void on_state(muster_state state, void* user) { printf("%s\n", muster_state_name(state)); }

/* ---- A worker ---- */

static void on_assignment(const muster_event* event, void* user) {
  if (event->entry != NULL && strcmp(event->entry->value.data, name) == 0) {
    printf("running shard %s\n", last_segment(event->entry->key));
  }
}

static void work(void) {
  char key[kKeyBytes];
  snprintf(key, sizeof key, "%s/%s", kWorkers, name);
  check(
      muster_watch_open(client, kAssignments, on_assignment, NULL, &(muster_options){.flags = MUSTER_SNAPSHOT}, NULL));
  check(muster_register(client, key, muster_text("ready"), &(muster_options){.timeout_ms = MUSTER_FOREVER}, NULL));
  printf("registered\n");
}

/* ---- A master ---- */

static muster_status assign_shards(int64_t token) {
  muster_result* workers;
  muster_status status = muster_list(client, kWorkers, &(muster_options){.flags = MUSTER_CHILDREN}, &workers);
  if (status != MUSTER_OK) return status;

  char keys[kShards][kKeyBytes];
  muster_step steps[kShards];
  for (size_t shard = 0; shard < kShards; ++shard) {
    snprintf(keys[shard], kKeyBytes, "%s/%zu", kAssignments, shard);
    const char* worker = workers->count > 0 ? workers->children[shard % workers->count] : "";
    steps[shard] = (muster_step){.op = MUSTER_OP_PUT, .key = keys[shard], .value = muster_text(worker)};
  }
  const muster_condition still_leading = {.test = MUSTER_IF_LOCK, .key = kLeader, .token = token};
  const muster_options fenced = {.conditions = &still_leading, .condition_count = 1};
  status = muster_txn(client, steps, kShards, NULL, 0, &fenced, NULL);
  muster_result_free(workers);
  return status;
}

/* It runs only in `done` and watch callbacks, which never overlap. */
static void rebalance(void) {
  for (int64_t token; (token = muster_lock_token(leadership)) != 0 && assign_shards(token) != MUSTER_OK; sleep(1)) {
    fprintf(stderr, "%s: %s\n", name, muster_last_error());
  }
}

static void on_worker(const muster_event* event, void* user) {
  if (event->entry != NULL) {
    printf("worker %s %s\n", last_segment(event->entry->key), event->type == MUSTER_EVENT_DELETE ? "left" : "joined");
  }
  if (event->type != MUSTER_EVENT_SNAPSHOT) rebalance();
}

static void campaign(void);

static void on_elected(const muster_result* result, void* user) {
  if (result->status == MUSTER_SESSION_ENDED) {
    campaign();
  } else if (result->status == MUSTER_OK) {
    printf("leading with token %lld\n", (long long)result->token);
    rebalance();
  } else {
    fprintf(stderr, "%s: %s\n", name, result->message);
    exit(1);
  }
}

static void campaign(void) {
  check(muster_lock_acquire(leadership, MUSTER_FOREVER, &(muster_options){.done = on_elected}, NULL));
}

static void on_deposed(muster_lock* lock, void* user) {
  printf("deposed\n");
  muster_lock_release(lock, NULL);
  campaign();
}

static void master(void) {
  const muster_lock_config election = {.value = muster_text(name), .on_lost = on_deposed};
  check(muster_lock_open(client, kLeader, &election, &leadership));
  check(muster_watch_open(client, kWorkers, on_worker, NULL, &(muster_options){.flags = MUSTER_SNAPSHOT}, NULL));
  campaign();
}

int main(int argc, char** argv) {
  if (argc < 3 || argc > 4 || (strcmp(argv[1], "master") != 0 && strcmp(argv[1], "worker") != 0)) {
    fprintf(stderr, "usage: scheduler (master | worker) NAME [SESSION_TIMEOUT_MS]\n");
    return 64;
  }
  setvbuf(stdout, NULL, _IOLBF, 0);
  name = argv[2];
  const muster_config config = {
      .name = name, .session_timeout_ms = argc == 4 ? strtoll(argv[3], NULL, 10) : 0, .on_state = on_state};
  check(muster_open(&config, &client));
  strcmp(argv[1], "master") == 0 ? master() : work();
  for (;;) pause(); /* However this process ends, its session ends with it. */
}
