/* The notation of the shapes_*.c tables, and the parts that they share. For those files only.
 * A record lists its members in byte order, as Nomad writes them. */
#pragma once
#include "model/schema/shapes.h"

#define SHAPE(...) (&(const Shape){__VA_ARGS__})

#define ANY SHAPE(SHAPE_ANY)
#define STRING SHAPE(SHAPE_STRING)
#define BOOL SHAPE(SHAPE_BOOL)
#define FLOAT SHAPE(SHAPE_FLOAT)
#define TIME SHAPE(SHAPE_TIME)
#define BYTES SHAPE(SHAPE_BYTES)
#define INT_OF(width) SHAPE(SHAPE_INT, .bits = (width))
#define UNSIGNED_OF(width) SHAPE(SHAPE_UNSIGNED, .bits = (width))
#define INT INT_OF(64)
#define UNSIGNED UNSIGNED_OF(64)
#define DURATION INT /* nanoseconds */
#define LIST(of) SHAPE(SHAPE_LIST, .item = (of))
#define MAP(of) SHAPE(SHAPE_MAP, .item = (of))

#define OPTIONAL .optional = true

/* These initialise a Shape. */
#define RECORD(...)                                                                                \
    {                                                                                              \
        SHAPE_RECORD, .members = (const ShapeMember[])                                             \
        {                                                                                          \
            __VA_ARGS__,                                                                           \
            {                                                                                      \
                0                                                                                  \
            }                                                                                      \
        }                                                                                          \
    }
#define SPARSE_RECORD(...)                                                                         \
    {                                                                                              \
        SHAPE_RECORD, .members = (const ShapeMember[]){__VA_ARGS__, {0}}, .omits_empty = true      \
    }

extern const Shape affinity_shape, constraint_shape, dns_shape, network_shape, resources_shape;
extern const Shape identity_shape, log_config_shape, volume_mount_shape, job_service_shape;
extern const Shape metrics_shape, task_state_shape;
