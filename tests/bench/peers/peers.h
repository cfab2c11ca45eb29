// The native clients of the other services.
#pragma once

#include "tests/bench/driver.h"

namespace muster::bench {

// Each address is a port on loopback.
std::unique_ptr<Driver> zookeeper_driver(Driver::Addresses ports);
std::unique_ptr<Driver> etcd_driver(Driver::Addresses ports);
std::unique_ptr<Driver> consul_driver(Driver::Addresses ports);
std::unique_ptr<Driver> redis_driver(Driver::Addresses ports);

/// PostgreSQL's advisory locks, and nothing else.
std::unique_ptr<Driver> advisory_driver(Driver::Addresses urls);

}  // namespace muster::bench
