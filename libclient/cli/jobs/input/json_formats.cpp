// The formats whose rows are JSON objects: JSON Lines, arrays, and the dumps of Consul and etcd.
#include <fmt/format.h>
#include <rapidjson/memorystream.h>

#include "libclient/base/path.h"
#include "libclient/cli/io/text.h"
#include "libclient/cli/jobs/input/json_records.h"

namespace muster::cli {
namespace {

/// Says why the record cannot be a row, or gives an empty string if it can.
std::string_view shape_problem(const JsonRecord& record) {
  if (!record.is_object) return "it is not a JSON object";
  if (record.repeats) return "it has a field twice";
  if (!record.key.present()) return R"(it has no "key")";
  return record.key.is_string() ? "" : R"(its "key" is not a string)";
}

/// Decodes a field from base64. etcd leaves an empty value out, and Consul may write null for one.
std::optional<std::string> decoded(const JsonField& field) {
  if (field.type <= JsonField::Type::kNull) return "";
  return field.is_string() ? from_base64(field.text) : std::nullopt;
}

/// Consul always writes a number called "flags", and writes it before the value.
bool has_consul_shape(const JsonRecord& record) {
  return record.flags.type == JsonField::Type::kNumber && record.flags.begin < record.value.begin;
}

/// Calls `on_row` with each row of an array or of "kvs", and with its text. Gives the outermost record.
JsonRecord read_dump(Source& source, const RowSink& sink,
                     const std::function<void(const JsonRecord&, std::string_view)>& on_row) {
  JsonStream stream(source);
  JsonRecords records(stream, [&](const JsonRecord& record) {
    if (const std::string_view problem = shape_problem(record); !problem.empty()) {
      sink.bad(record.line, problem);
    } else {
      on_row(record, stream.row_text());
    }
    stream.begin_row();
  });
  stream.parse(records);
  return records.outermost();
}

void emit_decoded(const JsonRecord& record, std::string_view key, const JsonField& field, const RowSink& sink,
                  bool exported = false, std::int64_t ttl_ms = 0) {
  const std::optional<std::string> value = decoded(field);
  if (!value) return sink.bad(record.line, "its value is not base64");
  sink.row({.line = record.line, .key = key, .value = *value, .exported = exported, .ttl_ms = ttl_ms});
}

/// Emits a row of JSON Lines or of a plain array.
void emit_plain(const JsonRecord& record, std::string_view text, const RowSink& sink, bool exported) {
  if (const std::string_view problem = shape_problem(record); !problem.empty()) return sink.bad(record.line, problem);
  if (record.erase.type > JsonField::Type::kTrue) return sink.bad(record.line, R"(its "delete" is not true or false)");
  const bool erase = record.erase.type == JsonField::Type::kTrue;
  if (std::ranges::count(std::array{record.value.present(), record.value_base64.present(), erase}, true) != 1) {
    return sink.bad(record.line, R"(it needs exactly one of "value", "value_base64" and "delete": true)");
  }
  // In any other file the name could mean something else, and must not make a key vanish.
  const bool expires = exported && record.expires_in_ms.present();
  const std::int64_t ttl_ms = expires ? parse_number<std::int64_t>(record.expires_in_ms.text).value_or(0) : 0;
  if (expires && (erase || ttl_ms <= 0 || ttl_ms > base::kMaxTtl.count())) {
    return sink.bad(record.line,
                    R"(its "expires_in_ms" needs a value, and must be a whole number, from 1 ms to 3,650 days)");
  }
  if (record.value_base64.present())
    return emit_decoded(record, record.key.text, record.value_base64, sink, exported, ttl_ms);
  std::string_view value = record.value.text;
  if (!erase && !record.value.is_string()) {
    value = written_value(text.substr(record.value.begin, record.value.end - record.value.begin));
  }
  if (!base::is_utf8(value)) return sink.bad(record.line, kBrokenEscape);
  const bool from_dump = has_consul_shape(record) || record.mod_revision.present();
  if (sink.options.format_is_guessed && from_dump && !value.empty() && decoded(record.value)) {
    return sink.bad(record.line,
                    "it looks like a row of a Consul or etcd dump, in base64; load the whole dump, or give --format "
                    "jsonl to store it as written");
  }
  sink.row({.line = record.line,
            .key = record.key.text,
            .value = value,
            .erase = erase,
            .exported = exported,
            .ttl_ms = ttl_ms});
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
  if (text_.starts_with(kByteOrderMark)) text_.erase(0, kByteOrderMark.size());
  if (text_.find_first_not_of(kJsonSpace) == std::string::npos) return true;

  rapidjson::MemoryStream stream(text_.data(), text_.size());
  JsonRecords records(stream);
  const rapidjson::ParseResult result = rapidjson::Reader().Parse<kJsonFlags>(stream, records);
  JsonRecord& record = records.outermost();
  record.line = line_;
  if (!result || stream.Tell() != text_.size()) {
    sink.bad(line_, "it is not valid JSON: " + syntax_problem(result));
  } else if (record.mark.present()) {
    read_mark(record, sink);
  } else {
    if (export_rows_) ++*export_rows_;
    emit_plain(record, text_, sink, export_rows_.has_value());
  }
  return true;
}

void JsonLinesReader::read_mark(const JsonRecord& record, const RowSink& sink) {
  if (record.mark.text != "end") {
    refuse_if_cut_short();
    export_rows_ = 0;
    return sink.export_root(record.root.text);
  }
  if (!export_rows_)
    source_.refuse(fmt::format("is cut short: the export that ends at line {} has lost its first line", line_));
  // People edit exports, so a wrong count matters only where a missing row would delete a key.
  if (sink.options.replace && record.keys.present() && record.keys.text != std::to_string(*export_rows_)) {
    source_.refuse(fmt::format(
        R"(has {} rows, but line {} says "keys": {}; export it again, or if you edited it, correct that number)",
        *export_rows_, line_, base::quote(record.keys.text)));
  }
  export_rows_.reset();
}

void JsonLinesReader::refuse_if_cut_short() const {
  if (!export_rows_) return;
  source_.refuse(fmt::format("is cut short at line {}: the export's last line is missing; export it again", line_));
}

std::string_view guess_object_format(Source& source, bool json_extension) {
  // The first block may end inside the object, so this uses whatever was read before any error.
  const std::string_view start = source.peek();
  rapidjson::MemoryStream stream(start.data(), start.size());
  JsonRecords records(stream);
  rapidjson::Reader().Parse<kJsonFlags>(stream, records);
  const JsonRecord& first = records.outermost();
  if (first.mark.present()) return "jsonl";
  if (first.header.end > first.header.begin) {
    const std::string_view header = start.substr(first.header.begin, first.header.end - first.header.begin);
    if (header.find(R"("revision")") != std::string_view::npos ||
        header.find(R"("cluster_id")") != std::string_view::npos)
      return "etcd";
  }
  if (first.key.begin != 0 || first.value.begin != 0 || first.value_base64.begin != 0) {
    if (!json_extension) return "jsonl";
    source.refuse("could be rows or settings; give --format jsonl for a key on each line, or --format json");
  }
  if (first.kvs.present()) {
    source.refuse(R"(has "kvs" but not etcd's header; give --format etcd if it is in base64, or --format json)");
  }
  if (first.has_error_field) {
    source.refuse(
        "looks like a server's error reply; check what wrote it, or if it holds settings, give --format json");
  }
  return "json";
}

void read_json(Source& source, const RowSink& sink) {
  if (first_character(source) == '{') return read_settings(source, sink);
  if (first_character(source) != '[') source.refuse("is not JSON: it starts with neither '[' nor '{'");
  read_dump(source, sink,
            [&](const JsonRecord& record, std::string_view text) { emit_plain(record, text, sink, false); });
}

void read_consul(Source& source, const RowSink& sink) {
  if (first_character(source) != '[')
    source.refuse("is not a JSON array, as 'consul kv export' writes; check --format");
  read_dump(source, sink, [&](const JsonRecord& record, std::string_view /*text*/) {
    if (sink.options.format_is_guessed && !has_consul_shape(record)) {
      source.refuse(fmt::format(
          "has a row at line {} that is not as 'consul kv export' writes them; give --format json to store values as "
          "written, or --format consul to decode them from base64",
          record.line));
    }
    if (record.key.text.ends_with('/') && decoded(record.value) == "") return sink.note("folder markers skipped");
    if (record.flags.is_set()) sink.note("keys' flags dropped");
    if (!record.value.present()) return sink.bad(record.line, R"(it has no "value")");
    emit_decoded(record, record.key.text, record.value, sink);
  });
}

void read_etcd(Source& source, const RowSink& sink) {
  std::int64_t rows = 0;
  bool has_values = false;
  const JsonRecord dump = read_dump(source, sink, [&](const JsonRecord& record, std::string_view /*text*/) {
    ++rows;
    has_values |= record.value.is_set();
    if (record.lease.is_set()) return sink.note("keys with a lease skipped");
    const std::optional<std::string> key = decoded(record.key);
    if (!key) return sink.bad(record.line, "its key is not base64");
    emit_decoded(record, *key, record.value, sink);
  });
  const bool is_empty_range =
      dump.kvs.type <= JsonField::Type::kNull && dump.header.present() && !dump.has_other_fields;
  if (dump.repeats || (dump.kvs.type != JsonField::Type::kArray && !is_empty_range)) {
    source.refuse("is not what 'etcdctl get --prefix -w json' writes; for settings, give --format json");
  }
  if (dump.more.is_set()) source.refuse(R"(is cut short: it says "more": true; dump it again without --limit)");
  if (std::strtoll(dump.count.text.c_str(), nullptr, 10) > rows) {
    source.refuse(
        fmt::format(R"(has {} keys, but its "count" is {}; dump it again, or if you edited it, remove "count")", rows,
                    base::quote(dump.count.text)));
  }
  if (rows > 0 && !has_values && !sink.options.allow_empty) {
    source.refuse("has no values; dump it again without --keys-only, or if all are really empty, give --allow-empty");
  }
}

}  // namespace muster::cli
