/* Signals by name. */
#pragma once

/* "SIGUSR1", "usr1" and the like; 0 for an unknown name. */
int signal_number(const char *name);
