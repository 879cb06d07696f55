# "make campaign" injects one late fault in each of many runs, and prints how many were caught. RUNS and SEED choose them.

RUNS ?= 400
SEED ?= 1

.PHONY: campaign
campaign:
	@scripts/install test
	@$(MAKE) --no-print-directory all
	go test -count=1 -v -timeout 90m -run '^TestSlowCampaign' ./traces/campaign -runs $(RUNS) -seed $(SEED)
