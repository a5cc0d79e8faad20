/* The inside of a Policy, which policy.c fills, and policy_json.c and acl.c read. */
#pragma once
#include "model/acl/policy_blocks.h"
#include "model/hcl/hcl.h"

/* One block. Its text is borrowed from the policy's tree. */
typedef struct {
    BlockKind kind;
    int line;
    const char *label;       /* a name or a path, perhaps a glob; NULL if the block takes none */
    const Term *disposition; /* its `policy`, or NULL */
    GPtrArray *capabilities; /* of Term, written and then implied; NULL if there is no list */
    GPtrArray *paths;        /* of Rule, from a namespace's `variables`, or NULL */
} Rule;

struct Policy {
    char *text;
    HclNode *tree;
    GPtrArray *rules;   /* of Rule: one of each kind without a label, then the others as written */
    GPtrArray *ignored; /* the keys at the top level that name no block */
};
