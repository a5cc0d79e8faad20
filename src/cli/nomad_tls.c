#include "cli/nomad_tls.h"

#include "base/text.h"

static const char *variable(const char *name)
{
    const char *value = g_getenv(name);
    return value && *value ? value : NULL;
}

TlsOptions nomad_tls(void)
{
    TlsOptions tls = {.ca_file = variable("NOMAD_CACERT"),
                      .ca_directory = variable("NOMAD_CAPATH"),
                      .certificate = variable("NOMAD_CLIENT_CERT"),
                      .key = variable("NOMAD_CLIENT_KEY"),
                      .server_name = variable("NOMAD_TLS_SERVER_NAME")};
    if (variable("NOMAD_SKIP_VERIFY"))
        text_to_bool(variable("NOMAD_SKIP_VERIFY"), &tls.unverified);
    return tls;
}
