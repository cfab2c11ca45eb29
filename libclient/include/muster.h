/* libmuster: keys, watches, locks, elections and jobs, through the muster-agent on this host.
 *
 * Ownership
 *  - The library copies all that it is given. What it gives to a callback lives until the callback returns.
 *  - A blocking call's result is the caller's, to free with muster_result_free. Pass NULL if it is not wanted. After a
 *    failure it is set to NULL.
 *  - muster_close frees the client with its locks, watches, tasks and subscriptions.
 *  - Every string and muster_bytes from the library is followed by a NUL, and is never NULL.
 *  - In every struct that the caller fills, zero means the default. NULL stands for a struct of defaults.
 *
 * Releases
 *  - A program or binding that is built for one release runs with every later libmuster.so.1. A struct never changes
 *    its size or moves a field: a new field takes the place of some of `reserved`.
 *  - Start every struct from zero, as an initializer does. A call fails with MUSTER_UNSUPPORTED if `reserved` is not
 *    zero, so an older library never ignores a field. One that it does not fill reads as zero.
 *  - Enums gain values. Treat an unknown status as a failure, and skip an event of an unknown type.
 *
 * Requests
 *  - A call that takes muster_options blocks until it has an answer or its timeout passes. With `done` in the options
 *    it is asynchronous: it returns MUSTER_OK at once and `done` is called exactly once, or it returns a failure and
 *    `done` is never called. A client's requests share one connection, and take effect in the order made.
 *  - A write happens at most once. Any failure but MUSTER_UNKNOWN_OUTCOME means that it did not happen.
 *
 * Threads
 *  - Every call is safe from any thread and from any callback, but not from a signal handler.
 *  - One library thread keeps the session alive, and runs no callback. A second runs `done` and watch callbacks, one
 *    at a time and in order. A third runs `on_state` and `on_lost`, so that no slow event delays the news of a lost
 *    lock. Those two start when first needed. All block every signal.
 *  - With MUSTER_NO_CALLBACK_THREADS there is only the first, and with MUSTER_NO_THREAD none: see muster_process.
 *  - In a forked child every call on the parent's handles fails with MUSTER_CLOSED and harms nothing of the parent's.
 *    The child's copies of the library's descriptors are closed, so it does not keep the parent's session alive.
 *  - The library never exits, aborts, prints, throws or raises SIGPIPE. Callbacks must not throw or longjmp.
 */
#ifndef MUSTER_H
#define MUSTER_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif
#pragma GCC visibility push(default)

/* ---- Basics ---- */

typedef struct muster_client muster_client;
typedef struct muster_lock muster_lock;
typedef struct muster_watch muster_watch;

typedef enum muster_status {
  MUSTER_OK,
  MUSTER_NOT_FOUND,       /* No such key, leader or session. */
  MUSTER_CONDITION,       /* A condition of a put or delete does not hold. */
  MUSTER_BUSY,            /* The lock or key was not free in the time allowed. */
  MUSTER_CANCELLED,       /* The caller ended the wait. */
  MUSTER_INVALID,         /* A bad key, argument or combination. */
  MUSTER_LIMIT,           /* Past a limit, which the message names. */
  MUSTER_HISTORY_GONE,    /* The revision is no longer kept, or the listing has expired. */
  MUSTER_OWNERSHIP,       /* The key is of the other kind, or belongs to another session. */
  MUSTER_DENIED,          /* No access rule allows it, or the socket may not be opened. */
  MUSTER_UNAVAILABLE,     /* The agent or database is out of reach. Nothing was changed. */
  MUSTER_UNKNOWN_OUTCOME, /* The write may or may not take effect. */
  MUSTER_SESSION_ENDED,   /* The session or its lease ended, and with it this lock or wait. Try again. */
  MUSTER_UNSUPPORTED,     /* The agent or the library is too old for this. Nothing was changed. */
  MUSTER_CLOSED,          /* The client is closed, or belongs to the parent process. */
  MUSTER_INTERNAL         /* Out of memory, threads or descriptors, or a fault in Muster. */
} muster_status;

typedef struct muster_bytes {
  const char* data;
  size_t size;
} muster_bytes;

/* As a timeout or a wait: no limit. */
#define MUSTER_FOREVER (-1)

