package replayed_test

import "github.com/verbatim-hpc/verbatim/traces/internal/stack"

var injectedFaults = []struct {
	on                       stack.Stack
	program, scenario, fault string
	ranks                    int
	level                    string
}{
	{stack.MPICH4, "stream", "eight_messages", "stale-send", 2, "digest"},
	{stack.MPICH4, "stream", "eight_messages", "overtake", 2, "auto"},
	{stack.MPICH4, "stream", "eight_messages", "overrun", 2, "auto"},
	{stack.MPICH4, "stream", "into_a_column", "fill-gaps", 2, "auto"},
	{stack.MPICH4, "stream", "errors_returned", "send-fails", 2, "auto"},
	{stack.MPICH5, "collectives", "world", "flip-bit", 3, "auto"},
	{stack.MPICH5, "transfers", "put_and_complete", "update-lost", 2, "auto"},
	{stack.MPICH5, "transfers", "put_flush_and_notify", "early-flush", 2, "auto"},
	{stack.MPICH5, "transfers", "put_and_flush_local", "late-source-read", 2, "auto"},
	{stack.MPICH5, "transfers", "get_and_flush_local", "late-get", 2, "auto"},
	{stack.UCX, "ucp/tagged", "eight_messages", "ucp-flip-bit", 2, "auto"},
	{stack.UCX, "ucp/transfers", "one_get", "ucp-lose-data", 2, "auto"},
	{stack.OpenSHMEM4, "shmem/transfers", "put_and_barrier", "shmem-remote-shift", 2, "auto"},
	{stack.OpenSHMEM4, "shmem/collectives", "broadcast32", "shmem-flip-bit", 2, "auto"},
}
