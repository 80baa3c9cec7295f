# Installing, and the Debian package.

PREFIX ?= /usr/local
BINDIR ?= $(PREFIX)/bin
INCLUDEDIR ?= $(PREFIX)/include
DATADIR ?= $(PREFIX)/share
DOCDIR ?= $(DATADIR)/doc/cpulens
MANDIR ?= $(DATADIR)/man
UNITDIR ?= $(PREFIX)/lib/systemd/system
SYSUSERSDIR ?= $(PREFIX)/lib/sysusers.d

DASHBOARDS = $(filter-out %.mjs,$(shell find dashboards -type f))
MANUAL = README.md $(wildcard docs/*)

# $(call fill,TEMPLATE,DESTINATION)
fill = sed -e 's|@VERSION@|$(VERSION)|' -e 's|@BINDIR@|$(BINDIR)|' -e 's|@DOCDIR@|$(DOCDIR)|' \
	-e 's|@INCLUDEDIR@|$(INCLUDEDIR)|' -e 's|@DATADIR@|$(DATADIR)|' $(1) | \
	install -D -m 644 /dev/stdin "$(DESTDIR)$(2)"

.PHONY: install uninstall deb

install: $(BUILD)/cpulens $(BUILD)/cpulens.8.in ## install under PREFIX, inside DESTDIR
	install -D -t "$(DESTDIR)$(BINDIR)" $(BUILD)/cpulens
	@install -D -m 644 -t "$(DESTDIR)$(INCLUDEDIR)/cpulens" collectors/include/cpulens/collector.h
	@install -D -m 644 -t "$(DESTDIR)$(UNITDIR)" packaging/systemd/cpulens.socket
	@install -D -m 644 packaging/systemd/sysusers.conf "$(DESTDIR)$(SYSUSERSDIR)/cpulens.conf"
	@$(call fill,packaging/systemd/cpulens.service.in,$(UNITDIR)/cpulens.service)
	@$(call fill,packaging/cpulens.pc.in,$(DATADIR)/pkgconfig/cpulens.pc)
	@$(call fill,$(BUILD)/cpulens.8.in,$(MANDIR)/man8/cpulens.8)
	@for f in $(DASHBOARDS); do install -D -m 644 $$f "$(DESTDIR)$(DATADIR)/cpulens/$$f" || exit; done
	@install -D -m 644 -t "$(DESTDIR)$(DOCDIR)" README.md
	@install -D -m 644 -t "$(DESTDIR)$(DOCDIR)/docs" docs/*

uninstall: ## remove what install put there; the history stays
	rm -f "$(DESTDIR)$(BINDIR)/cpulens" "$(DESTDIR)$(INCLUDEDIR)/cpulens/collector.h" \
		"$(DESTDIR)$(UNITDIR)/cpulens.service" "$(DESTDIR)$(UNITDIR)/cpulens.socket" \
		"$(DESTDIR)$(SYSUSERSDIR)/cpulens.conf" \
		"$(DESTDIR)$(DATADIR)/pkgconfig/cpulens.pc" "$(DESTDIR)$(MANDIR)/man8/cpulens.8"
	@rm -f $(DASHBOARDS:%="$(DESTDIR)$(DATADIR)/cpulens/%") $(MANUAL:%="$(DESTDIR)$(DOCDIR)/%")
	@for d in "$(DESTDIR)$(INCLUDEDIR)/cpulens" "$(DESTDIR)$(DATADIR)/cpulens" "$(DESTDIR)$(DOCDIR)"; do \
		[ ! -d "$$d" ] || find "$$d" -type d -empty -delete; done

$(BUILD)/cpulens.8.in: $(BUILD)/cpulens $(wildcard packaging/man/*)
	@$(BUILD)/cpulens --help >$@.help
	@sed -Ei -f packaging/man/help.sed $@.help
	@sed -e '/^@HELP@$$/{r $@.help' -e 'd}' packaging/man/cpulens.8.in >$@

deb: ## install what is missing, and build a Debian package in build/deb
	@packaging/install-dependencies.sh build deb
	packaging/build-deb.sh $(VERSION) $(REVISION)
