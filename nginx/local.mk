embedded += \
	nginx/dev.conf.in \
	nginx/http.conf \
	nginx/node.conf \
	nginx/nomad-tls.conf \
	nginx/site.conf
