#include "libclient/base/msgpack.h"

#include <array>
#include <msgpack/null_visitor.hpp>
#include <msgpack/object.hpp>
#include <msgpack/pack.hpp>
#include <msgpack/parse.hpp>
#include <msgpack/unpack.hpp>

#include "libclient/base/limits.h"

namespace muster::base {
namespace {

/// Lays out what msgpack-c reads as a flat run of values.
class Flattener : public msgpack::null_visitor {
 public:
  Flattener(std::vector<Value>& values, std::size_t max_values) : values_(values), max_values_(max_values) {}

  bool visit_nil() { return add(Type::kNil); }
  bool visit_boolean(bool value) { return add(Type::kBool, 0, value ? 1 : 0); }
  bool visit_negative_integer(std::int64_t value) { return add(Type::kInteger, 0, value); }
  bool visit_positive_integer(std::uint64_t value) {
    return add(std::in_range<std::int64_t>(value) ? Type::kInteger : Type::kOther, 0, static_cast<std::int64_t>(value));
  }
  bool visit_float32(float value) { return visit_float64(value); }
  bool visit_float64(double value) {
    if (!add(Type::kReal)) return false;
    values_.back().real = value;
    return true;
  }
  bool visit_str(const char* bytes, std::uint32_t size) {
    if (!add(Type::kBytes, size)) return false;
    values_.back().bytes = bytes;
    return true;
  }
  bool visit_bin(const char* bytes, std::uint32_t size) { return visit_str(bytes, size); }
  bool visit_ext(const char* /*bytes*/, std::uint32_t /*size*/) { return add(Type::kOther); }
  bool start_array(std::uint32_t size) { return open(Type::kArray, size); }
  bool start_map(std::uint32_t size) { return open(Type::kMap, size); }
  bool end_array() { return close(); }
  bool end_map() { return close(); }
  void parse_error(std::size_t /*parsed*/, std::size_t /*at*/) { problem = "the message is not MessagePack"; }

  std::string problem;

 private:
  using Type = Value::Type;

  bool add(Type type, std::uint32_t size = 0, std::int64_t integer = 0) {
    if (values_.size() == max_values_) return too_many();
    values_.push_back({type, size, {integer}});
    return true;
  }

  bool open(Type type, std::uint32_t size) {
    if (size > max_values_) return too_many();
    if (depth_ == kMaxNesting) {
      problem = "the message nests deeper than the limit of 16";
      return false;
    }
    open_[depth_++] = values_.size();
    return add(type, size);
  }

  bool close() {
    const std::size_t index = open_[--depth_];
    values_[index].descendants = values_.size() - index - 1;
    return true;
  }

  bool too_many() {
    problem = "the message holds more than the limit of " + std::to_string(max_values_) + " values";
    return false;
  }

  std::vector<Value>& values_;
  std::size_t max_values_;
  std::array<std::size_t, kMaxNesting> open_;
  std::size_t depth_ = 0;
};

struct Packer : msgpack::packer<Packer> {
  explicit Packer(std::string& text) : packer(*this), out(text) {}

  // The packer calls this in dozens of places.
  [[gnu::noinline]] void write(const char* bytes, std::size_t size) {
    if (size == 1) {
      out.push_back(*bytes);
    } else {
      out.append(bytes, size);
    }
  }

  std::string& out;
};

}  // namespace

Parser::Parsed Parser::parse(std::string_view input) {
  if (input.empty()) return {};
  values_.clear();
  Flattener flattener(values_, max_values_);
  std::size_t size = 0;
  const std::string_view allowed = input.substr(0, max_bytes_);
  if (msgpack::parse(allowed.data(), allowed.size(), size, flattener)) {
    return {State::kComplete, size, values_.data()};
  }
  if (flattener.problem.empty() && input.size() >= max_bytes_) {
    flattener.problem = "the message is larger than the limit of " + std::to_string(max_bytes_ / kMiB) + " MiB";
  }
  return {flattener.problem.empty() ? State::kIncomplete : State::kMalformed, 0, nullptr, std::move(flattener.problem)};
}

void Writer::nil() { Packer(out_).pack_nil(); }
void Writer::boolean(bool value) { value ? Packer(out_).pack_true() : Packer(out_).pack_false(); }
void Writer::integer(std::int64_t value) { Packer(out_).pack_int64(value); }
void Writer::real(double value) { Packer(out_).pack_double(value); }
void Writer::array(std::size_t size) { Packer(out_).pack_array(static_cast<std::uint32_t>(size)); }
void Writer::map(std::size_t size) { Packer(out_).pack_map(static_cast<std::uint32_t>(size)); }

void Writer::text(std::string_view value) {
  Packer(out_).pack_str(static_cast<std::uint32_t>(value.size()));
  out_ += value;
}

void Writer::binary(std::string_view value) {
  Packer(out_).pack_bin(static_cast<std::uint32_t>(value.size()));
  out_ += value;
}

std::string Mismatch::describe() const {
  return (field.empty() ? "the parameters" : "the field '" + std::string(field) + "'") + " must be " +
         std::string(expected);
}

}  // namespace muster::base
