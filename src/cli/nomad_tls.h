/* How to verify Nomad, and be known to it: the variables that its own CLI reads. */
#pragma once
#include "http/client.h"

TlsOptions nomad_tls(void);
