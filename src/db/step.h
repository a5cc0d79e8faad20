/* Large writes go in steps, with other writers between them; see sql/core/steps.sql. */
#pragma once

/* The most records of one kind that a step writes. The same as state.step_rows(). */
enum { STEP_ROWS = 100 };

/* A step takes no further record once it has this much. The same as state.step_bytes(). */
enum { STEP_BYTES = 1 << 20 };
