liballocd_a_SOURCES += \
	src/server/answer.c \
	src/server/answer.h \
	src/server/application.h \
	src/server/barrier.c \
	src/server/barrier.h \
	src/server/cache.c \
	src/server/cache.h \
	src/server/changes.c \
	src/server/changes.h \
	src/server/chores.c \
	src/server/chores.h \
	src/server/dispatch.c \
	src/server/dispatch.h \
	src/server/fastcgi.c \
	src/server/fastcgi.h \
	src/server/listener.c \
	src/server/listener.h \
	src/server/parking.c \
	src/server/parking.h \
	src/server/pool.c \
	src/server/pool.h \
	src/server/records.c \
	src/server/records.h \
	src/server/runs.c \
	src/server/runs.h \
	src/server/server.c \
	src/server/server.h
