liballocd_a_SOURCES += \
	src/cli/command.h \
	src/cli/import.c \
	src/cli/migrate.c \
	src/cli/serve.c
