// Whether a MySQL or MariaDB server can keep Muster's guarantees, and what a session on it needs in order to.
#pragma once

#include <cstddef>
#include <string>

#include "agent/store/common/inspection.h"

namespace muster::store {

/// The server must accept messages of this size.
inline constexpr std::size_t kMysqlPacketBytes = std::size_t{4} << 20U;

/// The facts are what the statements "variables" and "status" give.
Findings assess_mysql(const ServerFacts& facts);

/// What tells this server from its replicas, and stays the same when it restarts.
std::string mysql_server_id(const ServerFacts& facts);

/// Whether every commit waits until another server has it, however long that takes.
bool commits_wait_for_replica(const ServerFacts& facts);

/// The statements that fit a session to this server, and prepare the tests that sql/mysql/routines/1_common.sql runs.
std::string mysql_session_script(const ServerFacts& facts);

inline bool is_mariadb(const ServerFacts& facts) { return facts["version"].find("MariaDB") != std::string::npos; }

}  // namespace muster::store
