// .env files. Programs disagree about their finer points, so a row that they would read differently is a bad row.
#include <absl/strings/ascii.h>
#include <fmt/format.h>

#include <algorithm>

#include "libclient/base/path.h"
#include "libclient/cli/jobs/input/formats.h"

namespace muster::cli {
namespace {

std::string_view without_leading_space(std::string_view text) {
  return text.substr(std::min(text.find_first_not_of(" \t"), text.size()));
}

bool is_name(std::string_view text) {
  return !text.empty() && std::ranges::all_of(text, [](char byte) {
    return absl::ascii_isalnum(byte) || std::string_view("_.-/").find(byte) != std::string_view::npos;
  });
}

class EnvReader {
 public:
  explicit EnvReader(Source& source) : source_(source) {}

  void read(const RowSink& sink) {
    while (next_line()) {
      rest_ = without_leading_space(rest_);
      if (rest_.empty() || rest_.starts_with('#')) continue;
      if (rest_.starts_with("export ") || rest_.starts_with("export\t")) rest_.remove_prefix(std::size("export"));
      const std::size_t equals = rest_.find('=');
      std::string name(rest_.substr(0, equals));
      absl::StripAsciiWhitespace(&name);
      if (equals == std::string_view::npos || !is_name(name)) {
        sink.bad(line_, "it is not NAME=VALUE, with a name of letters, digits and _.-/");
        continue;
      }
      rest_.remove_prefix(equals + 1);
      const std::int64_t first_line = line_;
      problem_ = "";
      const std::string_view start = without_leading_space(rest_);
      const std::string value = start.starts_with('"') || start.starts_with('\'') ? read_quoted() : read_bare();
      if (!base::is_utf8(value)) problem_ = "its value is not UTF-8; save the file as UTF-8";
      sink.row({.line = first_line, .key = name, .value = value, .problem = problem_});
    }
  }

 private:
  bool next_line() {
    if (!source_.read_line(text_)) return false;
    ++line_;
    if (text_.size() > kMaxRowTextBytes) source_.refuse(fmt::format("has over 8 MiB in line {}", line_));
    if (text_.ends_with('\r')) text_.pop_back();
    if (text_.find('\r') != std::string::npos) {
      source_.refuse(fmt::format("has a carriage return inside line {}; end its lines with LF or CRLF", line_));
    }
    rest_ = text_;
    if (rest_.starts_with(kByteOrderMark)) rest_.remove_prefix(kByteOrderMark.size());
    return true;
  }

  /// Called with the text that follows a dollar sign.
  void check_for_expansion(std::string_view text) {
    if (text.empty() ||
        (!absl::ascii_isalpha(text[0]) && std::string_view("_{(").find(text[0]) == std::string_view::npos))
      return;
    problem_ = "its value has a $ that some programs expand, and load does not; put the value in single quotes";
  }

  std::string read_bare() {
    std::string value(rest_.substr(0, std::min(rest_.find(" #"), rest_.find("\t#"))));
    absl::StripAsciiWhitespace(&value);
    for (std::size_t at = value.find('$'); at != std::string::npos; at = value.find('$', at + 1)) {
      check_for_expansion(std::string_view(value).substr(at + 1));
    }
    if (value.ends_with('\\') || value.starts_with('`')) {
      problem_ = "its value starts with ` or ends with \\, which programs read differently; put it in single quotes";
    }
    return value;
  }

  std::string read_quoted() {
    constexpr std::string_view kEscapes = "nrt\"\\$";
    constexpr std::string_view kMeanings = "\n\r\t\"\\$";
    const std::int64_t first_line = line_;
    rest_ = without_leading_space(rest_);
    const char quote = take();
    std::string value;
    while (!rest_.starts_with(quote)) {
      if (rest_.empty()) {
        if (value.size() > kMaxRowTextBytes || !next_line()) {
          source_.refuse(fmt::format("is cut short: the quote at line {} is never closed", first_line));
        }
        value += '\n';
        continue;
      }
      char byte = take();
      if (quote == '"' && byte == '$') check_for_expansion(rest_);
      if (quote == '"' && byte == '\\') {
        if (rest_.empty()) {
          problem_ = "a line of its value ends with \\, which programs read differently; use single quotes";
        } else if (kEscapes.find(rest_.front()) != std::string_view::npos) {
          byte = kMeanings[kEscapes.find(take())];
        }
      }
      value += byte;
    }
    rest_ = without_leading_space(rest_.substr(1));
    if (!rest_.empty() && !rest_.starts_with('#')) problem_ = "text follows the closing quote";
    return value;
  }

  char take() {
    const char byte = rest_.front();
    rest_.remove_prefix(1);
    return byte;
  }

  Source& source_;
  std::string text_;
  std::string_view rest_;  ///< What is left to read of the line.
  std::int64_t line_ = 0;
  std::string_view problem_;
};

}  // namespace

void read_env(Source& source, const RowSink& sink) { EnvReader(source).read(sink); }

}  // namespace muster::cli