/* The bytes of a C string, without its NUL. */
muster_bytes muster_text(const char* text);

/* Why this thread's last failed call failed. It lasts until the next one. */
const char* muster_last_error(void);

/* A status as a word, such as "not_found". */
const char* muster_status_name(muster_status status);

/* The library's release, such as "0.2.0". */
const char* muster_version(void);

/* The clock of leases: CLOCK_BOOTTIME, in milliseconds. */
int64_t muster_now_ms(void);

/* ---- Results ---- */

typedef struct muster_author {
  const char* name;
  const char* host;
  int64_t uid;
  int64_t pid;
  const char* job;  /* The label of the job that made the write, if one did. The rest then names its submitter. */
  const char* user; /* The name that the uid has on that host; empty if it is not known. */
  int64_t reserved[2];
} muster_author;

typedef struct muster_entry {
  const char* key;
  muster_bytes value;
  int64_t revision; /* Of its last write. */
  int64_t session;  /* The owner of an ephemeral key; 0 for a persistent one. */
  int64_t time_ms;  /* Since 1970, on the database's clock. */
  muster_author author;
  /* The next three are 0 in a contender, and in an add, update or delete event. */
  int64_t created; /* The revision that added the key. */
  int64_t created_ms;
  int64_t version;       /* 1 when the key is added, and one more after each update. */
  int64_t ttl_ms;        /* The TTL that it was given, or 0. */
  int64_t expires_in_ms; /* In a get or a listing: how much of that is left, which is at least 1. */
  int64_t reserved[3];
} muster_entry;

/* One place in a lock's queue. */
typedef struct muster_contender {
  muster_entry entry; /* The lock's key, the published value, and the token as `revision`. */
  int64_t limit;
  bool held;
  int64_t since_ms; /* When it was granted, or if it waits, when it joined. */
  bool shared;
  /* Only muster_locks fills the next five. The last three are as in muster_session_info. */
  bool election;     /* Whether it has a value. */
  bool grant_unseen; /* The agent started after the grant, so `since_ms` is when it joined. */
  bool evicted;
  int64_t silent_ms;
  int64_t ends_in_ms;
  int64_t reserved[6];
} muster_contender;

typedef struct muster_step_result {
  const muster_entry* entry; /* What a get found, or NULL. */
  int64_t revision;          /* Of a put or an add. */
  int64_t deleted;
  int64_t number; /* Of an add: the new value, and the time that the key has left. */
  int64_t expires_in_ms;
  int64_t reserved[4];
} muster_step_result;

typedef struct muster_agent_status {
  bool ready;          /* Whether it can serve writes. */
  const char* problem; /* Why not. */
  const char* version;
  const char* database;
  const char* namespace_name;
  const char* host;
  int64_t registry;
  int64_t agent;
  int64_t revision;
  int64_t keys;
  int64_t bytes;
  int64_t clients;
  int64_t heartbeat_age_ms;
  int64_t time_ms;                   /* Now, on the database's clock. */
  const char* const* accepted_risks; /* The risks that the agent's operator accepted by a flag. */
  size_t accepted_risk_count;
  /* How much longer the agent grants no lock, because the database failed over and may have lost commits. Usually 0. */
  int64_t grants_resume_in_ms;
  int64_t log_bytes;     /* The size of the namespace's log. */
  int64_t max_log_bytes; /* Its limit; 0 if the agent is too old to say. */
  int64_t reserved[16];
} muster_agent_status;

typedef struct muster_session_info {
  int64_t session;
  muster_author client;
  int64_t agent;
  int64_t session_timeout_ms;
  int64_t time_ms;
  int64_t keys;
  int64_t locks;
  bool evicted;
  int64_t silent_ms;  /* How long its client or agent has been silent, once that is longer than usual; otherwise 0. */
  int64_t ends_in_ms; /* If it is silent or evicted: about how long it has left. 0 while the database is away. */
  int64_t reserved[6];
} muster_session_info;

typedef struct muster_agent_info {
  int64_t agent;
  const char* host;
  int64_t pid;
  const char* version;
  int64_t started_ms;
  int64_t heartbeat_age_ms;
  int64_t revision;
  int64_t sessions;
  bool alive;
  int64_t reserved[8];
} muster_agent_info;

