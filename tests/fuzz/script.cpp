#include "tests/fuzz/script.h"

#include <array>
#include <cstdlib>
#include <iostream>
#include <limits>

#include "libclient/base/limits.h"
#include "libclient/base/msgpack.h"

namespace muster::fuzz {
namespace {

using Type = base::Value::Type;

constexpr char kEscape = '\xc1';
constexpr auto kOddIntegers = std::to_array<std::int64_t>(
    {0, 1, 2, 3, 5, -1, 1000, 3'600'000, 1LL << 31, 1LL << 32, 1LL << 60, INT64_MAX - 1, INT64_MAX, INT64_MIN});
constexpr auto kOddTexts = std::to_array<std::string_view>(
    {"", "/", "/a", "/a/b", "a//b/", "/a 0", "..", "\xff", "\x1b[2J", "\"\\", "{}", "reset", "end", "delete", "lock"});

Cue to_cue(std::size_t number) { return static_cast<Cue>(number % static_cast<std::size_t>(Cue::kCount)); }

void write_odd(base::Writer& out, Type like, std::mt19937& random) {
  const Type type = random() % 6 == 0 ? static_cast<Type>(random() % 7) : like;
  if (type == Type::kInteger) return out.integer(kOddIntegers.at(random() % kOddIntegers.size()));
  if (type == Type::kBytes && random() % 8 == 0)
    return out.text(std::string(base::kMaxKeyBytes - 2 + random() % 4, 'x'));
  if (type == Type::kBytes) return out.text(kOddTexts.at(random() % kOddTexts.size()));
  if (type == Type::kBool) return out.boolean(random() % 2 == 0);
  if (type == Type::kReal) return out.real(random() % 2 == 0 ? std::numeric_limits<double>::quiet_NaN() : -1e300);
  if (type == Type::kArray) return out.array(0);
  type == Type::kMap ? out.map(0) : out.nil();
}

void write_shallow(base::Writer& out, const base::Value& value) {
  if (value.type == Type::kInteger) return out.integer(value.integer);
  if (value.type == Type::kBytes) return out.text(value.text());
  if (value.type == Type::kBool) return out.boolean(value.integer != 0);
  if (value.type == Type::kReal) return out.real(value.real);
  if (value.type == Type::kArray) return out.array(value.size);
  value.type == Type::kMap ? out.map(value.size) : out.nil();
}

}  // namespace

void change_msgpack(std::string& bytes, std::mt19937& random) {
  base::Parser parser(base::kMaxRequestBytes, base::kMaxRequestValues);
  const base::Parser::Parsed parsed = parser.parse(bytes);
  if (parsed.value == nullptr) return;
  const base::Value* end = parsed.value->next();
  // The later of two draws, since the first few values are only the envelope.
  const auto count = static_cast<std::size_t>(end - parsed.value);
  const std::size_t draw = random() % count;
  const base::Value* chosen = parsed.value + std::max<std::size_t>(draw, random() % count);
  std::string changed;
  base::Writer out(changed);
  for (const base::Value* value = parsed.value; value != end; value = value == chosen ? value->next() : value + 1) {
    value == chosen ? write_odd(out, value->type, random) : write_shallow(out, *value);
  }
  bytes.replace(0, parsed.size, changed);
}

Script read_script(std::string_view input) {
  Script script(1);
  for (std::size_t at = 0; at < input.size(); ++at) {
    const char byte = input[at];
    const Cue cue = byte == kEscape && ++at < input.size() ? to_cue(static_cast<unsigned char>(input[at])) : Cue::kNone;
    if (cue == Cue::kNone) {
      script.back().bytes += byte;
    } else {
      script.back().then = cue;
      script.emplace_back();
    }
  }
  return script;
}

std::string write_script(const Script& script) {
  std::string input;
  for (const Scene& scene : script) {
    for (const char byte : scene.bytes) byte == kEscape ? input += {kEscape, '\0'} : input += byte;
    if (scene.then != Cue::kNone) input += {kEscape, static_cast<char>(scene.then)};
  }
  return input;
}

std::string mutate(std::string_view input, const std::vector<std::string>& seeds, ValueChanger change_value,
                   std::mt19937& random) {
  Script script = read_script(input);
  const auto scene = script.begin() + static_cast<std::ptrdiff_t>(random() % script.size());
  switch (random() % 10) {
    case 0:
      script.erase(scene);
      break;
    case 1:
    case 2: {
      const Script donor = read_script(seeds[random() % seeds.size()]);
      script.insert(scene, donor[random() % donor.size()]);
      break;
    }
    case 3:
    case 4:
      scene->then = to_cue(random());
      break;
    case 5:
      if (const std::size_t size = scene->bytes.size(); size > 0) {
        const std::size_t at = random() % size;
        scene->bytes[at] = static_cast<char>(random());
      }
      break;
    default:
      change_value(scene->bytes, random);
  }
  return write_script(script);
}

void require(bool holds, std::string_view promise) {
  if (holds) return;
  std::cerr << "broken promise: " << promise << '\n';
  std::abort();
}

}  // namespace muster::fuzz
