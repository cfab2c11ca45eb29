// A Source as RapidJSON reads it.
#pragma once

#include <fmt/format.h>
#include <rapidjson/error/en.h>
#include <rapidjson/reader.h>

#include "libclient/cli/jobs/input/formats.h"

namespace muster::cli {

/// The parser recurses, so this bounds its stack.
inline constexpr int kMaxJsonDepth = 200;
/// Numbers stay text, so that they lose no digits.
inline constexpr unsigned kJsonFlags = rapidjson::kParseNumbersAsStringsFlag | rapidjson::kParseValidateEncodingFlag;
inline constexpr std::string_view kJsonSpace = " \t\r\n";
inline constexpr std::string_view kBrokenEscape = R"(its value has half of a \u surrogate pair)";

inline std::string syntax_problem(const rapidjson::ParseResult& result) {
  if (result.Code() == rapidjson::kParseErrorTermination) return "it is nested too deeply";
  if (result.Code() == rapidjson::kParseErrorStringInvalidEncoding) return "a string is not UTF-8";
  std::string text = result ? "it has a NUL byte." : rapidjson::GetParseError_En(result.Code());
  text.pop_back();
  return lowered(text);
}

/// A member's value as it was written. `text` runs from the end of the member's name to the end of its value.
inline std::string_view written_value(std::string_view text) {
  return text.substr(text.find_first_not_of(kJsonSpace, text.find(':') + 1));
}

/// It keeps the text of the current row, and counts positions from the start of that.
class JsonStream {
 public:
  using Ch = char;

  explicit JsonStream(Source& source) : source_(source), block_(source.peek()) {}

  std::int64_t line() const { return line_; }
  std::string_view row_text() const { return row_text_; }
  void begin_row() { row_text_.clear(); }

  /// Gives the whole source to a RapidJSON handler, and refuses it unless it is exactly one JSON value.
  void parse(auto& handler) {
    const rapidjson::ParseResult result = rapidjson::Reader().Parse<kJsonFlags>(*this, handler);
    if (result && block_.empty()) return;
    if (block_.empty()) source_.refuse(fmt::format("is cut short at line {}; make the file again", line_));
    if (result.Code() == rapidjson::kParseErrorDocumentRootNotSingular) {
      source_.refuse(fmt::format(
          "goes on after its JSON ends, at line {}; name each file by itself, or for JSON Lines, give --format jsonl",
          line_));
    }
    source_.refuse(fmt::format("is not valid JSON at line {}: {}", line_, syntax_problem(result)));
  }

  // RapidJSON chooses these names.
  char Peek() const { return block_.empty() ? '\0' : block_[at_]; }
  std::size_t Tell() const { return row_text_.size(); }
  char Take() {
    const char byte = Peek();
    line_ += byte == '\n' ? 1 : 0;
    row_text_ += byte;
    if (!block_.empty() && ++at_ == block_.size()) next_block();
    return byte;
  }
  // RapidJSON calls these only when it parses in place.
  static char* PutBegin() { return nullptr; }
  static void Put(char /*byte*/) {}
  static std::size_t PutEnd(char* /*begin*/) { return 0; }

 private:
  void next_block() {
    source_.skip(at_);
    at_ = 0;
    block_ = source_.peek();
    if (row_text_.size() <= kMaxRowTextBytes) return;
    source_.refuse(fmt::format("has a row of over 8 MiB at line {}; a value is limited to 1 MiB", line_));
  }

  Source& source_;
  std::string_view block_;
  std::size_t at_ = 0;
  std::string row_text_;
  std::int64_t line_ = 1;
};

}  // namespace muster::cli