typedef enum muster_run_state {
  MUSTER_RUN_UNKNOWN, /* Only its beginning was recorded, as release 0.1.0 does. */
  MUSTER_RUN_RUNNING,
  MUSTER_RUN_FINISHED,
  MUSTER_RUN_NOT_STARTED, /* Its work could not be started, so its period was given back. */
  MUSTER_RUN_ABANDONED    /* Its lock has gone and its end was not recorded, as when its host dies. */
} muster_run_state;

/* One run of a job that is to run once a period. Its times are since 1970, on its host's clock. */
typedef struct muster_run {
  muster_run_state state;
  const char* host;
  int64_t period_start_ms;
  int64_t period_ms;
  int64_t started_ms;
  int64_t duration_ms; /* This and the next are known once it is finished or not started. */
  int64_t exit_status;
  int64_t reserved[4];
} muster_run;

/* The answer to any request. Each call says which fields it fills; the rest are zero. */
typedef struct muster_result {
  muster_status status;
  const char* message; /* Why it failed. */
  int64_t revision;    /* The revision that the request wrote or saw. */
  int64_t deleted;
  int64_t token;
  int64_t cursor;
  bool succeeded;
  const muster_entry* entry;
  const muster_contender* leader;
  const muster_agent_status* agent;
  size_t count; /* The length of whichever array below is filled. */
  const muster_entry* entries;
  const char* const* children;
  const muster_step_result* steps;
  const muster_contender* locks;
  const muster_session_info* sessions;
  const muster_agent_info* agents;
  const struct muster_job* jobs;
  const struct muster_job* job;
  const struct muster_task_info* task;
  bool created;
  int64_t number;
  int64_t expires_in_ms;
  const muster_run* run;
  int64_t reserved[15];
} muster_result;

/* Frees a blocking call's result. NULL is allowed. */
void muster_result_free(muster_result* result);

/* ---- Options ---- */

typedef enum muster_flag {
  MUSTER_CACHED = 1 << 0,    /* get, list, locks: answer from the agent's memory, even with the database down. */
  MUSTER_KEYS_ONLY = 1 << 1, /* get, list: leave values empty. */
  MUSTER_CHILDREN = 1 << 2,  /* list: give the names one level down. */
  MUSTER_EPHEMERAL = 1 << 3, /* put: the key goes when the session ends. */
  MUSTER_RECURSIVE = 1 << 4, /* delete: the whole subtree. */
  MUSTER_ALL = 1 << 5,       /* delete: allow the subtree to be the root. */
  MUSTER_EXACT = 1 << 6,     /* watch: that key alone. */
  MUSTER_SNAPSHOT = 1 << 7,  /* watch: start with the present keys. */
  MUSTER_HISTORY = 1 << 8,   /* watch: give the kept events up to now, then end. */
  MUSTER_LOCKS = 1 << 9,     /* watch, with MUSTER_HISTORY: give a delete for each contender that left a lock. */
  MUSTER_RENEW = 1 << 12,    /* add: start the TTL again, even if the key has one. */
  MUSTER_DRY_RUN = 1 << 13   /* once_begin: record nothing. */
} muster_flag;

typedef enum muster_test {
  MUSTER_IF_EXISTS,
  MUSTER_IF_ABSENT,
  MUSTER_IF_VALUE,    /* The key has `value`. */
  MUSTER_IF_REVISION, /* The key was last written at `revision`; 0 means absent. */
  MUSTER_IF_LOCK      /* The lock `key` is held with `token`. */
} muster_test;

typedef struct muster_condition {
  muster_test test;
  const char* key;
  muster_bytes value;
  int64_t revision;
  int64_t token;
  int64_t reserved[2];
} muster_condition;

typedef void (*muster_done_fn)(const muster_result* result, void* user);

typedef struct muster_options {
  unsigned flags;                     /* muster_flag values. One that the call does not take is refused. */
  int64_t timeout_ms;                 /* Default: the client's. An agent that is silent gets 500 ms more. */
  const muster_condition* conditions; /* put, add, delete, txn: all must hold. */
  size_t condition_count;
  int64_t from_revision; /* watch: start at this revision, inclusive. */
  muster_done_fn done;   /* Makes the call asynchronous. */
  void* user;            /* Passed to `done`. */
  int64_t ttl_ms;        /* put, add: the key is deleted after this long. */
  int64_t reserved[8];
} muster_options;

