// muster.h: basics, clients, and the calls for operators.
#include <cerrno>
#include <cstdlib>
#include <cstring>

#include "libclient/base/socket_path.h"
#include "libclient/src/api.h"

namespace muster::client {
namespace {

bool is_timeout(std::int64_t ms) { return ms >= 0 || ms == MUSTER_FOREVER; }

constexpr std::string_view kBadTimeout = "a timeout must not be negative, unless it is MUSTER_FOREVER";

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

muster_status check_config(const muster_config& config) {
  if (const auto error = base::check_socket_path(config.socket_path)) return fail(MUSTER_INVALID, error->message);
  if (std::strlen(config.name) > base::kMaxNameBytes) {
    return fail(MUSTER_LIMIT, "the client's name is over the limit of 255 bytes");
  }
  if (!base::is_printable(config.name)) {
    return fail(MUSTER_INVALID, "the client's name " + base::quote(config.name) + " is not printable UTF-8");
  }
  const milliseconds session_timeout(config.session_timeout_ms);
  if (session_timeout < base::kMinSessionTimeout || session_timeout > base::kMaxSessionTimeout) {
    return fail(MUSTER_INVALID, "the session timeout must be from 1 s to 1 h");
  }
  if (!is_timeout(config.timeout_ms)) return fail(MUSTER_INVALID, kBadTimeout);
  if (has(config.flags, ~unsigned{MUSTER_NO_THREAD | MUSTER_NO_RESTORE | MUSTER_NO_WAIT})) {
    return fail(MUSTER_INVALID, "the client's flags hold one that is not a muster_client_flag");
  }
  return MUSTER_OK;
}

template <class Request>
muster_status send_plain(muster_client* client, const Request& request, const muster_options* options,
                         muster_result** result) {
  return entry_point(client, options, {}, result,
                     [&](const auto& given) { return send(*client, request, given, result); });
}

}  // namespace

muster_status admit(const muster_client* client) noexcept {
  if (client == nullptr) return fail(MUSTER_INVALID, "the handle is NULL");
  if (client->inherited())
    return fail(MUSTER_CLOSED, "the handle belongs to the parent process; open one in the child");
  return MUSTER_OK;
}

muster_status admit(const muster_client* client, const muster_options& options, const Takes& takes) noexcept {
  if (const muster_status status = admit(client); status != MUSTER_OK) return status;
  if (has(options.flags, ~takes.flags))
    return fail(MUSTER_INVALID, "the options hold a flag that this call does not take");
  if (options.condition_count != 0 && !takes.conditions) return fail(MUSTER_INVALID, "this call takes no conditions");
  if (options.from_revision != 0 && !takes.from_revision)
    return fail(MUSTER_INVALID, "this call takes no from_revision");
  return is_timeout(options.timeout_ms) ? MUSTER_OK : fail(MUSTER_INVALID, kBadTimeout);
}

}  // namespace muster::client

using namespace muster;
using namespace muster::client;

muster_bytes muster_text(const char* text) { return {text, text != nullptr ? std::strlen(text) : 0}; }
const char* muster_last_error() { return last_error(); }
const char* muster_version() { return MUSTER_VERSION_TEXT; }
int64_t muster_now_ms() { return std::chrono::floor<milliseconds>(boot_time().time_since_epoch()).count(); }
void muster_result_free(muster_result* result) { delete static_cast<Answer*>(result); }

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
    const muster_config complete = with_defaults(config != nullptr ? *config : muster_config{});
    if (const muster_status status = check_config(complete); status != MUSTER_OK) return status;
    return std::make_shared<muster_client>(complete)->open(client);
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
  if (const muster_status status = admit(client); status != MUSTER_OK) return status;
  return guarded([&] { return client->process(); });
}

muster_status muster_get_status(muster_client* client, const muster_options* options, muster_result** result) {
  return send_plain(client, wire::Status{}, options, result);
}

muster_status muster_sessions(muster_client* client, const muster_options* options, muster_result** result) {
  return send_plain(client, wire::Sessions{}, options, result);
}

muster_status muster_agents(muster_client* client, const muster_options* options, muster_result** result) {
  return send_plain(client, wire::Agents{}, options, result);
}

muster_status muster_locks(muster_client* client, const char* path, const muster_options* options,
                           muster_result** result) {
  return entry_point(client, options, {}, result,
                     [&](const auto& given) { return send(*client, wire::Locks{text_of(path)}, given, result); });
}

muster_status muster_evict(muster_client* client, int64_t session, const muster_options* options,
                           muster_result** result) {
  return send_plain(client, wire::Evict{base::SessionId{session}}, options, result);
}
