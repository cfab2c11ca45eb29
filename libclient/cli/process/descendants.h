// Finding every process that a command started.
//
// Process groups and sessions cannot do that, since any process may leave them. Ancestry can: the orphans below a
// subreaper become its children, so nothing ever leaves its subtree.
#pragma once

#include <sys/types.h>

#include <initializer_list>
#include <vector>

namespace muster::cli {

/// Makes this process a subreaper. Throws Failure if it could not find its descendants later.
void adopt_orphans();

/// The processes below `root`, parents first. One that is being forked at this moment may be missed.
std::vector<pid_t> descendants_of(pid_t root);

void signal_descendants(pid_t root, std::initializer_list<int> signals);

/// Kills and reaps all below this process, which has adopted orphans, and returns only when none is left.
void kill_descendants();

}  // namespace muster::cli
