#include "libclient/cli/jobs/input/source.h"

#include <utf8/checked.h>

namespace muster::cli {

Source::Source(std::string name, Descriptor file, std::function<void(std::string_view)> on_bytes)
    : file_(std::move(name), std::move(file)), on_bytes_(std::move(on_bytes)) {
  fill();
  if (text_.starts_with("\xff\xfe")) encoding_ = Encoding::kUtf16Little;
  if (text_.starts_with("\xfe\xff")) encoding_ = Encoding::kUtf16Big;
  decode();
  if (text_.starts_with(kByteOrderMark)) at_ = kByteOrderMark.size();
}

void Source::fill() {
  at_ = 0;
  text_ = file_.read_block();
  if (on_bytes_) on_bytes_(text_);
  decode();
}

void Source::decode() {
  if (encoding_ == Encoding::kUtf8) return;
  if (text_.size() % 2 != 0) refuse("is cut short in the middle of a UTF-16 character; copy it again");
  const std::size_t high = encoding_ == Encoding::kUtf16Big ? 0 : 1;
  for (std::size_t at = 0; at < text_.size(); at += 2) {
    units_ += static_cast<char16_t>((text_[at + high] & 0xff) << 8 | (text_[at + 1 - high] & 0xff));
  }
  const bool split = text_.size() > 2 && (units_.back() & 0xfc00) == 0xd800;
  const auto end = units_.end() - (split ? 1 : 0);
  text_.clear();
  try {
    utf8::utf16to8(units_.begin(), end, std::back_inserter(text_));
  } catch (const utf8::exception&) {
    refuse("starts as UTF-16 but does not go on as that; save it as UTF-8");
  }
  units_.erase(units_.begin(), end);
}

bool Source::read_line(std::string& line) {
  line.clear();
  if (peek().empty()) return false;
  for (std::string_view block = peek(); !block.empty(); block = peek()) {
    const std::size_t end = block.find('\n');
    if (line.size() <= kMaxRowTextBytes) line += block.substr(0, end);
    skip(end == std::string_view::npos ? block.size() : end + 1);
    if (end != std::string_view::npos) break;
  }
  return true;
}

}  // namespace muster::cli
