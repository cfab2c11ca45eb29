#include "agent/app/logging.h"

#include <absl/strings/str_replace.h>
#include <fmt/chrono.h>
#include <fmt/format.h>
#include <spdlog/sinks/stdout_sinks.h>
#include <spdlog/spdlog.h>
#include <sys/stat.h>
#include <syslog.h>
#include <unistd.h>

#include <cstdlib>
#include <nlohmann/json.hpp>

namespace muster::agent {
namespace {

using Message = spdlog::details::log_msg;

std::string_view payload_of(const Message& message) { return {message.payload.data(), message.payload.size()}; }

std::string_view level_of(const Message& message) {
  const spdlog::string_view_t name = spdlog::level::to_string_view(message.level);
  return {name.data(), name.size()};
}

std::string time_of(const Message& message) {
  const auto whole = std::chrono::floor<std::chrono::seconds>(message.time);
  const auto part = std::chrono::floor<std::chrono::milliseconds>(message.time - whole);
  return fmt::format("{:%FT%T}.{:03}Z", fmt::gmtime(std::chrono::system_clock::to_time_t(whole)), part.count());
}

/// Escapes whatever does not print, but leaves quotes and backslashes as they are.
std::string printable(const Message& message) {
  const std::string quoted = fmt::format("{:?}", payload_of(message));
  return absl::StrReplaceAll(quoted.substr(1, quoted.size() - 2), {{"\\\"", "\""}, {"\\\\", "\\"}});
}

std::string command_line(const Message& message) { return "muster-agent: " + printable(message); }

std::string text_line(const Message& message) {
  return fmt::format("{} {}: {}", time_of(message), level_of(message), printable(message));
}

/// The journal adds the time, and takes the level from this prefix.
std::string journal_line(const Message& message) {
  const int priority = message.level >= spdlog::level::err    ? LOG_ERR
                       : message.level == spdlog::level::warn ? LOG_WARNING
                       : message.level == spdlog::level::info ? LOG_INFO
                                                              : LOG_DEBUG;
  return fmt::format("<{}>{}", priority, printable(message));
}

std::string json_line(const Message& message) {
  const nlohmann::ordered_json line = {
      {"time", time_of(message)}, {"level", level_of(message)}, {"message", payload_of(message)}};
  return line.dump(-1, ' ', /*ensure_ascii=*/true, nlohmann::json::error_handler_t::replace);
}

/// $JOURNAL_STREAM is also inherited by processes whose output goes elsewhere, so this compares it with standard error.
bool writes_to_journal() {
  const char* stream = std::getenv("JOURNAL_STREAM");
  struct stat found{};
  return stream != nullptr && ::fstat(STDERR_FILENO, &found) == 0 &&
         fmt::format("{}:{}", found.st_dev, found.st_ino) == stream;
}

class LineFormatter final : public spdlog::formatter {
 public:
  using Line = std::string (*)(const Message&);
  explicit LineFormatter(Line line) : line_(line) {}

  void format(const Message& message, spdlog::memory_buf_t& out) override { out.append(line_(message) + '\n'); }
  std::unique_ptr<spdlog::formatter> clone() const override { return std::make_unique<LineFormatter>(line_); }

 private:
  Line line_;
};

}  // namespace

void log_as_command() {
  spdlog::set_default_logger(spdlog::stderr_logger_mt("muster-agent"));
  spdlog::set_formatter(std::make_unique<LineFormatter>(command_line));
}

void log_as_service(const Options& options) {
  const LineFormatter::Line text = writes_to_journal() ? journal_line : text_line;
  spdlog::set_formatter(std::make_unique<LineFormatter>(options.log_format == "json" ? json_line : text));
  spdlog::set_level(spdlog::level::from_str(options.log_level));
}

}  // namespace muster::agent
