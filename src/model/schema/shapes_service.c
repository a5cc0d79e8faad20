/* A service as a job declares it, and as a node registers it. */
#include "model/schema/shape_table.h"

static const Shape mesh_gateway = RECORD({"Mode", STRING});

static const Shape upstream =
    RECORD({"Config", MAP(ANY)}, {"Datacenter", STRING}, {"DestinationName", STRING},
           {"DestinationNamespace", STRING}, {"DestinationPartition", STRING},
           {"DestinationPeer", STRING}, {"DestinationType", STRING}, {"LocalBindAddress", STRING},
           {"LocalBindPort", INT}, {"LocalBindSocketMode", STRING}, {"LocalBindSocketPath", STRING},
           {"MeshGateway", &mesh_gateway});

static const Shape exposed_path = RECORD({"ListenerPort", STRING}, {"LocalPathPort", INT},
                                         {"Path", STRING}, {"Protocol", STRING});

static const Shape expose = RECORD({"Paths", LIST(&exposed_path)});

static const Shape transparent_proxy =
    RECORD({"ExcludeInboundPorts", LIST(STRING)}, {"ExcludeOutboundCIDRs", LIST(STRING)},
           {"ExcludeOutboundPorts", LIST(UNSIGNED_OF(16))}, {"ExcludeUIDs", LIST(STRING)},
           {"NoDNS", BOOL}, {"OutboundPort", UNSIGNED_OF(16)}, {"UID", STRING});

static const Shape proxy =
    RECORD({"Config", MAP(ANY)}, {"Expose", &expose, OPTIONAL}, {"LocalServiceAddress", STRING},
           {"LocalServicePort", INT}, {"TransparentProxy", &transparent_proxy, OPTIONAL},
           {"Upstreams", LIST(&upstream)});

static const Shape sidecar_service =
    RECORD({"DisableDefaultTCPCheck", BOOL}, {"Meta", MAP(STRING)}, {"Port", STRING},
           {"Proxy", &proxy, OPTIONAL}, {"Tags", LIST(STRING)});

static const Shape sidecar_task =
    RECORD({"Config", MAP(ANY)}, {"Driver", STRING}, {"Env", MAP(STRING)},
           {"Identities", LIST(&identity_shape)}, {"KillSignal", STRING},
           {"KillTimeout", DURATION, OPTIONAL}, {"LogConfig", &log_config_shape, OPTIONAL},
           {"Meta", MAP(STRING)}, {"Name", STRING}, {"Resources", &resources_shape, OPTIONAL},
           {"ShutdownDelay", DURATION, OPTIONAL}, {"User", STRING},
           {"VolumeMounts", LIST(&volume_mount_shape)});

static const Shape bind_address = RECORD({"Address", STRING}, {"Port", INT});

static const Shape gateway_proxy =
    RECORD({"Config", MAP(ANY)}, {"ConnectTimeout", DURATION, OPTIONAL},
           {"EnvoyDNSDiscoveryType", STRING}, {"EnvoyGatewayBindAddresses", MAP(&bind_address)},
           {"EnvoyGatewayBindTaggedAddresses", BOOL}, {"EnvoyGatewayNoDefaultBind", BOOL});

static const Shape sds = RECORD({"CertResource", STRING}, {"ClusterName", STRING});

static const Shape gateway_tls =
    RECORD({"CipherSuites", LIST(STRING)}, {"Enabled", BOOL}, {"SDS", &sds, OPTIONAL},
           {"TLSMaxVersion", STRING}, {"TLSMinVersion", STRING});

static const Shape header_changes =
    RECORD({"Add", MAP(STRING)}, {"Remove", LIST(STRING)}, {"Set", MAP(STRING)});