/* ---- Clients ---- */

typedef enum muster_state {
  MUSTER_CONNECTING,  /* Not yet in touch with the database. Never passed to `on_state`. */
  MUSTER_CONNECTED,   /* In touch, for the first time or after MUSTER_DISCONNECTED. */
  MUSTER_SUSPENDED,   /* Out of touch with the agent or the database. Locks are still held. */
  MUSTER_RECONNECTED, /* In touch again, and nothing was lost. */
  MUSTER_DISCONNECTED /* The lease ran out or the session was ended. Locks are lost. The library carries on. */
} muster_state;

typedef enum muster_client_flag {
  MUSTER_NO_THREAD = 1 << 0,  /* The caller's loop drives the client: see muster_process. */
  MUSTER_NO_RESTORE = 1 << 1, /* Do not put ephemeral keys back in a new session. */
  MUSTER_NO_WAIT = 1 << 2,    /* muster_open returns at once, and requests wait for the agent instead. */
  /* Callbacks run only in muster_process, but a thread keeps the session alive, however long the caller is away. */
  MUSTER_NO_CALLBACK_THREADS = 1 << 3
} muster_client_flag;

typedef struct muster_config {
  const char* socket_path;    /* Default: $MUSTER_SOCKET, or else /run/muster/agent.sock. */
  const char* name;           /* Shown beside what the client writes. Default: the program's name. */
  int64_t session_timeout_ms; /* T: from 1 s to 1 h. Default: 30 s. */
  int64_t timeout_ms;         /* For reaching the agent, and for each request. Default: 5 s. */
  unsigned flags;             /* muster_client_flag values. */
  void (*on_state)(muster_state state, void* user);
  /* Called with each socket once it is connected and before it is used, and with -1 once it is closed. While a
   * duplicate is open, the death of this process does not end the session. It runs inside the library, on any thread:
   * it must be quick, and must not call the library, fork, or read or write the socket. */
  void (*on_socket)(int fd, void* user);
  void* user;
  /* A blocking call asks this about every 100 ms, on its own thread. If it gives true, muster_open fails with
   * MUSTER_CANCELLED, and any other call with MUSTER_UNKNOWN_OUTCOME while its request goes on. */
  bool (*interrupted)(void* user);
  int64_t reserved[7];
} muster_config;

/* Opens a session, waiting up to the timeout for the agent but not for its database. */
muster_status muster_open(const muster_config* config, muster_client** client);

/* Ends the session, so stop acting on its locks first. Waits up to a second for its keys and locks to go. Requests
 * that are still open complete, and no callback runs after it returns (if it is called from a callback, the remaining
 * `done` callbacks run after that one). No call may start on the client afterwards. NULL is allowed. */
void muster_close(muster_client* client);

/* Tells the agent that muster_close will follow soon. Call it when the program is asked to stop. If the agent is being
 * stopped too, it then waits up to 25 s for the close, so that the keys and locks go with the program and not T later.
 * It does not block, and the client works as before. An agent that is too old ignores it. */
void muster_announce_close(muster_client* client);

/* The socket that the client uses. */
const char* muster_socket_path(const muster_client* client);

/* The id of the present session, or 0 if there is none. */
int64_t muster_session_id(muster_client* client);

/* The last state that the client entered. */
muster_state muster_client_state(muster_client* client);

/* A state as a word, such as "suspended". */
const char* muster_state_name(muster_state state);

/* With MUSTER_NO_THREAD or MUSTER_NO_CALLBACK_THREADS: a descriptor that is readable whenever muster_process has work.
 * It stays the same for the client's life. Stop polling it before muster_close. Otherwise -1. */
int muster_fd(muster_client* client);

/* With MUSTER_NO_THREAD: the longest that the loop may sleep. The descriptor also becomes readable at that time. */
int muster_timeout_ms(muster_client* client);

