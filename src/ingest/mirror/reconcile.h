/* Comparing everything that Nomad lists with what is held. Its event stream may skip in silence,
 * and tells of no deletion; this is what makes a mirror converge. These block. */
#pragma once
#include "db/db.h"
#include "ingest/ingest.h"
#include "ingest/mirror/nomad.h"

typedef struct {
    const Upstream *upstream;
    Db *db;
    HttpClient *client;
    Getters *getters;

    int64_t namespace_index, service_index; /* Nomad's, when they were last compared */
    int64_t alloc_index;
    bool is_unpaged; /* Nomad's page tokens have gone round in a circle */
    bool went_back;  /* Nomad's index did, as after a restore */
} Reconciler;

/* First waits up to `wait`, such as "20s", for them to change; "" for not at all. */
G_GNUC_WARN_UNUSED_RESULT
bool reconcile_namespaces(Reconciler *reconciler, const char *wait, GError **error);
G_GNUC_WARN_UNUSED_RESULT bool reconcile_allocs(Reconciler *reconciler, GError **error);
G_GNUC_WARN_UNUSED_RESULT bool reconcile_services(Reconciler *reconciler, GError **error);

/* As ingest_add. A record that cannot be stored is logged and left out, so that it stops no other.
 */
G_GNUC_WARN_UNUSED_RESULT bool mirror_add(Ingest *ingest, Json *record, GError **error);
G_GNUC_WARN_UNUSED_RESULT bool mirror_merge(Ingest *ingest, Db *db, GError **error);
