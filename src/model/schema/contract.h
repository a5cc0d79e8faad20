/* Converts between structs and JSON for allocd's own messages, such as a plan or a grant. One table
 * of members serves both directions, so each name on the wire is spelt once:
 *
 *     static const Member ticket_members[] = {
 *         {"NodeID", FIELD(Ticket, node_id)},
 *         {"Token", FIELD(Ticket, token), MAY_BE_ABSENT},
 *         {0},
 *     };
 *
 * Nomad's open records are not converted: see shape.h. */
#pragma once
#include "base/json/tree.h"

#include <stddef.h>

/* 0 ends a table. */
typedef enum {
    FIELD_TEXT = 1,
    FIELD_INT,
    FIELD_BOOL,
    FIELD_JSON,
    FIELD_STRUCT,
    FIELD_LIST
} FieldType;

typedef enum {
    REQUIRED,
    MAY_BE_NULL,   /* it must be there; null reads as zero, or as an empty list */
    MAY_BE_ABSENT, /* and is not written while it is zero */
} MemberPresence;

typedef struct Member {
    /* NULL for a field that shares the enclosing object: a struct whose members stand beside the
     * others, or (in decoding only) the JSON of the whole object. */
    const char *name;

    size_t offset;
    FieldType type;
    const struct Member *inner; /* a struct's table; for a list, one row that describes an item */
    size_t item_size;
    MemberPresence presence;
} Member;

/* A field of any other C type does not compile. */
#define FIELD_TYPE(value)                                                                          \
    _Generic((value), const char *: FIELD_TEXT, int64_t: FIELD_INT, bool: FIELD_BOOL, Json *: FIELD_JSON)
#define FIELD(Struct, field) offsetof(Struct, field), FIELD_TYPE(((Struct *)0)->field), NULL, 0
#define STRUCT_FIELD(Struct, field, members) offsetof(Struct, field), FIELD_STRUCT, (members), 0

/* A GArray of plain values, or of structs. */
#define LIST_FIELD(Struct, field, Item)                                                            \
    offsetof(Struct, field), FIELD_LIST, &(const Member){.type = FIELD_TYPE((Item){0})},           \
        sizeof(Item)
#define STRUCT_LIST_FIELD(Struct, field, Item, members)                                            \
    offsetof(Struct, field), FIELD_LIST,                                                           \
        &(const Member){.type = FIELD_STRUCT, .inner = (members)}, sizeof(Item)

/* The result shares the struct's JSON fields, and copies the rest. */
Json *contract_encode(const Member *members, const void *value);

/* Fills a zeroed struct, which then owns its fields and must be cleared, even after a failure. The
 * error names the member that is missing or of the wrong type. Unknown members are skipped, since
 * the sender may be a newer allocd. */
G_GNUC_WARN_UNUSED_RESULT
bool contract_decode(const Member *members, Json *json, void *value, GError **error);

/* Frees the fields of a struct that owns them. Text is wiped, as it may be a token. */
void contract_clear(const Member *members, void *value);

/* Replaces an owned text field with a copy of `text`, which may be NULL. */
void contract_set_text(const char **field, const char *text);
