/* ACL tokens, policies and namespaces. */
#include "model/schema/shape_table.h"

static const Shape role_link = RECORD({"ID", STRING}, {"Name", STRING});

const Shape token_shape =
    RECORD({"AccessorID", STRING}, {"CreateIndex", UNSIGNED}, {"CreateTime", TIME},
           {"ExpirationTTL", DURATION}, {"ExpirationTime", TIME, OPTIONAL}, {"Global", BOOL},
           {"Hash", BYTES}, {"ModifyIndex", UNSIGNED}, {"Name", STRING}, {"Policies", LIST(STRING)},
           {"Roles", LIST(&role_link)}, {"SecretID", STRING}, {"Type", STRING});

const Shape token_request_shape =
    RECORD({"AccessorID", STRING}, {"ExpirationTTL", ANY}, {"ExpirationTime", TIME, OPTIONAL},
           {"Global", BOOL}, {"Name", STRING}, {"Policies", LIST(STRING)},
           {"Roles", LIST(&role_link)}, {"Type", STRING});

const Shape bootstrap_request_shape = RECORD({"BootstrapSecret", STRING});

static const Shape job_acl =
    RECORD({"Group", STRING}, {"JobID", STRING}, {"Namespace", STRING}, {"Task", STRING});

const Shape policy_request_shape = RECORD({"Description", STRING}, {"JobACL", &job_acl, OPTIONAL},
                                          {"Name", STRING}, {"Rules", STRING});

static const Shape namespace_capabilities =
    RECORD({"DisabledNetworkModes", LIST(STRING)}, {"DisabledTaskDrivers", LIST(STRING)},
           {"EnabledNetworkModes", LIST(STRING)}, {"EnabledTaskDrivers", LIST(STRING)});

const Shape namespace_request_shape =
    RECORD({"Capabilities", &namespace_capabilities, OPTIONAL}, {"ConsulConfiguration", ANY},
           {"Description", STRING}, {"Meta", MAP(STRING)}, {"Name", STRING},
           {"NodePoolConfiguration", ANY}, {"Quota", STRING}, {"VaultConfiguration", ANY});
