// A fuzzer's input: the bytes that come from a socket, with cues for all else that can happen between them.
#pragma once

#include <cstdint>
#include <random>
#include <string>
#include <string_view>
#include <vector>

namespace muster::fuzz {

/// Written as 0xc1, which starts no MessagePack value, and then its number.
enum class Cue : std::uint8_t {
  kNone,  ///< Stands for the byte 0xc1 itself.
  kSettle,
  kSplit,
  kShortWait,
  kLongWait,
  kReconnect,
  kSwitch,  ///< To the other connection, or for a client, to its next request.
  kTrouble,
  kCount,
};

struct Scene {
  std::string bytes;
  Cue then = Cue::kNone;
};
using Script = std::vector<Scene>;

Script read_script(std::string_view input);
std::string write_script(const Script& script);

/// Replaces one value of the first frame in `bytes`.
using ValueChanger = void (*)(std::string& bytes, std::mt19937& random);
void change_msgpack(std::string& bytes, std::mt19937& random);

/// Changes one value, frame or cue, and mostly leaves what is well formed so, to get past the parser.
std::string mutate(std::string_view input, const std::vector<std::string>& seeds, ValueChanger change_value,
                   std::mt19937& random);

/// Aborts unless `holds`, which is how a fuzzer hears of a failure.
void require(bool holds, std::string_view promise);

}  // namespace muster::fuzz
