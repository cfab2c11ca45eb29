/* libmuster inside a program's own libuv loop, with no thread. It registers, follows its peers, and leaves on SIGTERM.
 *
 * Usage: uv_loop NAME [SESSION_TIMEOUT_MS]
 */
#include <muster.h>
#include <stdio.h>
#include <stdlib.h>
#include <uv.h>

static muster_client* client;
static uv_poll_t poller;
static uv_signal_t terminator;

static void check(muster_status status) {
  if (status == MUSTER_OK) return;
  fprintf(stderr, "%s\n", muster_last_error());
  exit(1);
}

static void on_state(muster_state state, void* user) { printf("%s\n", muster_state_name(state)); }

static void on_peer(const muster_event* event, void* user) {
  if (event->entry != NULL) printf("%s %s\n", muster_event_name(event->type), event->entry->key);
}

static void on_done(const muster_result* result, void* what) {
  printf("%s: %s\n", (const char*)what, result->status == MUSTER_OK ? "done" : result->message);
}

/* The descriptor also becomes readable when a timer is due, and outlasts reconnections, so this is all it takes. */
static void on_readable(uv_poll_t* handle, int status, int events) { check(muster_process(client)); }

static void on_terminate(uv_signal_t* handle, int number) {
  uv_close((uv_handle_t*)&poller, NULL);
  uv_close((uv_handle_t*)&terminator, NULL);
}

int main(int argc, char** argv) {
  if (argc < 2 || argc > 3) {
    fprintf(stderr, "usage: uv_loop NAME [SESSION_TIMEOUT_MS]\n");
    return 64;
  }
  setvbuf(stdout, NULL, _IOLBF, 0);
  char key[300];
  snprintf(key, sizeof key, "/services/web/%s", argv[1]);

  const muster_config config = {.session_timeout_ms = argc == 3 ? strtoll(argv[2], NULL, 10) : 0,
                                .timeout_ms = MUSTER_FOREVER,
                                .flags = MUSTER_NO_THREAD | MUSTER_NO_WAIT,
                                .on_state = on_state};
  check(muster_open(&config, &client));
  const muster_options watching = {.flags = MUSTER_SNAPSHOT, .done = on_done, .user = "watch"};
  check(muster_watch_open(client, "/services/web", on_peer, NULL, &watching, NULL));
  check(muster_register(client, key, muster_text("up"), &(muster_options){.done = on_done, .user = "register"}, NULL));

  uv_loop_t* loop = uv_default_loop();
  uv_poll_init(loop, &poller, muster_fd(client));
  uv_poll_start(&poller, UV_READABLE, on_readable);
  uv_signal_init(loop, &terminator);
  uv_signal_start(&terminator, on_terminate, SIGTERM);
  uv_run(loop, UV_RUN_DEFAULT);

  muster_close(client);
  return uv_loop_close(loop);
}
