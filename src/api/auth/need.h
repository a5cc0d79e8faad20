/* The rights that a route requires of its caller. authorize.c checks them, and fills in the members
 * of the Call that are named here. */
#pragma once
#include "model/acl/acl.h"

typedef enum {
    NEED_MANAGEMENT,

    /* The two that are public. For NEED_NOTHING a token is not even looked at. For NEED_CALLER one
     * that is given must be good, and the handler shows only what belongs to `caller`. */
    NEED_NOTHING,
    NEED_CALLER,

    /* Management, or else the subject is the caller's own token; a policy that it holds, or
     * `anonymous`; a namespace in which it has some right. */
    NEED_OWN_TOKEN,
    NEED_OWN_POLICY,
    NEED_OWN_NAMESPACE,

    /* A capability in the namespace that the request names, which goes to `namespace`. */
    NEED_IN_NAMESPACE,

    /* The same, for a request whose body is a job that may name the namespace. */
    NEED_IN_JOB_NAMESPACE,

    /* The same, or for `*` anywhere. `namespaces` gets those where it is held; NULL for all. */
    NEED_ACROSS_NAMESPACES,

    /* A capability in the namespace of the object whose id is the subject. That goes to
     * `namespace` and `namespaces`; the first is NULL if there is no such object. */
    NEED_ON_ALLOC,
    NEED_ON_PAST_ALLOC, /* collected or not */
    NEED_ON_EVAL,

    /* The same, where the handler reads the namespace along with the allocation, to save a query.
     */
    NEED_ON_FOUND_ALLOC,

    /* A level in a scope. With a capability, `namespaces` gets all those where that is held. */
    NEED_SCOPE,

    /* A use of the variable whose path is the subject, in the namespace of the query or the body,
     * which goes to `namespace`. */
    NEED_ON_VARIABLE,

    /* A right to any variable. `namespaces` gets the one that the request names; NULL for `*`. */
    NEED_SOME_VARIABLE,

    /* The secret of the node whose id is the subject, in place of a token. */
    NEED_NODE_ITSELF,

    /* The migrate token of the allocation whose id is the subject. */
    NEED_MIGRATE_TOKEN,
} NeedKind;

typedef struct {
    NeedKind kind;
    Capabilities any_of;
    bool conceals; /* an object that is not the caller's to see is missing, instead of 403 */
    Capabilities and_one_of; /* on an object; may be empty */
    VariableCapability use;
    Scope scope;
    Level level;
    bool starts_no_job; /* with CAP_SUBMIT_JOB, for a route that only stops one */
} Need;

/* A part of a need that only the handler can check, since it rests on what the handler reads. The
 * router turns a success into a 500 if the check has not passed; see authorize.h. */
typedef enum {
    DEFERRED_NONE,
    DEFERRED_ALLOC,      /* NEED_ON_FOUND_ALLOC */
    DEFERRED_JOB,        /* CAP_SUBMIT_JOB in a namespace */
    DEFERRED_DISPATCH,   /* CAP_DISPATCH_JOB in a namespace */
    DEFERRED_NAMESPACES, /* NEED_ACROSS_NAMESPACES, and NEED_SCOPE with a capability */
    DEFERRED_RECORDS,    /* NEED_CALLER and NEED_SOME_VARIABLE */
} DeferredCheck;
