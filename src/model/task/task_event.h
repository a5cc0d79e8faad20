/* The line that people read for an event in a task's life. */
#pragma once
#include "base/json/tree.h"

/* From the event's type and details. It may be empty. */
char *task_event_message(const Json *event);

/* Gives the event a DisplayMessage unless it has one. */
void task_event_fill_message(Json *event);
