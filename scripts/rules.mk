# "make install" copies a build to PREFIX, and "make dist" packs one that runs on older systems too.

PREFIX ?= /usr/local
INSTALLED = "$(DESTDIR)$(patsubst ~/%,$(HOME)/%,$(PREFIX))"

.PHONY: install dist test-release

# Each part finds the others by its own path, so the prefix can be moved as a whole.
install: all
	install -D -m 755 -t $(INSTALLED)/bin bin/verbatim
	install -D -m 755 -t $(INSTALLED)/lib lib/libverbatim* lib/verbatim-*
	install -D -m 644 -t $(INSTALLED)/include/verbatim capture/atomics/*.h
	install -D -m 644 -t $(INSTALLED)/share/doc/verbatim README.md CHANGELOG.md
	install -D -m 644 -t $(INSTALLED)/share/doc/verbatim/docs docs/*.md
	scripts/notices >build/THIRD-PARTY-NOTICES
	install -D -m 644 -t $(INSTALLED)/share/doc/verbatim build/THIRD-PARTY-NOTICES
	install -D -m 644 scripts/modulefile $(INSTALLED)/share/modulefiles/verbatim/$$(bin/verbatim --version | cut -d ' ' -f 3)
	bin/verbatim completion bash | install -D -m 644 /dev/stdin $(INSTALLED)/share/bash-completion/completions/verbatim
	bin/verbatim completion zsh | install -D -m 644 /dev/stdin $(INSTALLED)/share/zsh/site-functions/_verbatim
	bin/verbatim completion fish | install -D -m 644 /dev/stdin $(INSTALLED)/share/fish/vendor_completions.d/verbatim.fish

dist:
	@scripts/install dist
	@scripts/dist

test-release:
	@scripts/install demo
	@scripts/install dist
	go test -count=1 -timeout 30m -tags release -run TestRelease ./traces
