// muster.h: muster_get. It has a file of its own so that it can be compiled for speed, and the other calls for size.
#include "libclient/src/api.h"

using namespace muster;
using namespace muster::client;

muster_status muster_get(muster_client* client, const char* key, const muster_options* options,
                         muster_result** result) {
  return entry_point(client, options, {MUSTER_CACHED | MUSTER_KEYS_ONLY}, result, [&](const muster_options& given) {
    wire::Get request{text_of(key), has(given.flags, MUSTER_CACHED), has(given.flags, MUSTER_KEYS_ONLY)};
    return send(*client, std::move(request), given, result);
  });
}
