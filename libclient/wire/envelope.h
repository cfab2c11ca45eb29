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

/// A frame taken apart. It points into the parsed value.
struct Envelope {
  enum class Kind { kRequest, kReply, kNotification };

  Kind kind = Kind::kRequest;
  RequestId id = 0;
  std::string_view method;
  const base::Value* error = nullptr;  ///< Only in a reply that failed.
  const base::Value* body = nullptr;   ///< The map of parameters, or the result.
};

/// Gives nothing if `message` is not a MessagePack-RPC frame.
std::optional<Envelope> open_envelope(const base::Value& message);

// Each of these writes a frame up to its body, which must follow.
void begin_request(base::Writer& out, RequestId id, std::string_view method);
void begin_reply(base::Writer& out, RequestId id);
void begin_notification(base::Writer& out, std::string_view method);

void write_error(std::string& out, RequestId id, const base::Error& error);

template <class Request>
void write_request(std::string& out, RequestId id, const Request& request) {
  base::Writer writer(out);
  begin_request(writer, id, Request::kMethod);
  base::encode(writer, request);
}

template <class Reply>
void write_reply(std::string& out, RequestId id, const Reply& reply) {
  base::Writer writer(out);
  begin_reply(writer, id);
  base::encode(writer, reply);
}

template <class Notification>
void write_notification(std::string& out, const Notification& notification) {
  base::Writer writer(out);
  begin_notification(writer, Notification::kMethod);
  base::encode(writer, notification);
}

template <class Message>
base::Result<Message> read(const base::Value& body) {
  Message message;
  base::Mismatch mismatch;
  if (!base::decode(body, message, mismatch)) return base::Error{base::Code::kInvalid, mismatch.describe()};
  return message;
}

}  // namespace muster::wire
