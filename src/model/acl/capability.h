/* What a policy can grant: capabilities in a namespace, uses of a variable, and levels in a scope.
 */
#pragma once

/* The namespace capabilities that allocd acts on. Nomad's others are accepted and grant nothing. */
typedef enum {
    CAP_LIST_JOBS = 1 << 0,
    CAP_READ_JOB = 1 << 1,
    CAP_SUBMIT_JOB = 1 << 2,
    CAP_DISPATCH_JOB = 1 << 3,
    CAP_READ_LOGS = 1 << 4,
    CAP_READ_FS = 1 << 5,
    CAP_ALLOC_EXEC = 1 << 6,
    CAP_ALLOC_NODE_EXEC = 1 << 7,
    CAP_ALLOC_LIFECYCLE = 1 << 8,
    CAP_GC_ALLOCATION = 1 << 9,
    CAP_AS_WORKLOAD =
        1 << 10, /* no policy grants it: a workload has it wherever it is not denied */
} Capability;
typedef unsigned Capabilities; /* a set of them */

typedef enum { VARIABLE_LIST, VARIABLE_READ, VARIABLE_WRITE, VARIABLE_DESTROY } VariableCapability;
typedef enum { SCOPE_NODE, SCOPE_AGENT, SCOPE_OPERATOR } Scope;
typedef enum {
    LEVEL_READ,
    LEVEL_WRITE,

    /* The operator's capabilities. */
    LEVEL_KEYRING_READ,
    LEVEL_KEYRING_ROTATE,
    LEVEL_KEYRING_DELETE,
} Level;
