/* The agent's handlers, one for each action that a grant can name. server.c has their table. */
#pragma once
#include "agent/http/request.h"
#include "agent/http/websocket.h"

/* control.c */
bool serve_checks(AgentRequest *request, GError **error);
bool serve_restart(AgentRequest *request, GError **error);
bool serve_signal(AgentRequest *request, GError **error);
bool serve_gc(AgentRequest *request, GError **error);

/* stats.c and host_stats.c */
bool serve_stats(AgentRequest *request, GError **error);
Json *host_stats(const Agent *agent);

/* files.c, logs.c and snapshot.c */
bool serve_ls(AgentRequest *request, GError **error);
bool serve_stat(AgentRequest *request, GError **error);
bool serve_cat(AgentRequest *request, GError **error);
bool serve_readat(AgentRequest *request, GError **error);
bool serve_stream(AgentRequest *request, GError **error);
bool serve_logs(AgentRequest *request, GError **error);
bool serve_snapshot(AgentRequest *request, GError **error);

/* exec.c: talks on the WebSocket until the session is over. */
void serve_exec(AgentRequest *request, WebSocket *websocket);

/* Use of the CPU is measured over this long. */
#define STATS_WINDOW (250 * MILLISECOND)
