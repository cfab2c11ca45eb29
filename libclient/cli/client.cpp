#include "libclient/cli/client.h"

#include <fmt/format.h>
#include <unistd.h>

#include <algorithm>
#include <array>

#include "libclient/base/limits.h"
#include "libclient/base/path.h"
#include "libclient/cli/failure.h"
#include "libclient/cli/io/streams.h"
#include "libclient/cli/io/text.h"

namespace muster::cli {
namespace {

/// The exit status for a failure, and what to do next where the library's message does not say.
std::pair<int, std::string_view> exit_and_advice(muster_status status) {
  switch (status) {
    case MUSTER_NOT_FOUND:
    case MUSTER_CONDITION:
    case MUSTER_BUSY:
    case MUSTER_CANCELLED:
      return {kNo, ""};
    case MUSTER_INVALID:
    case MUSTER_LIMIT:
      return {kRefused, "nothing was changed"};
    case MUSTER_HISTORY_GONE:
      return {kRefused, "start again from the present, as 'muster watch --snapshot' does"};
    case MUSTER_OWNERSHIP:
      return {kRefused, "'muster get --json' shows who wrote it, and 'muster del' removes it"};
    case MUSTER_DENIED:
      return {kDenied, "check the socket's group and the agent's access rules"};
    case MUSTER_UNAVAILABLE:
    case MUSTER_SESSION_ENDED:
      return {kUnavailable, "nothing was changed; check the agent and its database with 'muster status'"};
    case MUSTER_UNSUPPORTED:
      return {kUnavailable, "upgrade the agent"};
    case MUSTER_UNKNOWN_OUTCOME:
      return {kUnknownOutcome, "read the key before you try again"};
    default:
      return {kSystemFault, "see the agent's log"};
  }
}

/// The name of the command that `muster` runs, or of its script if that is an interpreter. No other argument is shown,
/// since any may be a secret.
std::string default_name(const std::vector<std::string>& program) {
  static constexpr auto kInterpreters = std::to_array<std::string_view>(
      {"sh", "bash", "dash", "zsh", "python", "python3", "perl", "ruby", "node", "php"});
  const auto file_name = [](const std::string& path) { return path.substr(path.rfind('/') + 1); };
  if (program.empty()) return "muster";
  std::string name = file_name(program[0]);
  if (program.size() > 1 && !program[1].starts_with('-') && std::ranges::count(kInterpreters, name) > 0) {
    name = file_name(program[1]);
  }
  return !name.empty() && name.size() <= base::kMaxNameBytes && base::is_printable(name) ? name : "muster";
}

}  // namespace

void check(muster_status status, const char* message) {
  if (status == MUSTER_OK) return;
  const auto [exit, advice] = exit_and_advice(status);
  const bool advises = std::string_view(message).find("; ") != std::string_view::npos;
  throw Failure(exit, advises || advice.empty() ? message : fmt::format("{}; {}", message, advice));
}

Client::Client(const Arguments& arguments)
    : timeout_(arguments.positive_duration("--timeout").value_or(base::kDefaultRequestTimeout)),
      session_timeout_(arguments.duration("--session-timeout").value_or(base::kDefaultSessionTimeout)) {
  if (session_timeout_ < base::kMinSessionTimeout || session_timeout_ > base::kMaxSessionTimeout) {
    arguments.refuse("--session-timeout must be from 1s to 1h");
  }
  if (const auto socket = arguments.text("--socket")) {
    if (socket->empty()) arguments.refuse("--socket is empty");
    // Through the environment, so that a wrapped command finds the same agent.
    must(setenv("MUSTER_SOCKET", socket->c_str(), 1), "set MUSTER_SOCKET");
  }
  const std::string name = arguments.text("--name").value_or(default_name(arguments.program()));
  const muster_config config{.name = name.c_str(),
                             .session_timeout_ms = session_timeout_.count(),
                             .timeout_ms = timeout_.count(),
                             .flags = MUSTER_NO_THREAD | MUSTER_NO_RESTORE,
                             .on_socket =
                                 [](int fd, void* user) {
                                   auto& self = *static_cast<Client*>(user);
                                   self.socket_ = fd;
                                   if (self.socket_listener_) self.socket_listener_(fd);
                                 },
                             .user = this};
  const WaitNotice notice("waiting for an agent at " + socket_path(arguments));
  muster_client* opened = nullptr;
  check(muster_open(&config, &opened));
  handle_.reset(opened);
}

std::string Client::socket_path(const Arguments& arguments) {
  const char* const inherited = std::getenv("MUSTER_SOCKET");
  const std::string_view otherwise = inherited != nullptr && *inherited != '\0' ? inherited : base::kDefaultSocket;
  return arguments.text("--socket").value_or(std::string(otherwise));
}

void Client::list(const std::string& path, unsigned flags, const std::function<void(const muster_result&)>& on_page) {
  const muster_options options{.flags = flags};
  for (Reply page = ask(muster_list, path.c_str(), &options);; page = ask(muster_list_more, page->cursor, nullptr)) {
    on_page(*page);
    if (page->cursor == 0) return;
  }
}

void Client::require_database() {
  const Time deadline = now() + timeout_;
  while (!in_touch()) {
    if (now() >= deadline) {
      const Reply status = ask(muster_get_status, nullptr);
      throw Failure(kUnavailable, fmt::format("the agent at {} has no database: {}; see its log, or raise --timeout",
                                              muster_socket_path(get()), status->agent->problem));
    }
    wait({}, deadline);
  }
}

bool Client::database_is_away() {
  const Reply status = ask(muster_get_status, nullptr);
  return !status->agent->ready && status->agent->registry != 0;
}

void Client::report_cached(std::string_view what) {
  const Reply status = ask(muster_get_status, nullptr);
  const muster_agent_status& agent = *status->agent;
  report(fmt::format("{} from the agent's memory, as of {} ago{}{}", what, age_text(Millis(agent.heartbeat_age_ms)),
                     agent.ready ? "" : ", since it has no database: ", agent.problem));
}

bool Client::in_touch() const {
  const muster_state state = muster_client_state(get());
  return state == MUSTER_CONNECTED || state == MUSTER_RECONNECTED;
}

std::string Client::waiting_text() const {
  return fmt::format("waiting for the agent at {} or its database; 'muster status' says which",
                     muster_socket_path(get()));
}

/// Returns the time at which to call it again.
Time Client::report_outage() {
  if (in_touch()) {
    if (outage_reported_) report("the agent and its database answer again");
    outage_reported_ = false;
    outage_start_ = kNever;
    return kNever;
  }
  if (outage_reported_) return kNever;
  outage_start_ = std::min(outage_start_, now());
  if (now() < outage_start_ + kNoticeDelay) return outage_start_ + kNoticeDelay;
  report(waiting_text());
  outage_reported_ = true;
  return kNever;
}

void Client::wait(const std::vector<int>& others, Time until) {
  if (reports_outages_) until = std::min(until, report_outage());
  // With no events asked for, poll reports only that the other end has gone.
  std::vector<pollfd> fds{{ends_with_output_ ? STDOUT_FILENO : -1, 0}, {muster_fd(get()), POLLIN}};
  for (const int fd : others) fds.push_back({fd, POLLIN});
  if (const int ready = poll(fds.data(), fds.size(), poll_timeout_ms(until)); errno != EINTR) must(ready, "wait");
  if (fds.front().revents != 0) fail_on_closed_output();
  check(muster_process(get()));
  if (callback_failure_) std::rethrow_exception(callback_failure_);
}

void Client::share_socket(std::function<void(int)> listener) {
  socket_listener_ = std::move(listener);
  if (socket_listener_ && socket_ >= 0) socket_listener_(socket_);
}

Watch::Watch(Client& client, const std::string& path, const muster_options& options, Handler handler,
             decltype(&muster_watch_open) open)
    : client_(client), handler_(std::move(handler)) {
  const WaitNotice notice(client.waiting_text());
  muster_watch* opened = nullptr;
  check(open(client.get(), path.c_str(), deliver, this, &options, &opened));
  handle_.reset(opened);
}

Watch::Watch(Client& client, Handler handler) : client_(client), handler_(std::move(handler)) {}

muster_status Watch::start(const std::string& path, const muster_options* options) {
  muster_watch* opened = nullptr;
  const muster_status status = muster_watch_open(client_.get(), path.c_str(), deliver, this, options, &opened);
  handle_.reset(opened);
  return status;
}

void Watch::deliver(const muster_event* event, void* self) {
  Watch& watch = *static_cast<Watch*>(self);
  if (watch.client_.callback_failure_) return;
  try {
    if (event->type == MUSTER_EVENT_END) check(event->status, event->message);
    watch.handler_(*event);
  } catch (...) {
    watch.client_.callback_failure_ = std::current_exception();
  }
}

Request::Request(const std::function<muster_status(const muster_options*)>& start, muster_options options) {
  options.user = new Slot(answer_);
  options.done = [](const muster_result* result, void* user) {
    const std::unique_ptr<Slot> slot(static_cast<Slot*>(user));
    **slot = Answer{result->status, result->message, result->revision, result->token};
    if (result->agent != nullptr) (**slot)->grants_resume_in = Millis(result->agent->grants_resume_in_ms);
    if (const muster_task_info* task = result->task) {
      (**slot)->assignment = {.job = task->job,
                              .number = task->number,
                              .attempt = task->attempt,
                              .label = task->label,
                              .prefix = task->prefix,
                              .text = std::string(view_of(task->text)),
                              .winners = {task->winners, task->winners + task->winner_count}};
    }
  };
  if (const muster_status status = start(&options); status != MUSTER_OK) {
    const muster_result refusal{.status = status, .message = muster_last_error()};
    options.done(&refusal, options.user);
  }
}

}  // namespace muster::cli