/* With MUSTER_NO_THREAD: does the I/O that is ready, keeps the session alive, and runs the callbacks that are due. It
 * never blocks. Blocking calls work too, and keep the session alive while they wait, but they run no callback. With
 * MUSTER_NO_CALLBACK_THREADS it only runs the callbacks. */
muster_status muster_process(muster_client* client);

/* ---- Keys ---- */

/* Fills `entry` and `revision`, or fails with MUSTER_NOT_FOUND. Flags: MUSTER_CACHED, MUSTER_KEYS_ONLY. */
muster_status muster_get(muster_client* client, const char* key, const muster_options* options, muster_result** result);

/* Fills `revision`. Takes conditions and `ttl_ms`. A put with no TTL makes the key last for ever, whatever it had.
 * Flags: MUSTER_EPHEMERAL, which cannot go with a TTL. */
muster_status muster_put(muster_client* client, const char* key, muster_bytes value, const muster_options* options,
                         muster_result** result);

/* Adds `amount` to the key's value, a whole number in decimal, all at once. A missing key counts as 0. Fills `number`
 * with the sum, `expires_in_ms` and `revision`. Fails with MUSTER_INVALID if the value is no such number, and with
 * MUSTER_LIMIT if the sum passes 64 bits. Takes conditions and `ttl_ms`. A key that has a TTL keeps it as it is, unless
 * MUSTER_RENEW is given. */
muster_status muster_add(muster_client* client, const char* key, int64_t amount, const muster_options* options,
                         muster_result** result);

/* Fills `deleted` and `revision`. A missing key is no failure. Takes conditions. Flags: MUSTER_RECURSIVE, MUSTER_ALL.
 */
muster_status muster_delete(muster_client* client, const char* key, const muster_options* options,
                            muster_result** result);

/* Puts an ephemeral key, waiting while another session has it and through outages, for as long as the timeout allows
 * (which may be MUSTER_FOREVER). Fails with MUSTER_BUSY if the other session kept it. Fills `revision`. */
muster_status muster_register(muster_client* client, const char* key, muster_bytes value, const muster_options* options,
                              muster_result** result);

/* Deletes an ephemeral key if this session has it, and never another's. Cancels a muster_register that waits for it.
 * Whatever the outcome, the key is not restored in a later session. */
muster_status muster_deregister(muster_client* client, const char* key, const muster_options* options);

typedef enum muster_op { MUSTER_OP_GET, MUSTER_OP_PUT, MUSTER_OP_DELETE, MUSTER_OP_ADD } muster_op;

typedef struct muster_step {
  muster_op op;
  const char* key;
  muster_bytes value;
  unsigned flags; /* MUSTER_EPHEMERAL, MUSTER_RECURSIVE, MUSTER_ALL, MUSTER_RENEW. */
  int64_t ttl_ms; /* Of a put or an add. */
  int64_t amount; /* Of an add. */
  int64_t reserved[4];
} muster_step;

/* Runs `then_steps` if the options' conditions hold, and `else_steps` if not, all at once. Either way it is MUSTER_OK.
 * Fills `succeeded`, `revision`, and `steps` for the branch that ran. */
muster_status muster_txn(muster_client* client, const muster_step* then_steps, size_t then_count,
                         const muster_step* else_steps, size_t else_count, const muster_options* options,
                         muster_result** result);

/* Gives the first page of `path` and the keys below it, sorted. Fills `entries` (or with MUSTER_CHILDREN, `children`),
 * `revision`, and `cursor`, which is 0 on the last page. Flags: MUSTER_CHILDREN, MUSTER_KEYS_ONLY, MUSTER_CACHED. */
muster_status muster_list(muster_client* client, const char* path, const muster_options* options,
                          muster_result** result);

/* Gives the page after the one that had `cursor`, from the same revision. A cursor lasts for 60 s, and no longer than
 * the connection; after that this fails with MUSTER_HISTORY_GONE. */
muster_status muster_list_more(muster_client* client, int64_t cursor, const muster_options* options,
                               muster_result** result);

/* Gives up a listing before its last page. It does not block. */
void muster_list_close(muster_client* client, int64_t cursor);

/* ---- Watches ---- */

