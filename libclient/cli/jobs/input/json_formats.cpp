// JSON Lines, and the dumps of Consul and etcd.
#include <fmt/format.h>
#include <rapidjson/error/en.h>
#include <rapidjson/memorystream.h>

#include "libclient/cli/io/base64.h"
#include "libclient/cli/jobs/input/json_records.h"

namespace muster::cli {
namespace {

constexpr std::string_view kJsonSpace = " \t\r\n";

/// A Source as RapidJSON reads it.
class JsonStream {
 public:
  using Ch = char;

  explicit JsonStream(Source& source) : source_(source), block_(source.peek()) {}

  std::int64_t line() const { return line_; }
  bool at_end() const { return block_.empty(); }
  void begin_row() { row_start_ = Tell(); }

  // RapidJSON chooses these names.
  char Peek() const { return at_end() ? '\0' : block_[at_]; }
  std::size_t Tell() const { return before_ + at_; }
  char Take() {
    const char byte = Peek();
    line_ += byte == '\n' ? 1 : 0;
    if (!at_end() && ++at_ == block_.size()) next_block();
    return byte;
  }
  // Only for parsing in place.
  static char* PutBegin() { return nullptr; }
  static void Put(char /*byte*/) {}
  static std::size_t PutEnd(char* /*begin*/) { return 0; }

 private:
  void next_block() {
    source_.skip(at_);
    before_ += std::exchange(at_, 0);
    block_ = source_.peek();
    if (before_ - row_start_ <= kMaxRowTextBytes) return;
    source_.refuse(fmt::format("has a row of over 8 MiB at line {}; a value is limited to 1 MiB", line_));
  }

