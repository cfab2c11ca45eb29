// Picks flat records out of JSON as it streams past.
#pragma once

#include <rapidjson/reader.h>

#include <algorithm>
#include <array>
#include <functional>
#include <string>

#include "libclient/cli/jobs/input/formats.h"
#include "libclient/cli/jobs/input/json_stream.h"

namespace muster::cli {

struct JsonField {
  enum class Type { kAbsent, kNull, kFalse, kTrue, kNumber, kString, kObject, kArray };

  bool present() const { return type != Type::kAbsent; }
  bool is_string() const { return type == Type::kString; }
  /// Whether it is other than absent, null, false, zero or empty.
  bool is_set() const { return type > Type::kFalse && (type == Type::kTrue || (!text.empty() && text != "0")); }

  Type type = Type::kAbsent;
  std::string text;  ///< Of a string or a number.
  /// Where it is in the stream: from the end of its name to its own end.
  std::size_t begin = 0;
  std::size_t end = 0;
};

/// The fields of an object that any format cares for. Their names may be in any case.
struct JsonRecord {
  JsonField* find(std::string_view name) {
    static constexpr auto kFields = std::to_array<std::pair<std::string_view, JsonField JsonRecord::*>>({
        {"key", &JsonRecord::key},
        {"value", &JsonRecord::value},
        {"value_base64", &JsonRecord::value_base64},
        {"delete", &JsonRecord::erase},
        {kExportMark, &JsonRecord::mark},
        {"flags", &JsonRecord::flags},
        {"lease", &JsonRecord::lease},
        {"header", &JsonRecord::header},
        {"kvs", &JsonRecord::kvs},
        {"more", &JsonRecord::more},
        {"count", &JsonRecord::count},
        {"mod_revision", &JsonRecord::mod_revision},
        {"root", &JsonRecord::root},
        {"keys", &JsonRecord::keys},
        {"expires_in_ms", &JsonRecord::expires_in_ms},
    });
    const std::string lower = lowered(name);
    const auto* found = std::ranges::find(kFields, lower, [](const auto& field) { return field.first; });
    return found == kFields.end() ? nullptr : &(this->*found->second);
  }

  JsonField key, value, value_base64, erase, mark, flags, lease, header, kvs, more, count, mod_revision, root, keys,
      expires_in_ms;
  bool has_other_fields = false;
  bool has_error_field = false;  ///< It has a field in which HTTP services commonly describe an error.
  bool is_object = false;
  bool repeats = false;  ///< A field comes twice.
  std::int64_t line = 0;
};

/// A RapidJSON handler that makes a record of the outermost value, and of each element of the array of rows: the
/// outermost value itself, or its `kvs`.
template <class Stream>
class JsonRecords : public rapidjson::BaseReaderHandler<rapidjson::UTF8<>, JsonRecords<Stream>> {
 public:
  using Type = JsonField::Type;

  explicit JsonRecords(Stream& stream, std::function<void(const JsonRecord&)> on_element = nullptr)
      : stream_(stream), on_element_(std::move(on_element)) {}

  JsonRecord& outermost() { return outer_.record; }

  // RapidJSON chooses these names.
  bool Null() { return scalar(Type::kNull); }
  bool Bool(bool value) { return scalar(value ? Type::kTrue : Type::kFalse); }
  bool RawNumber(const char* text, unsigned size, bool /*copy*/) { return scalar(Type::kNumber, {text, size}); }
  bool String(const char* text, unsigned size, bool /*copy*/) { return scalar(Type::kString, {text, size}); }
  bool StartObject() { return open(Type::kObject); }
  bool StartArray() { return open(Type::kArray); }
  bool EndObject(unsigned /*size*/) { return close(); }
  bool EndArray(unsigned /*size*/) { return close(); }
  bool Key(const char* text, unsigned size, bool /*copy*/) {
    Level* const level = owner();
    if (level == nullptr) return true;
    level->field = level->record.find({text, size});
    if (level->field == nullptr) {
      const std::string name = lowered({text, size});
      level->record.has_other_fields = true;
      level->record.has_error_field |=
          name.starts_with("error") || name == "message" || name == "detail" || name == "errmsg";
      return true;
    }
    const JsonRecord& record = level->record;
    const auto decisive = {&record.key,   &record.value, &record.value_base64, &record.erase,
                           &record.lease, &record.kvs,   &record.more};
    level->record.repeats |= level->field->present() && std::ranges::count(decisive, level->field) != 0;
    level->field->begin = stream_.Tell();
    return true;
  }

 private:
  struct Level {
    JsonRecord record;
    JsonField* field = nullptr;  ///< The one being read.
  };

  /// The record whose fields are at the present depth.
  Level* owner() {
    if (rows_depth_ != 0 && depth_ == rows_depth_ + 1) return &element_;
    return depth_ == 1 ? &outer_ : nullptr;
  }

  bool at_element() const { return rows_depth_ != 0 && depth_ == rows_depth_; }

  bool scalar(Type type, std::string_view text = {}) { return open(type, text) && close(); }

  bool open(Type type, std::string_view text = {}) {
    if (const Level* level = owner(); level != nullptr && level->field != nullptr) {
      level->field->type = type;
      level->field->text = text;
    }
    if (depth_ == 0) outer_.record.is_object = type == Type::kObject;
    if (at_element()) element_ = {{.is_object = type == Type::kObject}};
    if constexpr (requires { stream_.line(); }) {
      if (at_element()) element_.record.line = stream_.line();
    }
    const bool holds_rows = depth_ == 0 || (depth_ == 1 && outer_.field == &outer_.record.kvs);
    if (++depth_; on_element_ && holds_rows && type == Type::kArray) rows_depth_ = depth_;
    return depth_ <= kMaxJsonDepth;
  }

  bool close() {
    if (depth_-- == rows_depth_) rows_depth_ = 0;
    if (const Level* level = owner(); level != nullptr && level->field != nullptr) level->field->end = stream_.Tell();
    if (at_element()) on_element_(element_.record);
    return true;
  }

  Stream& stream_;
  std::function<void(const JsonRecord&)> on_element_;
  Level outer_;
  Level element_;
  int depth_ = 0;
  int rows_depth_ = 0;  ///< Inside the array of rows; 0 outside it.
};

/// Reads an object of settings. The names on the way to each value make its key.
void read_settings(Source& source, const RowSink& sink);

}  // namespace muster::cli
