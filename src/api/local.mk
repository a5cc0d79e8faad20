liballocd_a_SOURCES += \
	src/api/alloc_list.c \
	src/api/alloc_query.c \
	src/api/alloc_query.h \
	src/api/allocs.c \
	src/api/api.c \
	src/api/api.h \
	src/api/evals.c \
	src/api/gate.c \
	src/api/gate.h \
	src/api/lookup.c \
	src/api/lookup.h \
	src/api/namespaces.c \
	src/api/page.c \
	src/api/page.h \
	src/api/policies.c \
	src/api/route.h \
	src/api/tokens.c \
	src/api/transitions.c \
	src/api/write.c \
	src/api/write.h
