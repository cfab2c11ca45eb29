/* libmuster: load jobs. This is a part of muster.h, whose rules apply. docs/jobs.md describes the life of a job. */
#ifndef MUSTER_H
#error "include <muster.h> instead"
#endif

/* ---- Jobs ---- */

typedef struct muster_subscription muster_subscription;
typedef struct muster_task muster_task;

/* A job only ever moves to a later one, and never from COMMITTED to CANCELLED. */
typedef enum muster_job_state {
  MUSTER_JOB_PENDING,   /* It has no plan yet. */
  MUSTER_JOB_LOADING,   /* Its tasks run, and their writes are invisible. */
  MUSTER_JOB_COMMITTED, /* All its writes are durable. */
  MUSTER_JOB_FINISHED,  /* Even a cached read on any connected host sees them. */
  MUSTER_JOB_CANCELLED  /* It wrote nothing, and never will. */
} muster_job_state;

typedef struct muster_bad_row {
  const char* file;
  int64_t line;
  const char* reason;
  int64_t reserved[2];
} muster_bad_row;

typedef struct muster_worker {
  const char* name;
  const char* host;
  int64_t pid;
  int64_t reserved[2];
} muster_worker;

typedef struct muster_job {
  int64_t id;
  const char* label;
  const char* type;
  muster_job_state state;
  const char* cause; /* Of a cancelled job: "user", "timeout", "planning", "loading" or "quality". */
  const char* error;
  const char* prefix;
  bool replace;
  double max_filter_ratio;
  int64_t job_timeout_ms;
  int64_t max_attempts;
  muster_worker submitter;
  int64_t tasks;
  int64_t tasks_done;
  int64_t tasks_running;
  int64_t attempts;
  int64_t staged;
  int64_t good;
  int64_t bad;
  int64_t written; /* The keys that it added or changed. */
  int64_t deleted;
  const muster_bad_row* bad_rows; /* The first 100. */
  size_t bad_row_count;
  const muster_worker* workers;
  size_t worker_count;
  int64_t submitted_ms; /* Since 1970, on the database's clock; 0 until it happens. */
  int64_t committed_ms;
  int64_t ended_ms;
  int64_t commit_revision;
  int64_t added;
  int64_t changed;
  int64_t unchanged;        /* Keys that had their staged values already, and were left alone. */
  const char* last_failure; /* Of a task that is being tried again; otherwise empty. */
  bool has_commit_task;
  bool has_abort_task;
  bool committing; /* It is LOADING and has passed every check. Only its commit task can still cancel it. */
  bool aborting;   /* It is CANCELLED, and its abort task is not over. */
  int64_t reserved[11];
} muster_job;

typedef struct muster_job_config {
  muster_bytes spec;       /* For the planner. */
  const char* prefix;      /* Put before each staged key. Default: the root. */
  bool replace;            /* Also delete the prefix's other persistent keys. */
  bool all;                /* Allow `replace` on the root, or with no row staged. */
  double max_filter_ratio; /* The share of rows that may be bad, from 0 to 1. */
  int64_t job_timeout_ms;  /* Default: 4 h. */
  int64_t max_attempts;    /* At each task. Default: 3. */
  bool needs_commit;       /* The job has a commit task, whichever workers run its other tasks. */
  int64_t reserved[7];
} muster_job_config;

/* A state as a word, such as "LOADING". */
const char* muster_job_state_name(muster_job_state state);

/* Submits a job to the workers of `type`. Fills `job`, and `created` unless the label already had the same request.
 * Fails with MUSTER_CONDITION if it had another. Until the timeout it is sent again after a lost reply, and so may
 * find its own job there. */
muster_status muster_job_submit(muster_client* client, const char* label, const char* type,
                                const muster_job_config* config, const muster_options* options, muster_result** result);

/* The next three name a job by `id`, or if that is 0, as the latest with `label`. */

/* Fills `job`, or fails with MUSTER_NOT_FOUND. */
muster_status muster_job_show(muster_client* client, const char* label, int64_t id, const muster_options* options,
                              muster_result** result);

/* Fills `job`, or fails with MUSTER_CONDITION once it is committing or has committed. It too is sent again after a lost
 * reply. */
muster_status muster_job_cancel(muster_client* client, const char* label, int64_t id, const muster_options* options,
                                muster_result** result);

/* Any of them may be NULL. They run on the thread of `done` callbacks. */
typedef struct muster_job_callbacks {
  void (*after_committed)(const muster_job* job, void* user);
  void (*after_visible)(const muster_job* job, void* user);
  void (*after_aborted)(const muster_job* job, void* user);
  /* The job can no longer be followed: it is no longer kept, say. No callback comes afterwards. */
  void (*on_error)(muster_status status, const char* message, void* user);
  void* user;
  int64_t reserved[4];
} muster_job_callbacks;

