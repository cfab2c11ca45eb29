/* Registers a service, follows its peers and takes a lock. Usage: service NAME ADDRESS */
#include <muster.h>
#include <stdio.h>
#include <stdlib.h>

static void check(muster_status status) {
  if (status == MUSTER_OK) return;
  fprintf(stderr, "%s\n", muster_last_error());
  exit(1);
}

static void on_peer(const muster_event* event, void* user) {
  if (event->entry) printf("%s %s %s\n", muster_event_name(event->type), event->entry->key, event->entry->value.data);
}

static void on_lost(muster_lock* lock, void* user) { _Exit(75); /* Stop before anyone else can start. */ }

int main(int argc, char** argv) {
  if (argc != 3) return 64;
  setvbuf(stdout, NULL, _IOLBF, 0);
  char key[256];
  snprintf(key, sizeof key, "/services/web/%s", argv[1]);

  muster_client* client;
  check(muster_open(NULL, &client));
  check(muster_register(client, key, muster_text(argv[2]), NULL, NULL));
  check(muster_watch_open(client, "/services/web", on_peer, NULL, &(muster_options){.flags = MUSTER_SNAPSHOT}, NULL));

  muster_lock* lock;
  check(muster_lock_open(client, "/locks/web", &(muster_lock_config){.on_lost = on_lost}, &lock));
  check(muster_lock_acquire(lock, MUSTER_FOREVER, NULL, NULL));
  printf("leading with token %lld; press Enter to leave\n", (long long)muster_lock_token(lock));
  getchar();
  muster_close(client);
  return 0;
}
