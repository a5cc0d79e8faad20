/* Keeping the copy up to date through one subscription: it stores events, asks Nomad for its
 * tables' indexes every second, and compares a table whose index has moved without an event. It
 * blocks. */
#pragma once
#include "ingest/mirror/answerer.h"
#include "ingest/mirror/copy.h"

/* Runs until the upstream's `cancel` is raised; with `once`, until the copy is whole. Sets
 * `is_whole` when it first is. */
G_GNUC_WARN_UNUSED_RESULT
bool follow(Copy *copy, Answerer *answerer, bool once, bool *is_whole, GError **error);
