// The three frames of MessagePack-RPC.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

#include "libclient/base/msgpack.h"
#include "libclient/base/result.h"

namespace muster::wire {

using RequestId = std::uint32_t;

/// Follows the method's name in a strict request, which an agent carries out only if it knows every field. An agent
/// from before this rule refuses the request too, since it knows no such method.
inline constexpr char kStrictMark = '!';

/// A frame taken apart. It points into the parsed value.
struct Envelope {
  enum class Kind { kRequest, kReply, kNotification };  ///< As the protocol numbers them.

  Kind kind = Kind::kRequest;
  RequestId id = 0;
  std::string_view method;  ///< Without the mark of a strict request.
  bool strict = false;
  const base::Value* error = nullptr;  ///< Only in a reply that failed.
  const base::Value* body = nullptr;   ///< The map of parameters, or the result.
};

/// Gives nothing if `message` is not a MessagePack-RPC frame.
std::optional<Envelope> open_envelope(const base::Value& message);

/// Appends a frame. It is an array of its kind and its parts, in which parameters are an array of one map.
void write_frame(std::string& out, Envelope::Kind kind, const auto&... parts) {
  base::Writer writer(out);
  base::encode(writer, std::tie(kind, parts...));
}

void write_request(std::string& out, RequestId id, const auto& request) {
  std::string method(request.kMethod);
  if (!base::essential_field(request).empty()) method += kStrictMark;
  write_frame(out, Envelope::Kind::kRequest, id, method, std::tie(request));
}

void write_reply(std::string& out, RequestId id, const auto& reply) {
  write_frame(out, Envelope::Kind::kReply, id, nullptr, reply);
}

inline void write_error(std::string& out, RequestId id, const base::Error& error) {
  write_frame(out, Envelope::Kind::kReply, id, error, nullptr);
}

void write_notification(std::string& out, const auto& notification) {
  write_frame(out, Envelope::Kind::kNotification, notification.kMethod, std::tie(notification));
}

template <class Message>
base::Result<Message> read(const base::Value& body) {
  Message message;
  base::Mismatch mismatch;
  if (!base::decode(body, message, mismatch)) return base::Error{base::Code::kInvalid, mismatch.describe()};
  return message;
}

}  // namespace muster::wire
