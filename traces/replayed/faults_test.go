package replayed_test

import "github.com/verbatim-hpc/verbatim/traces/internal/stack"

var injectedFaults = []struct {
	on                       stack.Stack
	program, scenario, fault string
	ranks                    int
	level                    string
	quick                    bool
}{
}
