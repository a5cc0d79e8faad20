liballocd_a_SOURCES += \
	src/db/args.c \
	src/db/args.h \
	src/db/chore.h \
	src/db/db.c \
	src/db/db.h \
	src/db/rows.c \
	src/db/rows.h \
	src/db/schema.c \
	src/db/schema.h
