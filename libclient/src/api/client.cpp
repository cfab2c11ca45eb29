// muster.h: basics, clients, and the calls for operators.
#include <cerrno>
#include <cstdlib>
#include <cstring>

#include "libclient/base/socket_path.h"
#include "libclient/src/api/entry_point.h"

namespace muster::client {
namespace {

void check_timeout(std::int64_t ms) {
  require(ms >= MUSTER_FOREVER, "a timeout must not be negative, unless it is MUSTER_FOREVER");
}

muster_config with_defaults(muster_config config) {
  const auto is_unset = [](const char* text) { return text == nullptr || *text == '\0'; };
  if (is_unset(config.socket_path)) config.socket_path = secure_getenv("MUSTER_SOCKET");
  if (is_unset(config.socket_path)) config.socket_path = base::kDefaultSocket.begin();
  if (is_unset(config.name)) {
    const std::string_view program = program_invocation_short_name;
    config.name = program.size() <= base::kMaxNameBytes && base::is_printable(program) ? program.begin() : "";
  }
  if (config.session_timeout_ms == 0) config.session_timeout_ms = base::kDefaultSessionTimeout.count();
  if (config.timeout_ms == 0) config.timeout_ms = base::kDefaultRequestTimeout.count();
  return config;
}

void check_config(const muster_config& config) {
  if (const auto error = base::check_socket_path(config.socket_path))
    throw base::Error{base::Code::kInvalid, error->message};
  require(std::strlen(config.name) <= base::kMaxNameBytes, "the client's name is over the limit of 255 bytes",
          base::Code::kLimit);
  require(base::is_printable(config.name), "the client's name " + base::quote(config.name) + " is not printable UTF-8");
  const milliseconds session_timeout(config.session_timeout_ms);
  require(session_timeout >= base::kMinSessionTimeout && session_timeout <= base::kMaxSessionTimeout,
          "the session timeout must be from 1 s to 1 h");
  check_timeout(config.timeout_ms);
  require(
      !has(config.flags, ~unsigned{MUSTER_NO_THREAD | MUSTER_NO_RESTORE | MUSTER_NO_WAIT | MUSTER_NO_CALLBACK_THREADS}),
      "the client's flags hold one that is not a muster_client_flag");
}

}  // namespace

void check_options(const muster_options& options, const Takes& takes) {
  require(!has(options.flags, ~takes.flags), "the options hold a flag that this call does not take");
  require(options.condition_count == 0 || takes.conditions, "this call takes no conditions");
  require(options.from_revision == 0 || takes.from_revision, "this call takes no from_revision");
  require(options.ttl_ms == 0 || takes.ttl, "this call takes no TTL");
  check_timeout(options.timeout_ms);
}

}  // namespace muster::client

using namespace muster;
using namespace muster::client;

muster_bytes muster_text(const char* text) { return {text, text != nullptr ? std::strlen(text) : 0}; }
const char* muster_last_error() { return last_error.data(); }
const char* muster_version() { return MUSTER_VERSION_TEXT; }
int64_t muster_now_ms() { return std::chrono::floor<milliseconds>(boot_time().time_since_epoch()).count(); }
void muster_result_free(muster_result* result) { delete static_cast<OwnedResult*>(result); }

const char* muster_status_name(muster_status status) {
  if (status == MUSTER_OK) return "ok";
  if (status == MUSTER_CLOSED) return "closed";
  const bool from_wire = status > MUSTER_OK && status <= MUSTER_UNSUPPORTED;
  return base::name_of(from_wire ? static_cast<base::Code>(status) : base::Code::kInternal).begin();
}

const char* muster_state_name(muster_state state) {
  constexpr std::array kNames{"connecting", "connected", "suspended", "reconnected", "disconnected"};
  return static_cast<std::size_t>(state) < kNames.size() ? kNames[state] : "unknown";
}

muster_status muster_open(const muster_config* config, muster_client** client) {
  if (client == nullptr) return fail(MUSTER_INVALID, "muster_open needs a place to put the client");
  *client = nullptr;
  return guarded([&] {
    const muster_config complete = with_defaults(struct_of(config));
    check_config(complete);
    const auto made = std::make_shared<muster_client>(complete);
    return made->open([&] { *client = made.get(); });
  });
}

void muster_close(muster_client* client) {
  if (client == nullptr || client->inherited()) return;
  guarded([&] {
    client->shared_from_this()->close();
    return MUSTER_OK;
  });
}

void muster_announce_close(muster_client* client) {
  with_session(client, [](Session& session) { session.submit(wire::Closing{}, kNever, kIgnore); });
}

const char* muster_socket_path(const muster_client* client) {
  return client != nullptr ? client->socket_path().c_str() : "";
}

int64_t muster_session_id(muster_client* client) {
  base::SessionId id{};
  with_session(client, [&](const Session& session) { id = session.id(); });
  return static_cast<int64_t>(id);
}

muster_state muster_client_state(muster_client* client) {
  State state = State::kDisconnected;
  with_session(client, [&](const Session& session) { state = session.state(); });
  return static_cast<muster_state>(state);
}

int muster_fd(muster_client* client) { return client != nullptr ? client->fd() : -1; }
int muster_timeout_ms(muster_client* client) { return muster_fd(client) >= 0 ? client->timeout_ms() : -1; }

muster_status muster_process(muster_client* client) {
  return with_client(client, [&] { return client->process(); });
}

muster_status muster_get_status(muster_client* client, const muster_options* options, muster_result** result) {
  return send_plain(client, options, result, [&] { return wire::Status{}; });
}

muster_status muster_sessions(muster_client* client, const muster_options* options, muster_result** result) {
  return send_plain(client, options, result, [&] { return wire::Sessions{}; });
}

muster_status muster_agents(muster_client* client, const muster_options* options, muster_result** result) {
  return send_plain(client, options, result, [&] { return wire::Agents{}; });
}

muster_status muster_locks(muster_client* client, const char* path, const muster_options* options,
                           muster_result** result) {
  return entry_point(client, options, {.flags = MUSTER_CACHED}, result, [&](const muster_options& given) {
    return send(*client, wire::Locks{.path = text_of(path), .cached = has(given.flags, MUSTER_CACHED)}, given, result);
  });
}

muster_status muster_evict(muster_client* client, int64_t session, const muster_options* options,
                           muster_result** result) {
  return send_plain(client, options, result, [&] { return wire::Evict{base::SessionId{session}}; });
}
