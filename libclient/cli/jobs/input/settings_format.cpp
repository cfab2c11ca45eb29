// A JSON object of settings, such as {"db": {"port": 5432}}.
#include <unordered_set>
#include <vector>

#include "libclient/base/path.h"
#include "libclient/cli/jobs/input/json_records.h"

namespace muster::cli {
namespace {

/// A RapidJSON handler that descends into objects. A string gives its text, and any other value its JSON as written.
class SettingsHandler : public rapidjson::BaseReaderHandler<rapidjson::UTF8<>, SettingsHandler> {
 public:
  SettingsHandler(Source& source, JsonStream& stream, const RowSink& sink)
      : source_(source), stream_(stream), sink_(sink) {}

  // RapidJSON chooses these names, and calls Default for null, true, false and numbers.
  bool Default() { return array_depth_ > 0 || emit(written_value(stream_.row_text())); }
  bool RawNumber(const char* /*text*/, unsigned /*size*/, bool /*copy*/) { return Default(); }
  bool String(const char* text, unsigned size, bool /*copy*/) { return array_depth_ > 0 || emit({text, size}); }
  bool StartArray() { return ++array_depth_ <= kMaxJsonDepth; }
  bool EndArray(unsigned /*size*/) {
    --array_depth_;
    return Default();
  }
  bool StartObject() {
    if (array_depth_ > 0) return StartArray();
    parents_.push_back(parents_.empty() ? "" : key_ + '/');
    return std::ssize(parents_) <= kMaxJsonDepth;
  }
  bool EndObject(unsigned size) {
    if (array_depth_ > 0) return EndArray(size);
    parents_.pop_back();
    if (size == 0 && !parents_.empty()) sink_.note("empty objects skipped");
    return true;
  }
  bool Key(const char* text, unsigned size, bool /*copy*/) {
    if (array_depth_ > 0) return true;
    key_ = parents_.back() + std::string(text, size);
    line_ = stream_.line();
    stream_.begin_row();
    if (size == 0 || key_.size() > base::kMaxKeyBytes) {
      source_.refuse(fmt::format("has a name at line {} that is empty, or makes a key of over 1,024 bytes", line_));
    }
    // The format was guessed from the start of the file, which may not have shown this name.
    if (sink_.options.format_is_guessed && lowered(key_) == "key") {
      source_.refuse("could be rows or settings; give --format jsonl for a key on each line, or --format json");
    }
    if (!seen_.insert(key_).second) {
      source_.refuse(fmt::format("sets {} a second time at line {}; remove one of them", base::quote(key_), line_));
    }
    return true;
  }

 private:
  bool emit(std::string_view value) {
    sink_.row({.line = line_, .key = key_, .value = value, .problem = base::is_utf8(value) ? "" : kBrokenEscape});
    return true;
  }

  Source& source_;
  JsonStream& stream_;
  const RowSink& sink_;
  std::vector<std::string> parents_;  ///< For each open object, what goes before its members' names.
  std::unordered_set<std::string> seen_;
  std::string key_;
  std::int64_t line_ = 0;
  int array_depth_ = 0;  ///< How many arrays, and objects inside them, are open.
};

}  // namespace

void read_settings(Source& source, const RowSink& sink) {
  JsonStream stream(source);
  SettingsHandler handler(source, stream, sink);
  stream.parse(handler);
}

}  // namespace muster::cli