typedef enum muster_event_type {
  MUSTER_EVENT_ADD,
  MUSTER_EVENT_UPDATE,
  MUSTER_EVENT_DELETE,   /* The entry has the last value. */
  MUSTER_EVENT_SNAPSHOT, /* One present key. */
  MUSTER_EVENT_SYNCED,   /* The snapshot is complete as of `revision`. */
  MUSTER_EVENT_RESET,    /* Events are missing: forget what you know. A snapshot follows. */
  MUSTER_EVENT_END,      /* The last event: the history is complete, or `status` says what went wrong. */
  MUSTER_EVENT_LEADER    /* From muster_follow. */
} muster_event_type;

/* A contender's time in a lock's queue, which ended at its event's time. */
typedef struct muster_tenure {
  int64_t token;
  int64_t joined_ms;
  bool held;
  int64_t granted_ms; /* 0 if it never held the lock, or the agent that removed it had started after the grant. */
  int64_t reserved[4];
} muster_tenure;

typedef struct muster_event {
  muster_event_type type;
  int64_t revision;
  const muster_entry* entry;      /* For add, update, delete and snapshot; otherwise NULL. */
  const muster_contender* leader; /* For MUSTER_EVENT_LEADER; NULL if nobody leads. */
  muster_status status;
  const char* message;
  /* At the end of a history whose older events are no longer kept: the oldest event that was looked at. Otherwise 0. */
  int64_t horizon_revision;
  int64_t horizon_time_ms; /* Also 0 if no event at all is kept. */
  /* Only in a history: the entry's value is empty because a large delete did not keep it. */
  int value_omitted;
  /* Why a key went that no client deleted: "exited", "expired", "evicted", "rewound" or "ttl". A contender may also
   * have "released" or "dropped", and later releases may add others. It is empty for every other event. */
  const char* cause;
  const muster_author* by;     /* Who asked for the eviction, or NULL. */
  const muster_tenure* tenure; /* With MUSTER_LOCKS, unless release 0.1.0 wrote the event; otherwise NULL. */
  int64_t reserved[9];
} muster_event;

typedef void (*muster_event_fn)(const muster_event* event, void* user);

/* An event type as a word, such as "add". */
const char* muster_event_name(muster_event_type type);

/* Calls `on_event` for each change at or below `path`, once and in order, through outages and new sessions. A slow
 * callback costs bounded memory. Events may come before this returns. `watch` may be NULL; it is set before the first
 * event. If an asynchronous start fails, no event comes, and the handle must still be closed. Fills `revision` for
 * `done`. Takes `from_revision`. Flags: MUSTER_EXACT, MUSTER_SNAPSHOT, MUSTER_HISTORY, MUSTER_LOCKS. */
muster_status muster_watch_open(muster_client* client, const char* path, muster_event_fn on_event, void* user,
                                const muster_options* options, muster_watch** watch);

/* The same for the leader of the election `key`: one MUSTER_EVENT_LEADER now, and one after each change. */
muster_status muster_follow(muster_client* client, const char* key, muster_event_fn on_event, void* user,
                            const muster_options* options, muster_watch** watch);

/* Stops a watch that has started, or lets it go on with no gap, for a caller that queues events and is behind. Events
 * that have already arrived still come. A snapshot that is stopped starts over with MUSTER_EVENT_RESET. It does not
 * block. */
void muster_watch_pause(muster_watch* watch, bool paused);

/* Ends and frees a watch. No event comes afterwards. It waits for an event of this watch that another thread is
 * handling. NULL is allowed. */
void muster_watch_close(muster_watch* watch);

/* ---- Locks and elections ---- */

typedef struct muster_lock_config {
  muster_bytes value; /* What the holder publishes: this makes the lock an election. */
  int64_t limit;      /* How many may hold it at once. Default: 1. */
  /* The lock is lost: stop acting on it, then release it. This comes T/6 before the lease ends. The library keeps the
   * lock from others until the release, or until muster_lock_deadline_ms. */
  void (*on_lost)(muster_lock* lock, void* user);
  void* user;
  bool shared; /* Hold it with any number of other shared holders. It takes no value and no limit. */
  int64_t reserved[6];
} muster_lock_config;

/* Makes a handle, and sends nothing. Two handles exclude each other, even on one client, unless both are shared. */
muster_status muster_lock_open(muster_client* client, const char* key, const muster_lock_config* config,
                               muster_lock** lock);

