#include "libclient/python/native/records.h"

#include <array>
#include <cstring>
#include <span>

namespace muster::python {
namespace {

PyObject* record_classes = nullptr;  ///< The namespace of records.py.
PyObject* error_classes = nullptr;   ///< By the name of their status.

/// A time or a duration, which Python gets in seconds.
struct Milliseconds {
  std::int64_t count;
};

/// The same, where 0 stands for None.
struct OptionalMilliseconds {
  std::int64_t count;
};

using python::to_python;

Object to_python(Object& object) { return std::move(object); }
Object to_python(Milliseconds time) { return to_python(static_cast<double>(time.count) / 1000); }
Object to_python(OptionalMilliseconds time) { return time.count != 0 ? to_python(Milliseconds{time.count}) : none(); }
Object to_python(muster_bytes bytes) {
  return own(PyBytes_FromStringAndSize(bytes.data, static_cast<Py_ssize_t>(bytes.size)));
}

Object to_python(const muster_author& author);
Object to_python(const muster_entry& entry);
Object to_python(const muster_contender& contender);
Object to_python(const muster_tenure& tenure);
Object to_python(const muster_run& run);
Object to_python(const muster_step_result& step);
Object to_python(const muster_agent_status& status);
Object to_python(const muster_session_info& session);
Object to_python(const muster_agent_info& agent);
Object to_python(const muster_worker& worker);
Object to_python(const muster_bad_row& row);
Object to_python(const muster_task_info& task);

template <class Struct>
  requires std::is_class_v<Struct>
Object to_python(const Struct* optional) {
  return optional != nullptr ? to_python(*optional) : none();
}

template <class Items>
Object tuple_of(Items&& items) {
  Object tuple = own(PyTuple_New(std::ssize(items)));
  Py_ssize_t index = 0;
  for (auto& item : items) PyTuple_SetItem(tuple.get(), index++, to_python(item).release());
  return tuple;
}

template <class Item>
Object tuple_of(const Item* items, std::size_t count) {
  return tuple_of(std::span(items, count));
}

/// Makes the named tuple `name` as `tuple.__new__` does. The fields are in the order of its class.
template <class... Fields>
Object record(const char* name, Fields... fields) {
  static const auto new_tuple = reinterpret_cast<newfunc>(PyType_GetSlot(&PyTuple_Type, Py_tp_new));
  const Object values = tuple_of(std::array{to_python(fields)...});
  const Object type = own(PyMapping_GetItemString(record_classes, name));
  const Object arguments = own(PyTuple_Pack(1, values.get()));
  return own(new_tuple(reinterpret_cast<PyTypeObject*>(type.get()), arguments.get(), nullptr));
}

Object to_python(const muster_author& author) {
  return record("Author", author.name, author.host, author.uid, author.pid, author.job, author.user);
}

Object to_python(const muster_entry& entry) {
  return record("Entry", entry.key, entry.value, entry.revision, entry.session, Milliseconds{entry.time_ms},
                &entry.author, entry.created, Milliseconds{entry.created_ms}, entry.version,
                OptionalMilliseconds{entry.ttl_ms}, OptionalMilliseconds{entry.expires_in_ms});
}

Object to_python(const muster_contender& contender) {
  const muster_entry& entry = contender.entry;
  return record("Contender", entry.key, entry.value, entry.revision, entry.session, &entry.author, contender.held,
                contender.shared, contender.limit, Milliseconds{contender.since_ms}, contender.election,
                contender.grant_unseen, contender.evicted, Milliseconds{contender.silent_ms},
                OptionalMilliseconds{contender.ends_in_ms});
}

Object to_python(const muster_tenure& tenure) {
  return record("Tenure", tenure.token, Milliseconds{tenure.joined_ms}, tenure.held,
                OptionalMilliseconds{tenure.granted_ms});
}

Object to_python(const muster_run& run) {
  return record("Run", muster_run_state_name(run.state), run.host, Milliseconds{run.period_start_ms},
                Milliseconds{run.period_ms}, Milliseconds{run.started_ms}, Milliseconds{run.duration_ms},
                run.exit_status);
}

Object to_python(const muster_step_result& step) {
  return record("StepResult", step.entry, step.revision, step.deleted, step.number,
                OptionalMilliseconds{step.expires_in_ms});
}

Object to_python(const muster_agent_status& status) {
  return record("Status", status.ready, status.problem, status.version, status.database, status.namespace_name,
                status.host, status.registry, status.agent, status.revision, status.keys, status.bytes, status.clients,
                Milliseconds{status.heartbeat_age_ms}, Milliseconds{status.time_ms},
                tuple_of(status.accepted_risks, status.accepted_risk_count), Milliseconds{status.grants_resume_in_ms},
                status.log_bytes, status.max_log_bytes);
}

Object to_python(const muster_session_info& session) {
  return record("SessionInfo", session.session, &session.client, session.agent,
                Milliseconds{session.session_timeout_ms}, Milliseconds{session.time_ms}, session.keys, session.locks,
                session.evicted, Milliseconds{session.silent_ms}, OptionalMilliseconds{session.ends_in_ms});
}

Object to_python(const muster_agent_info& agent) {
  return record("AgentInfo", agent.agent, agent.host, agent.pid, agent.version, Milliseconds{agent.started_ms},
                Milliseconds{agent.heartbeat_age_ms}, agent.revision, agent.sessions, agent.alive);
}

Object to_python(const muster_worker& worker) { return record("Participant", worker.name, worker.host, worker.pid); }
Object to_python(const muster_bad_row& row) { return record("BadRow", row.file, row.line, row.reason); }

const char* kind_of(const muster_task_info& task) {
  if (task.number == MUSTER_COMMIT_TASK) return "commit";
  if (task.number == MUSTER_ABORT_TASK) return "abort";
  return task.number == 0 ? "plan" : "load";
}

Object to_python(const muster_task_info& task) {
  return record("Task", kind_of(task), task.job, task.number, task.attempt, task.label, task.prefix, task.text,
                tuple_of(task.winners, task.winner_count));
}

/// A result has one of these at most.
Object one_of(const muster_result& result) {
  if (result.entry != nullptr) return to_python(result.entry);
  if (result.leader != nullptr) return to_python(result.leader);
  if (result.agent != nullptr) return to_python(result.agent);
  if (result.job != nullptr) return to_python(result.job);
  if (result.run != nullptr) return to_python(result.run);
  return to_python(result.task);
}

/// It also has one of these at most, and with none its count is 0.
Object many_of(const muster_result& result) {
  if (result.entries != nullptr) return tuple_of(result.entries, result.count);
  if (result.children != nullptr) return tuple_of(result.children, result.count);
  if (result.steps != nullptr) return tuple_of(result.steps, result.count);
  if (result.locks != nullptr) return tuple_of(result.locks, result.count);
  if (result.sessions != nullptr) return tuple_of(result.sessions, result.count);
  if (result.agents != nullptr) return tuple_of(result.agents, result.count);
  return tuple_of(result.jobs, result.count);
}

PyObject* import_from(const char* module, const char* name) {
  return own(PyObject_GetAttrString(own(PyImport_ImportModule(module)).get(), name)).release();
}

}  // namespace

void import_classes() {
  record_classes = import_from("muster.records", "__dict__");
  error_classes = import_from("muster.errors", "BY_STATUS");
}

Object to_python(const char* text) {
  return own(PyUnicode_DecodeUTF8(text, static_cast<Py_ssize_t>(std::strlen(text)), "replace"));
}

Object to_python(muster_state state) { return to_python(muster_state_name(state)); }

Object to_python(const muster_job& job) {
  return record("Job", job.id, job.label, job.type, muster_job_state_name(job.state), job.cause, job.error, job.prefix,
                job.replace, job.max_filter_ratio, Milliseconds{job.job_timeout_ms}, job.max_attempts, &job.submitter,
                job.tasks, job.tasks_done, job.tasks_running, job.attempts, job.staged, job.good, job.bad, job.written,
                job.deleted, tuple_of(job.bad_rows, job.bad_row_count), tuple_of(job.workers, job.worker_count),
                Milliseconds{job.submitted_ms}, OptionalMilliseconds{job.committed_ms},
                OptionalMilliseconds{job.ended_ms}, job.commit_revision, job.added, job.changed, job.unchanged,
                job.last_failure, job.has_commit_task, job.has_abort_task, job.committing, job.aborting);
}

Object to_python(const muster_result& result) {
  if (result.status != MUSTER_OK) return make_error(result.status, result.message);
  return record("Result", one_of(result), many_of(result), result.revision, result.deleted, result.token, result.cursor,
                result.succeeded, result.number, OptionalMilliseconds{result.expires_in_ms});
}

Object to_python(const muster_event& event) {
  if (event.status != MUSTER_OK) return make_error(event.status, event.message);
  if (event.type == MUSTER_EVENT_LEADER) return to_python(event.leader);
  return record("Event", muster_event_name(event.type), event.revision, event.entry, event.cause, event.by,
                event.horizon_revision, event.value_omitted != 0, event.tenure);
}

Object make_error(muster_status status, const char* message) {
  const Object type = own(PyMapping_GetItemString(error_classes, muster_status_name(status)));
  return own(PyObject_CallFunctionObjArgs(type.get(), to_python(message).get(), nullptr));
}

void raise_error(muster_status status, const char* message) {
  const Object error = make_error(status, message);
  PyErr_SetObject(reinterpret_cast<PyObject*>(Py_TYPE(error.get())), error.get());
  throw Raised{};
}

}  // namespace muster::python
