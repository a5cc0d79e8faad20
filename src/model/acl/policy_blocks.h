/* The vocabulary of policies: each kind of block, and the words that it takes. */
#pragma once
#include "model/acl/capability.h"

typedef enum {
    BLOCK_NAMESPACE,
    BLOCK_NODE,
    BLOCK_AGENT,
    BLOCK_OPERATOR,
    BLOCK_HOST_VOLUME,
    BLOCK_NODE_POOL,
    BLOCK_PLUGIN,
    BLOCK_QUOTA,
    BLOCK_SENTINEL,
    BLOCK_PATH, /* in a namespace's `variables`; those before it are at the top level */
} BlockKind;

/* Every list here ends with a zeroed entry. */
typedef const char *const *Words;

/* A value of `policy` or an item of `capabilities`. */
typedef struct {
    const char *name;
    unsigned grants; /* a Capability, or one bit by VariableCapability or by Level */
    Words implies;   /* capabilities, in the order of RulesJSON; may be NULL */
} Term;

typedef struct {
    const char *keyword;
    const char *member;       /* of RulesJSON */
    const char *label_marks;  /* allowed besides letters and digits; NULL if it takes no name */
    const Term *dispositions; /* NULL if it takes no `policy` */
    const Term *capabilities; /* NULL if it takes none, which makes `policy` required */
} Block;

extern const Block BLOCKS[BLOCK_PATH + 1];

/* What `deny` grants, in any block. It outweighs every other bit. */
enum { GRANT_DENY = 1 << 30 };

/* A `deny` among the operator's capabilities beats only those, and not its `policy`. */
enum { GRANT_NO_CAPABILITY = 1 << 28 };

/* Set by any capability of a namespace, also by one that allocd does not act on. */
enum { GRANT_SOMETHING = 1 << 29 };

/* NULL if it is not in the list. */
const Term *term_find(const Term *terms, const char *name);
