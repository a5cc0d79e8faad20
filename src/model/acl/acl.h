/* What a set of policies allows. Pure: no I/O. An Acl never changes once made. */
#pragma once
#include "model/acl/policy.h"

typedef struct Acl Acl;

/* From an array of Policy, which it need not outlive. With none it allows nothing. */
Acl *acl_new(const GPtrArray *policies);
Acl *acl_new_management(void);

void acl_free(Acl *acl);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Acl, acl_free)

/* Adds a workload's implicit rights: CAP_AS_WORKLOAD, and reading the variables at
 * nomad/jobs/<job>/<group>/<task> and at each step down to it. A deny beats them. `task` may be "".
 */
void acl_add_workload(Acl *acl, const char *namespace, const char *job, const char *group,
                      const char *task);

bool acl_is_management(const Acl *acl);

/* Whether it grants any of the capabilities in the set, in that namespace. The name is literal.
 * No policy grants anything in the archive of a deleted namespace, whatever its label. */
bool acl_allows(const Acl *acl, const char *namespace, Capabilities any_of);

/* Whether any rule grants one of them: what `namespace=*` needs. */
bool acl_allows_somewhere(const Acl *acl, Capabilities any_of);

/* Whether it grants one of them in any namespace that there could be. */
bool acl_allows_everywhere(const Acl *acl, Capabilities any_of);

/* Whether it grants anything at all in the namespace, which lets it see the namespace itself. */
bool acl_sees_namespace(const Acl *acl, const char *namespace);

bool acl_allows_scope(const Acl *acl, Scope scope, Level level);

/* Whether it may list any variable at all. */
bool acl_lists_some_variable(const Acl *acl);

bool acl_allows_variable(const Acl *acl, const char *namespace, const char *path,
                         VariableCapability capability);
