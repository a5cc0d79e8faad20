/* Child processes. */
#pragma once
#include "base/os/file.h"

#include <sys/types.h>

typedef struct {
    uid_t uid;
    gid_t gid;
    size_t group_count;
    gid_t groups[256];
} Account;

/* How to start a program. It owns its lists; the descriptors and the account are borrowed. */
typedef struct {
    char **arguments;       /* the first is the program: a path, or a name on its PATH */
    bool has_title;         /* the second is what the program sees as its name */
    char **environment;     /* starts as a copy of ours */
    const Account *account; /* NULL for ours */
    const char *directory;  /* NULL for ours, or with another account for / */
    Fd input;               /* -1 for none */
    Fd output;              /* for standard output and error; -1 for ours */
    Fd errors;              /* for standard error, if that is to differ; else -1 */
    Fd passed;              /* becomes descriptor 3; -1 for none */
    bool takes_terminal;    /* its input becomes its controlling terminal */
    bool passes_listener;   /* announces `passed` as unix_socket_inherited expects */
} Launch;

Launch *launch_new(const char *program, ...) G_GNUC_NULL_TERMINATED;
void launch_setenv(Launch *launch, const char *name, const char *value);
void launch_free(Launch *launch);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Launch, launch_free)

/* Starts it in a session of its own, with default signal handling. It gets `orphan_signal`,
 * unless that is 0, when the calling thread ends. The caller reaps it. 0 on failure. */
G_GNUC_WARN_UNUSED_RESULT
pid_t process_start(const Launch *launch, int orphan_signal, GError **error);

/* Kills and reaps every child of ours with this command name. A subreaper's children include the
 * orphans of those that it started. */
void process_kill_children(const char *name);

/* As far as the hard limit allows. Children inherit it. */
void process_raise_descriptor_limit(void);

/* "exit status 1" or "signal 9", for a status from waitpid. */
char *process_describe_end(int status);
