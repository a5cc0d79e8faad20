liballocd_a_SOURCES += \
	src/model/alloc.c \
	src/model/alloc.h \
	src/model/keys.c \
	src/model/keys.h \
	src/model/service.c \
	src/model/service.h \
	src/model/shape.c \
	src/model/shape.h \
	src/model/shape_table.h \
	src/model/shapes.h \
	src/model/shapes_alloc.c \
	src/model/shapes_eval.c \
	src/model/shapes_job.c \
	src/model/shapes_resources.c \
	src/model/shapes_service.c \
	src/model/task_event.c \
	src/model/task_event.h \
	src/model/window.c \
	src/model/window.h
