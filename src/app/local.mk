liballocd_a_SOURCES += \
	src/app/application.h \
	src/app/lane.h \
	src/app/mirror_status.h \
	src/app/periodic_work.h \
	src/app/request_policy.c \
	src/app/request_policy.h \
	src/app/rerun.c \
	src/app/rerun.h \
	src/app/rights.c \
	src/app/rights.h \
	src/app/work_item.h