/* Calls `after_committed` and then `after_visible`, or else `after_aborted`: each once, through outages, and also for
 * what has already happened. Callbacks may come before this returns. `subscription` may be NULL. If an asynchronous
 * start fails, no callback comes, and the handle must still be closed. Fills `job` for `done`. */
muster_status muster_job_subscribe(muster_client* client, const char* label, int64_t id,
                                   const muster_job_callbacks* callbacks, const muster_options* options,
                                   muster_subscription** subscription);

/* Ends and frees a subscription, as muster_watch_close does a watch. NULL is allowed. */
void muster_subscription_close(muster_subscription* subscription);

/* Fills `jobs`, oldest first, without their bad rows and workers. */
muster_status muster_jobs(muster_client* client, const muster_options* options, muster_result** result);

/* ---- Workers ---- */

/* The numbers of the tasks that follow a job's loading tasks. Neither stages anything. docs/jobs.md has their rules. */
enum { MUSTER_COMMIT_TASK = -1, MUSTER_ABORT_TASK = -2 };

typedef struct muster_task_config {
  int64_t job; /* Take only the tasks of this job. */
  /* The job was cancelled or the lease was lost, so the work is wasted. It runs on the thread of `on_lost`. */
  void (*on_revoked)(muster_task* task, void* user);
  void* user;
  /* Also take commit tasks, or abort tasks. Every job that this handle claims a task of then has such a task. */
  bool commit;
  bool abort;
  int64_t reserved[3];
} muster_task_config;

typedef struct muster_task_info {
  int64_t job;
  int64_t number;  /* 0 is the pending task, which plans. Loading tasks count from 1, in plan order. Or see above. */
  int64_t attempt; /* From 1. */
  const char* label;
  const char* prefix;
  muster_bytes text; /* For a loading task, its text from the plan; for any other, the job's spec. */
  /* For the commit task: `winners[n - 1]` is the attempt that finished loading task n. */
  const int64_t* winners;
  size_t winner_count;
  int64_t reserved[6];
} muster_task_info;

typedef struct muster_row {
  const char* key; /* The job's prefix is put before it. */
  muster_bytes value;
  bool erase;     /* Delete the key instead. */
  int64_t ttl_ms; /* It counts from the job's commit. */
  int64_t reserved[1];
} muster_row;

typedef struct muster_report {
  int64_t good;
  int64_t bad;
  const muster_bad_row* bad_rows; /* Only the first 100 are sent. */
  size_t bad_row_count;
  int64_t reserved[4];
} muster_report;

/* Makes a handle, and sends nothing. It runs one task at a time, and one request at a time on that task. */
muster_status muster_task_open(muster_client* client, const char* type, const muster_task_config* config,
                               muster_task** task);

/* Waits up to `wait_ms` for a task: 0 only tries, and MUSTER_FOREVER waits through outages and new sessions. Fills
 * `task`. Fails with MUSTER_BUSY if none came, and with MUSTER_CANCELLED after muster_task_release or once the
 * handle's one job can have no more. */
muster_status muster_task_claim(muster_task* task, int64_t wait_ms, const muster_options* options,
                                muster_result** result);

/* Whether the handle has a task that has not been finished, failed, released or revoked. */
bool muster_task_running(muster_task* task);

/* The next four have no timeout: they carry on through outages for as long as the task is the handle's. After that
 * they fail with MUSTER_CANCELLED, or if the lease was lost with MUSTER_SESSION_ENDED, and the handle may claim again.
 * After any other failure the task is still running: call muster_task_fail. */

/* Stages writes, any number at a time. They travel in the background, and this waits only while more than 4 MiB is on
 * its way, so the agent's refusal of a row may come from a later call. */
muster_status muster_task_stage(muster_task* task, const muster_row* rows, size_t count, const muster_options* options);

/* The same for the pending task: adds loading tasks to the plan, of up to 64 KiB each. */
muster_status muster_task_plan(muster_task* task, const muster_bytes* texts, size_t count,
                               const muster_options* options);

/* Completes the task, once all that it staged is stored. For the commit task, that commits the job. */
muster_status muster_task_finish(muster_task* task, const muster_report* report, const muster_options* options);

/* Drops what the task staged, and has it tried again after a pause. With `fatal` or no attempt left, cancels the job.
 * The commit task never runs out of attempts: give `fatal` only if you are sure that none of them has committed. */
muster_status muster_task_fail(muster_task* task, const char* error, bool fatal, const muster_options* options);

/* Ends the wait for a task, or gives the task back without using up an attempt. It does not block. */
void muster_task_release(muster_task* task);

/* Releases and frees the handle. It waits for its `on_revoked` if another thread is running it. NULL is allowed. */
void muster_task_close(muster_task* task);