  Source& source_;
  std::string_view block_;
  std::size_t at_ = 0;
  std::size_t before_ = 0;
  std::size_t row_start_ = 0;
  std::int64_t line_ = 1;
};

std::string syntax_problem(const rapidjson::ParseResult& result) {
  if (result.Code() == rapidjson::kParseErrorTermination) return "it is nested too deeply";
  if (result.Code() == rapidjson::kParseErrorStringInvalidEncoding) return "a string is not UTF-8";
  std::string text = result ? "it has a NUL byte." : rapidjson::GetParseError_En(result.Code());
  text.pop_back();
  return lowered(text);
}

/// Empty if the record can be a row.
std::string_view shape_problem(const JsonRecord& record) {
  if (!record.is_object) return "it is not a JSON object";
  if (record.repeats) return "it has a field twice";
  if (!record.key.present()) return R"(it has no "key")";
  return record.key.is_string() ? "" : R"(its "key" is not a string)";
}

/// The dumps leave an empty value out, or write null.
std::optional<std::string> decoded(const JsonField& field) {
  if (field.type <= JsonField::Type::kNull) return "";
  return field.is_string() ? from_base64(field.text) : std::nullopt;
}

/// Gives the outermost record.
JsonRecord read_dump(Source& source, const RowSink& sink, const std::function<void(const JsonRecord&)>& on_row) {
  JsonStream stream(source);
  JsonRecords records(stream, [&](const JsonRecord& record) {
    stream.begin_row();
    const std::string_view problem = shape_problem(record);
    problem.empty() ? on_row(record) : sink.bad(record.line, problem);
  });
  const rapidjson::ParseResult result = rapidjson::Reader().Parse<decltype(records)::kFlags>(stream, records);
  if (result && stream.at_end()) return records.outermost();
  if (stream.at_end()) source.refuse(fmt::format("is cut short at line {}; make the dump again", stream.line()));
  const bool several = result.Code() == rapidjson::kParseErrorDocumentRootNotSingular;
  source.refuse(fmt::format("is not valid JSON at line {}: {}{}", stream.line(), syntax_problem(result),
                            several ? "; for JSON Lines, give --format jsonl" : ""));
}

void emit_decoded(const JsonRecord& record, std::string_view key, const JsonField& field, const RowSink& sink) {
  const std::optional<std::string> value = decoded(field);
  if (!value) return sink.bad(record.line, "its value is not base64");
  sink.row({record.line, key, *value});
}

void emit_line(const JsonRecord& record, std::string_view text, const RowSink& sink) {
  if (const std::string_view problem = shape_problem(record); !problem.empty()) return sink.bad(record.line, problem);
  const bool erase = record.erase.type == JsonField::Type::kTrue;
  if (std::ranges::count(std::array{record.value.present(), record.value_base64.present(), erase}, true) != 1) {
    return sink.bad(record.line, R"(it needs exactly one of "value", "value_base64" and "delete": true)");
  }
  if (record.value_base64.present()) return emit_decoded(record, record.key.text, record.value_base64, sink);
  if (erase || record.value.is_string()) return sink.row({record.line, record.key.text, record.value.text, erase});
  const std::size_t begin = text.find_first_not_of(kJsonSpace, text.find(':', record.value.begin) + 1);
  sink.row({record.line, record.key.text, text.substr(begin, record.value.end - begin)});
}

}  // namespace

bool JsonLinesReader::next(const RowSink& sink) {
  if (!source_.read_line(text_)) {
    refuse_if_cut_short();
    return false;
  }
  ++line_;
  if (text_.size() > kMaxRowTextBytes) {
    sink.bad(line_, "the line has over 8 MiB, and a value is limited to 1 MiB");
    return true;
  }
  if (text_.find_first_not_of(kJsonSpace) == std::string::npos) return true;

  rapidjson::MemoryStream stream(text_.data(), text_.size());
  JsonRecords records(stream);
  const rapidjson::ParseResult result = rapidjson::Reader().Parse<decltype(records)::kFlags>(stream, records);
  JsonRecord& record = records.outermost();
  record.line = line_;
  if (!result || stream.Tell() != text_.size()) {
    sink.bad(line_, "it is not valid JSON: " + syntax_problem(result));
  } else if (record.mark.present()) {
    if (record.mark.text != "end") refuse_if_cut_short();
    in_export_ = record.mark.text != "end";
  } else {
    emit_line(record, text_, sink);
  }
  return true;
}

void JsonLinesReader::refuse_if_cut_short() const {
  if (!in_export_) return;
  source_.refuse(fmt::format("is cut short at line {}: the export's last line is missing; export it again", line_));
}

void read_consul(Source& source, const RowSink& sink) {
  const std::string_view start = source.peek();
  if (!start.substr(std::min(start.find_first_not_of(kJsonSpace), start.size())).starts_with('[')) {
    source.refuse("is not a JSON array, as 'consul kv export' writes; check --format");
  }
  read_dump(source, sink, [&](const JsonRecord& record) {
    if (record.key.text.ends_with('/') && decoded(record.value) == "") return sink.note("folder markers skipped");
    if (record.flags.is_set()) sink.note("keys' flags dropped");
    if (record.value_base64.present()) return sink.bad(record.line, R"(Consul's dumps have no "value_base64")");
    emit_decoded(record, record.key.text, record.value, sink);
  });
}

void read_etcd(Source& source, const RowSink& sink) {
  const JsonRecord dump = read_dump(source, sink, [&](const JsonRecord& record) {
    if (record.lease.is_set()) return sink.note("keys with a lease skipped");
    const std::optional<std::string> key = decoded(record.key);
    key ? emit_decoded(record, *key, record.value, sink) : sink.bad(record.line, "its key is not base64");
  });
  const bool has_rows = dump.kvs.type == JsonField::Type::kArray;
  if (!has_rows && (dump.kvs.type > JsonField::Type::kNull || !dump.header.present())) {
    source.refuse("is not what 'etcdctl get --prefix -w json' writes; for JSON Lines, give --format jsonl");
  }
  if (dump.more.is_set()) source.refuse(R"(is cut short: it says "more": true; dump it again without --limit)");
}

}  // namespace muster::cli
