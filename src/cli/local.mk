liballocd_a_SOURCES += \
	src/cli/agent.c \
	src/cli/command.h \
	src/cli/dev.c \
	src/cli/dev/nginx.c \
	src/cli/dev/nginx.h \
	src/cli/dev/node.c \
	src/cli/dev/node.h \
	src/cli/dev/postgres.c \
	src/cli/dev/postgres.h \
	src/cli/dev/stack.c \
	src/cli/dev/stack.h \
	src/cli/dev/supervisor.c \
	src/cli/dev/supervisor.h \
	src/cli/dev/token.c \
	src/cli/dev/token.h \
	src/cli/dev/workers.c \
	src/cli/dev/workers.h \
	src/cli/dev/workspace.c \
	src/cli/dev/workspace.h \
	src/cli/import.c \
	src/cli/keygen.c \
	src/cli/migrate.c \
	src/cli/serve.c
