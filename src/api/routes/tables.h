/* The list of route tables. Each file of routes defines one. */
#pragma once
#include "api/route.h"

/* Each ends with a zeroed entry. Of the patterns that match, the most precise wins. */
extern const Route alloc_list_routes[], alloc_routes[], history_routes[], monitoring_routes[],
    keyring_routes[], signing_routes[], variable_routes[], client_routes[], relay_call_routes[],
    eval_routes[], job_change_routes[], job_routes[], namespace_routes[], node_call_routes[],
    node_routes[], service_routes[], system_routes[], policy_routes[], token_routes[],
    stop_routes[], transition_routes[], node_alloc_routes[], node_report_routes[];

/* All of those; ends with NULL. */
extern const Route *const route_tables[];

/* In a mirror these are searched too, and win a tie. */
extern const Route mirrored_record_routes[], mirrored_event_routes[];
extern const Route *const mirror_route_tables[];
