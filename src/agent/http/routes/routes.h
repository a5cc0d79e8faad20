/* The actions that a grant can name. */
#pragma once
#include "agent/http/request.h"
#include "agent/http/websocket.h"

/* control.c */
bool serve_checks(Visit *visit, GError **error);
bool serve_restart(Visit *visit, GError **error);
bool serve_signal(Visit *visit, GError **error);
bool serve_gc(Visit *visit, GError **error);

/* stats.c and host_stats.c */
bool serve_stats(Visit *visit, GError **error);
Json *host_stats(const Agent *agent);

/* files.c, logs.c and snapshot.c */
bool serve_ls(Visit *visit, GError **error);
bool serve_stat(Visit *visit, GError **error);
bool serve_cat(Visit *visit, GError **error);
bool serve_readat(Visit *visit, GError **error);
bool serve_stream(Visit *visit, GError **error);
bool serve_logs(Visit *visit, GError **error);
bool serve_snapshot(Visit *visit, GError **error);

/* exec.c: talks on the WebSocket until the session is over. */
void serve_exec(Visit *visit, WebSocket *websocket);

/* Use of the CPU is measured over this long. */
#define STATS_WINDOW (250 * MILLISECOND)
