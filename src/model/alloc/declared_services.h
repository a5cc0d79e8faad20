/* The services that an allocation declares, with ${...} filled in. Pure: no I/O. */
#pragma once
#include "base/json/tree.h"

/* A list. Each has its Registration, the Task that it belongs to ("" for the group), its Identity
 * block, and Checks. A check has Type, URL, Method, Headers, Body, TLSSkipVerify, Interval and
 * Timeout, and the Result that it starts with. `directory` is the allocation's. */
Json *alloc_services(const Json *alloc, const Json *node, const char *directory);
