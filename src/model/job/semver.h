/* Version numbers, such as 1.2.3-beta, and ranges of them, such as ">= 1.2, < 2" or "~> 1.2". */
#pragma once
#include <stdbool.h>

bool semver_range_is_valid(const char *range);

/* False if either does not parse. A prerelease sorts before its release; unless `semver`, it meets
 * only a bound that is a prerelease too. */
bool semver_meets(const char *version, const char *range, bool semver);
