embedded += \
	nginx/dev.conf.in \
	nginx/http.conf \
	nginx/node.conf \
	nginx/site.conf
