dist_man_MANS = packaging/allocd.1 packaging/allocd.conf.5

pkgsysconfdir = $(sysconfdir)/allocd
unitdir = $(prefix)/lib/systemd/system
sysusersdir = $(prefix)/lib/sysusers.d
sysusers_DATA = packaging/systemd/allocd.conf

# The files below name Debian's paths, and are installed with this prefix's. nginx resolves an
# include against its own directory, so those get their full paths.
relocate = $(SED) -E \
	-e 's|/usr/bin/allocd|$(bindir)/allocd|; s|/etc/allocd|$(pkgsysconfdir)|' \
	-e 's|^( *include )([a-z]+-[a-z]+)\*?\.conf;|\1$(pkgsysconfdir)/nginx/\2.conf;|' \
	-e 's|^( *include )([a-z]+\.conf;)|\1$(pkgdatadir)/nginx/\2|'

units = allocd.socket allocd-worker@.service allocd-agent.service allocd-mirror.service \
	allocd-errorlog.socket allocd-errorlog.service
doc_folders = docs/using docs/operating docs/developing
site_files = nginx/http.conf nginx/node.conf nginx/nomad.conf nginx/site.conf

# The operator edits these, so one that exists is neither replaced nor, once changed, removed.
configuration = packaging/allocd.conf nginx/server.conf nginx/node-tls.conf nginx/nomad-tls.conf \
	nginx/nomad-limits.conf

install-data-local:
	$(MKDIR_P) '$(DESTDIR)$(unitdir)' '$(DESTDIR)$(pkgdatadir)/nginx' \
		'$(DESTDIR)$(pkgsysconfdir)/nginx' $(doc_folders:%='$(DESTDIR)$(docdir)'/%)
	$(INSTALL_DATA) $(srcdir)/README.md $(srcdir)/CHANGELOG.md '$(DESTDIR)$(docdir)'
	set -e; umask 022; \
	for name in $(doc_folders); do \
		$(INSTALL_DATA) $(srcdir)/$$name/* '$(DESTDIR)$(docdir)'/$$name; \
	done; \
	for name in $(units); do \
		$(relocate) $(srcdir)/packaging/systemd/$$name >'$(DESTDIR)$(unitdir)'/$$name; \
	done; \
	for name in $(site_files); do \
		$(relocate) $(srcdir)/$$name >'$(DESTDIR)$(pkgdatadir)'/$$name; \
	done; \
	for name in $(configuration); do \
		target='$(DESTDIR)$(pkgsysconfdir)'/$${name#packaging/}; \
		test -e "$$target" || $(relocate) $(srcdir)/$$name >"$$target"; \
	done

uninstall-local:
	rm -f '$(DESTDIR)$(docdir)'/*.md '$(DESTDIR)$(docdir)'/docs/*/*
	for name in $(units); do rm -f '$(DESTDIR)$(unitdir)'/$$name; done
	for name in $(site_files); do rm -f '$(DESTDIR)$(pkgdatadir)'/$$name; done
	for name in $(configuration); do \
		target='$(DESTDIR)$(pkgsysconfdir)'/$${name#packaging/}; \
		if $(relocate) $(srcdir)/$$name | cmp -s - "$$target"; then rm "$$target"; fi; \
	done