/* Waits its turn for up to `wait_ms`: 0 only tries, and MUSTER_FOREVER waits through outages. Fills `token`. A handle
 * that holds the lock gets it again at once, and must release it as many times. Fails with MUSTER_BUSY,
 * MUSTER_CANCELLED, or after MUSTER_DISCONNECTED with MUSTER_SESSION_ENDED, and leaves nothing behind. */
muster_status muster_lock_acquire(muster_lock* lock, int64_t wait_ms, const muster_options* options,
                                  muster_result** result);

/* Ends this handle's wait, if it is waiting, with MUSTER_CANCELLED. It does not block. */
void muster_lock_cancel(muster_lock* lock);

/* Undoes one acquire. Fails with MUSTER_SESSION_ENDED if the lock was lost, and MUSTER_INVALID if it was not held.
 * If the timeout passes, the library goes on releasing it. */
muster_status muster_lock_release(muster_lock* lock, const muster_options* options);

/* The fencing token if it is safe to act on the lock at this moment, and otherwise 0. */
int64_t muster_lock_token(muster_lock* lock);

/* The time, by muster_now_ms, before which nobody else can be granted the lock. It moves on while the lock is held.
 * After a loss it is the time by which to have stopped: at most T/6 away. 0 once the lock is released. */
int64_t muster_lock_deadline_ms(muster_lock* lock);

/* Cancels, releases and frees the handle, with no wait for the agent. It waits for this handle's `on_lost` if another
 * thread is running it. NULL is allowed. */
void muster_lock_close(muster_lock* lock);

/* Fills `leader` and `revision`, or fails with MUSTER_NOT_FOUND. */
muster_status muster_leader(muster_client* client, const char* key, const muster_options* options,
                            muster_result** result);

/* ---- Once a period ---- */

/* For a job that many hosts try and one is to run in each period. Call it with the lock held, and do the work only if
 * it fills `succeeded` with true: then no run had been made in the period, and this one is recorded. Periods are
 * counted from 1970 on this host's clock, and `at_ms` is a time in the one that is meant, at most a period ahead, or 0
 * for now. Fills `run` with the run before, if there was one. Fails with MUSTER_CONDITION if the lock is not held. With
 * MUSTER_DRY_RUN it only says whether a run is due, and needs no lock. Ask that first, so that a late host does not
 * keep the lock from others. The records are the keys LOCK/.once-per and LOCK/.last-run. */
muster_status muster_once_begin(muster_lock* lock, int64_t period_ms, int64_t at_ms, const muster_options* options,
                                muster_result** result);

/* Records how this handle's run ended, where 0 is success. Call it before the release, or if the lock was lost, after
 * it. If the work was never `started`, the period is given back, so that another call may make its run. */
muster_status muster_once_end(muster_lock* lock, bool started, int64_t exit_status, const muster_options* options);

/* Fills `run` with the latest under the lock `key`, or fails with MUSTER_NOT_FOUND. */
muster_status muster_last_run(muster_client* client, const char* key, const muster_options* options,
                              muster_result** result);

/* A run's state as a word, such as "not_started". */
const char* muster_run_state_name(muster_run_state state);

/* ---- Operators ---- */

/* Fills `agent`. It is answered even with the database down. */
muster_status muster_get_status(muster_client* client, const muster_options* options, muster_result** result);

/* Fills `sessions` with those that own something. */
muster_status muster_sessions(muster_client* client, const muster_options* options, muster_result** result);

/* Fills `agents`. */
muster_status muster_agents(muster_client* client, const muster_options* options, muster_result** result);

/* Fills `locks` with the holders and waiters of every lock at or below `path`, in order. Flags: MUSTER_CACHED. */
muster_status muster_locks(muster_client* client, const char* path, const muster_options* options,
                           muster_result** result);

/* Stops a session's renewals. It ends when its client lets go or its timeout passes. Fills `revision`. */
muster_status muster_evict(muster_client* client, int64_t session, const muster_options* options,
                           muster_result** result);

#include "muster_jobs.h"

#pragma GCC visibility pop
#ifdef __cplusplus
}
#endif

#endif /* MUSTER_H */
