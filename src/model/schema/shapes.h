/* Nomad 1.11's records, member by member, as its HTTP API writes them. */
#pragma once
#include "model/schema/shape.h"

extern const Shape alloc_shape;        /* a whole allocation, with its job */
extern const Shape alloc_filter_shape; /* the same, with JobType and JobVersion */
extern const Shape transition_shape;   /* an allocation's DesiredTransition */
extern const Shape job_shape;
extern const Shape service_shape; /* a service registration */
extern const Shape eval_shape;
extern const Shape deployment_shape;
extern const Shape node_shape;
extern const Shape task_event_shape;
extern const Shape token_shape; /* as a filter sees it: its ExpirationTTL is a number */

/* The members of a request's body that count. */
extern const Shape bootstrap_request_shape, token_request_shape, policy_request_shape,
    namespace_request_shape, node_request_shape, updates_request_shape, register_request_shape,
    job_source_shape, dispatch_request_shape;

extern const Shape restart_request_shape, signal_request_shape, ticket_request_shape;
extern const Shape variable_metadata_shape, variable_request_shape, sign_request_shape;
extern const Shape words_shape, exec_frame_shape, exec_handshake_shape;

extern const Shape job_request_shape; /* what a submitted job may have besides job_shape's */
