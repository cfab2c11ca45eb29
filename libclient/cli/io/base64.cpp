#include "libclient/cli/io/base64.h"

extern "C" {
#include <b64/cdecode.h>
#include <b64/cencode.h>
}

namespace muster::cli {
namespace {

std::string on_one_line(std::string text) {
  std::erase_if(text, [](char byte) { return byte == '\n' || byte == '\r'; });
  return text;
}

}  // namespace

std::string to_base64(std::string_view bytes) {
  std::string text(2 * bytes.size() + 8, '\0');  // With room for libb64's line breaks.
  base64_encodestate state;
  base64_init_encodestate(&state);
  std::size_t size = base64_encode_block(bytes.data(), static_cast<int>(bytes.size()), text.data(), &state);
  size += base64_encode_blockend(text.data() + size, &state);
  text.resize(size);
  return on_one_line(std::move(text));
}

std::optional<std::string> from_base64(std::string_view text) {
  std::string bytes(text.size() + 1, '\0');
  base64_decodestate state;
  base64_init_decodestate(&state);
  bytes.resize(base64_decode_block(text.data(), static_cast<int>(text.size()), bytes.data(), &state));
  // libb64 skips what it does not understand, so only the way back shows that all of it was base64.
  if (to_base64(bytes) != on_one_line(std::string(text))) return std::nullopt;
  return bytes;
}

}  // namespace muster::cli
