embedded += \
	nginx/dev.conf.in \
	nginx/http.conf \
	nginx/node.conf \
	nginx/nomad-limits.conf \
	nginx/nomad-tls.conf \
	nginx/nomad.conf \
	nginx/site.conf
