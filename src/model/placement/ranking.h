/* Choosing a host for one group, in time that grows with the logarithm of the fleet, and saying why
 * the other hosts would not do. */
#pragma once
#include "model/placement/needs.h"

typedef struct Ranking Ranking;

/* Borrows its arguments. `hosts` and `unsuitable` (see suitability.h) each have `count` items. */
Ranking *ranking_new(Host *hosts, const char *const *unsuitable, int count, const Needs *needs,
                     const char *pool);
void ranking_free(Ranking *ranking);

/* Call it after each change to a host. */
void ranking_update(Ranking *ranking, const Host *host);

typedef struct {
    Host *only; /* may be NULL, as may the others */
    Host *preferred;
    Host *avoided;
} HostPreference;

/* The best host with room for one more of the group, or NULL. */
Host *ranking_choose(const Ranking *ranking, HostPreference preference);

/* Nomad's AllocMetric for a choice among all hosts, or of `only`. The caller owns it. */
Json *ranking_metrics(const Ranking *ranking, const Host *only);

/* The same as text, which is kept in `texts`. Most choices share it with the one before. */
const char *ranking_metrics_text(Ranking *ranking, const Host *only, GStringChunk *texts);