static const Shape ingress_service =
    RECORD({"Hosts", LIST(STRING)}, {"MaxConcurrentRequests", UNSIGNED_OF(32), OPTIONAL},
           {"MaxConnections", UNSIGNED_OF(32), OPTIONAL},
           {"MaxPendingRequests", UNSIGNED_OF(32), OPTIONAL}, {"Name", STRING},
           {"RequestHeaders", &header_changes, OPTIONAL},
           {"ResponseHeaders", &header_changes, OPTIONAL}, {"TLS", &gateway_tls, OPTIONAL});

static const Shape listener =
    RECORD({"Port", INT}, {"Protocol", STRING}, {"Services", LIST(&ingress_service)});

static const Shape ingress =
    RECORD({"Listeners", LIST(&listener)}, {"TLS", &gateway_tls, OPTIONAL});

static const Shape linked_service = RECORD({"CAFile", STRING}, {"CertFile", STRING},
                                           {"KeyFile", STRING}, {"Name", STRING}, {"SNI", STRING});

static const Shape terminating = RECORD({"Services", LIST(&linked_service)});

static const Shape mesh = {SHAPE_RECORD, .members = (const ShapeMember[]){{0}}};

static const Shape gateway =
    RECORD({"Ingress", &ingress, OPTIONAL}, {"Mesh", &mesh, OPTIONAL},
           {"Proxy", &gateway_proxy, OPTIONAL}, {"Terminating", &terminating, OPTIONAL});

static const Shape consul_connect = RECORD({"Gateway", &gateway, OPTIONAL}, {"Native", BOOL},
                                           {"SidecarService", &sidecar_service, OPTIONAL},
                                           {"SidecarTask", &sidecar_task, OPTIONAL});

static const Shape check_restart =
    RECORD({"Grace", DURATION}, {"IgnoreWarnings", BOOL}, {"Limit", INT});

static const Shape check =
    RECORD({"AddressMode", STRING}, {"Args", LIST(STRING)}, {"Body", STRING},
           {"CheckRestart", &check_restart, OPTIONAL}, {"Command", STRING}, {"Expose", BOOL},
           {"FailuresBeforeCritical", INT}, {"FailuresBeforeWarning", INT}, {"GRPCService", STRING},
           {"GRPCUseTLS", BOOL}, {"Header", MAP(LIST(STRING))}, {"InitialStatus", STRING},
           {"Interval", DURATION}, {"Method", STRING}, {"Name", STRING}, {"Notes", STRING},
           {"OnUpdate", STRING}, {"Path", STRING}, {"PortLabel", STRING}, {"Protocol", STRING},
           {"SuccessBeforePassing", INT}, {"TLSServerName", STRING}, {"TLSSkipVerify", BOOL},
           {"TaskName", STRING}, {"Timeout", DURATION}, {"Type", STRING});

static const Shape weights = RECORD({"Passing", INT}, {"Warning", INT});

const Shape job_service_shape =
    RECORD({"Address", STRING}, {"AddressMode", STRING}, {"CanaryMeta", MAP(STRING)},
           {"CanaryTags", LIST(STRING)}, {"Checks", LIST(&check)}, {"Cluster", STRING},
           {"Connect", &consul_connect, OPTIONAL}, {"EnableTagOverride", BOOL},
           {"Identity", &identity_shape, OPTIONAL}, {"Kind", STRING}, {"Meta", MAP(STRING)},
           {"Name", STRING}, {"Namespace", STRING}, {"OnUpdate", STRING}, {"PortLabel", STRING},
           {"Provider", STRING}, {"TaggedAddresses", MAP(STRING)}, {"Tags", LIST(STRING)},
           {"TaskName", STRING}, {"Weights", &weights, OPTIONAL});

const Shape service_shape = RECORD(
    {"Address", STRING}, {"AllocID", STRING}, {"CreateIndex", UNSIGNED}, {"Datacenter", STRING},
    {"ID", STRING}, {"JobID", STRING}, {"ModifyIndex", UNSIGNED}, {"Namespace", STRING},
    {"NodeID", STRING}, {"Port", INT}, {"ServiceName", STRING}, {"Tags", LIST(STRING)});
