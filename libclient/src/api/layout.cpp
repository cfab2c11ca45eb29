// Programs that are already built have these sizes in them, so none may change while the library is libmuster.so.1.
// CONTRIBUTING.md says how to add a field.
#include "libclient/include/muster.h"

static_assert(sizeof(muster_author) == 64);
static_assert(sizeof(muster_entry) == 176);
static_assert(sizeof(muster_contender) == 272);
static_assert(sizeof(muster_step_result) == 72);
static_assert(sizeof(muster_agent_status) == 280);
static_assert(sizeof(muster_session_info) == 184);
static_assert(sizeof(muster_agent_info) == 136);
static_assert(sizeof(muster_result) == 312);
static_assert(sizeof(muster_condition) == 64);
static_assert(sizeof(muster_options) == 128);
static_assert(sizeof(muster_config) == 128);
static_assert(sizeof(muster_step) == 88);
static_assert(sizeof(muster_tenure) == 64);
static_assert(sizeof(muster_event) == 168);
static_assert(sizeof(muster_lock_config) == 96);
static_assert(sizeof(muster_bad_row) == 40);
static_assert(sizeof(muster_worker) == 40);
static_assert(sizeof(muster_job) == 392);
static_assert(sizeof(muster_job_config) == 120);
static_assert(sizeof(muster_job_callbacks) == 72);
static_assert(sizeof(muster_task_config) == 56);
static_assert(sizeof(muster_task_info) == 120);
static_assert(sizeof(muster_row) == 48);
static_assert(sizeof(muster_report) == 64);
static_assert(sizeof(muster_run) == 88);
