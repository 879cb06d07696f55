package main

import (
	"os"
	"runtime"
	"runtime/debug"
	"runtime/metrics"
)

// tuneGC sets the garbage collector's target after each collection: a small heap may grow to several times its size,
// and a large one by only a fraction. A check allocates far more than it keeps, so Go's default collects a small heap
// too often, and lets a large one exhaust the memory. Setting GOGC turns this off.
func tuneGC() {
	const leastGrowth, mostGrowth, leastPercent, mostPercent = 64 << 20, 400 << 20, 10, 400
	if os.Getenv("GOGC") != "" {
		return
	}
	live := []metrics.Sample{{Name: "/gc/heap/live:bytes"}}
	metrics.Read(live)
	size := max(live[0].Value.Uint64(), 1)
	growth := min(max(size*3/5, leastGrowth), mostGrowth)
	debug.SetGCPercent(int(min(max(100*growth/size, leastPercent), mostPercent)))
	// The next collection finds this object unreachable, and so calls tuneGC again.
	runtime.AddCleanup(new([32]byte), func(struct{}) { tuneGC() }, struct{}{})
}
