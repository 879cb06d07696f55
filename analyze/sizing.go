package analyze

import (
	"fmt"
	"time"

	"github.com/verbatim-hpc/verbatim/schema"
)

// These constants estimate, from a short run, the resources that "check --follow" needs for a long one.
// docs/production.md explains the numbers.
const (
	mebibyte = 1 << 20
	// About how many bytes a journal takes for each row of these tables.
	eventBytes, snapshotBytes, completionBytes = 48, 32, 16
	// A rank's scratch space holds three chapters and some seconds of journal. mostScratch is what it grows to if its
	// follower dies.
	leastScratch, secondsInScratch, mostScratch = 24 * mebibyte, 10, 280 * mebibyte
	// A follower's memory holds the slack of its heap, each rank's unused payloads, and all payloads of some seconds.
	leastMemory, memoryPerRank, secondsInMemory = 250 * mebibyte, 16 * mebibyte, 6
	// How many events a follower checks in a second on one core: with messages only, and with happens-before.
	messageEvents, orderedEvents = 200_000, 60_000
)

// load is what the ranks of one host record in a second.
type load struct{ ranks, events, journal, payloads float64 }

// sizingOf describes what following the job needs on its busiest host. It returns nothing if the job's rate is not
// known, as when part of its trace was discarded.
func sizingOf(job []*schema.Process) []string {
	hosts, perCore := map[string]load{}, float64(messageEvents)
	for _, p := range job {
		seconds, rows, sum := time.Duration(p.End-p.Start).Seconds(), p.Rows, hosts[p.Host]
		if seconds <= 0 || p.Omissions.Operations > 0 {
			return nil
		}
		journal := rows.Events*eventBytes + rows.Snapshots*snapshotBytes + rows.Completions*completionBytes + rows.PayloadBytes
		hosts[p.Host] = load{sum.ranks + 1, sum.events + float64(rows.Events)/seconds, sum.journal + float64(journal)/seconds,
			sum.payloads + float64(rows.PayloadBytes)/seconds}
		if p.Calls[schema.DefineWindow.Name]+p.Calls[schema.DefineFile.Name] > 0 || len(p.UCP) > 0 {
			perCore = orderedEvents
		}
	}
	var most load
	for _, its := range hosts {
		most = load{max(most.ranks, its.ranks), max(most.events, its.events), max(most.journal, its.journal), max(most.payloads, its.payloads)}
	}
	scratch := min(most.ranks*leastScratch+secondsInScratch*most.journal, most.ranks*mostScratch)
	memory := leastMemory + most.ranks*memoryPerRank + min(secondsInMemory*most.payloads, leastMemory)
	return []string{
		fmt.Sprintf("a node records %.0f events a second, and about %.1f GiB of journal an hour", most.events, most.journal*3600/(1<<30)),
		fmt.Sprintf("followed, a node needs about %.0f MiB of scratch (%.0f if its follower dies), %.0f MiB of memory and %.2f cores",
			scratch/mebibyte, most.ranks*mostScratch/mebibyte, memory/mebibyte, max(most.events/perCore, 0.01)),
	}
}
