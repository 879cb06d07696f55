package analyze

import (
	"fmt"
	"time"

	"github.com/verbatim-hpc/verbatim/schema"
)

// The rule by which a short run tells what following a long one takes. docs/production.md explains its numbers.
const (
	mebibyte = 1 << 20
	// A journal has about so many bytes for each row of these tables.
	eventBytes, snapshotBytes, completionBytes = 48, 32, 16
	// A rank's scratch has three chapters and the journal of some seconds, or at most all that a dead follower leaves.
	leastScratch, secondsInScratch, mostScratch = 24 * mebibyte, 10, 280 * mebibyte
	// A follower has its heap's slack, each rank's unused payloads, and all payloads of some seconds.
	leastMemory, memoryPerRank, secondsInMemory = 250 * mebibyte, 16 * mebibyte, 6
	// A follower checks so many events in a second of one core.
	messageEvents, orderedEvents = 200_000, 60_000
)

// load is what the ranks of one host record in a second.
type load struct{ ranks, events, journal, payloads float64 }

// sizingOf says what following the job takes on its busiest host. It returns nothing for a job that has no rate.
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
