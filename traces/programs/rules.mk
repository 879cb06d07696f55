# Every case of the UCP and OpenSHMEM tests, of which "make test" runs a part.
.PHONY: test-layers
test-layers:
	@scripts/install test
	@$(MAKE) --no-print-directory all
	EVERY_CASE=1 go test -count=1 -timeout 30m ./traces -run 'UCP|UCX|SHMEM|Layer'
