embedded += \
	nginx/dev.conf.in \
	nginx/http.conf \
	nginx/site.conf
