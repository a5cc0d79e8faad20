/* A task's state as Nomad prints it, and the events in it. */
#pragma once
#include "agent/supervisor/status.h"
#include "base/json/tree.h"
#include "model/task/restart.h"

Json *task_state_new(void);

/* Sets StartedAt, FinishedAt or LastRestart. */
void task_state_set_time(Json *state, const char *name, int64_t time);

/* Each adds an event. Its time is always after the last one's, so the time identifies it. */
void task_state_add(Json *state, const char *type);
void task_state_add_at(Json *state, const char *type, int64_t time);
void task_state_add_killing(Json *state, int64_t timeout);
void task_state_add_exit(Json *state, const SupervisorStatus *status, const char *message);
void task_state_add_signal(Json *state, const char *signal, const char *reason);
void task_state_add_restart(Json *state, const Restart *restart);

/* For an event that has one text, in the member that its type calls for. */
void task_state_add_text(Json *state, const char *type, const char *text);

/* The time of the last event. */
int64_t task_state_last_time(const Json *state);

/* Drops events up to that time, but keeps the last ten. */
void task_state_forget(Json *state, int64_t time);
