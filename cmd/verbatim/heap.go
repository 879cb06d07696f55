package main

import (
	"os"
	"runtime"
	"runtime/debug"
	"runtime/metrics"
)

// paceCollector lets a small heap grow by several times between collections, and a large one by a small part of its size.
// Checking streams through far more memory than it keeps, so the default collects too often, until a large job needs
// all the memory that there is. GOGC overrides this.
func paceCollector() {
	const leastGrowth, mostGrowth, leastPercent, mostPercent = 64 << 20, 400 << 20, 10, 400
	if os.Getenv("GOGC") != "" {
		return
	}
	live := []metrics.Sample{{Name: "/gc/heap/live:bytes"}}
	metrics.Read(live)
	size := max(live[0].Value.Uint64(), 1)
	growth := min(max(size*3/5, leastGrowth), mostGrowth)
	debug.SetGCPercent(int(min(max(100*growth/size, leastPercent), mostPercent)))
	// The next collection finds this unreachable, and so calls again.
	runtime.AddCleanup(new([32]byte), func(struct{}) { paceCollector() }, struct{}{})
}
