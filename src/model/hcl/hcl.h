/* HCL 1 and its JSON form, as one tree that remembers lines. Pure: no I/O. */
#pragma once
#include "base/error.h"

enum { HCL_MAX_SIZE = 1024 * 1024, HCL_MAX_DEPTH = 32, HCL_MAX_VALUES = 200 * 1000 };

typedef enum { HCL_OBJECT, HCL_LIST, HCL_STRING, HCL_NUMBER, HCL_BOOL, HCL_NULL } HclKind;

/* Labels are nested objects: `a "b" { c = 1 }` has the tree of {"a": {"b": {"c": 1}}}.
 * Members keep their order, and a key may repeat. All text is UTF-8. */
typedef struct HclNode HclNode;
struct HclNode {
    HclKind kind;
    int line;
    bool keys_are_labels; /* of an object that a label stands for, and of any in JSON */
    char *key;            /* NULL for the root and for a list's items */
    char *text;           /* a string's value, or another scalar as written */
    HclNode *first, *next;
};

#define HCL_EACH(parent, child)                                                                    \
    for (const HclNode *(child) = (parent)->first; (child); (child) = (child)->next)

/* The root object. Text that starts with a brace is JSON, in which comments and trailing commas
 * are allowed. ERR_INVALID, with the line. */
G_GNUC_WARN_UNUSED_RESULT HclNode *hcl_parse(const char *text, GError **error);

/* ERR_INVALID if the text has more than HCL_MAX_VALUES names, values, blocks and lists. It builds
 * no tree, and leaves other faults to hcl_parse. */
G_GNUC_WARN_UNUSED_RESULT bool hcl_check_count(const char *text, GError **error);

void hcl_free(HclNode *node);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(HclNode, hcl_free)
