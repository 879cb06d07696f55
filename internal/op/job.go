// Package op defines what every API is lowered to, and so all that the checker knows of a job. It names no API: what an
// API guarantees is described by a Semantics value.
//
// Lowering a rank produces two things:
//
//   - An Op for each send, receive, collective call or RMA access, with snapshots of its buffers. The checker compares
//     these, and gives each Op a Verdict.
//   - A Step for each action that creates or depends on happens-before, in program order.
//
// All fields are exported, because a check that is split over processes sends these values field by field.
package op

import (
	"cmp"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/verbatim-hpc/verbatim/schema"
)

// Job is the recorded processes of one launch. Its methods, and those of its processes, are safe for concurrent use.
type Job struct {
	Trace     *schema.Trace
	Processes []*Process // in order of rank
	Size      int64
	Hosts     []string // in alphabetical order
	// OneClock is set if all processes read the same clock, so that their times can be compared.
	OneClock bool
	// Incomplete is set if some rank was not recorded.
	Incomplete bool

	groups   sync.Map // by the hash of their ranks
	payloads payloadCache
	failure  atomic.Pointer[error]
}

// NewJob returns the job that the manifests describe. They must be of one launch, and in order of rank.
func NewJob(trace *schema.Trace, manifests []*schema.Process) *Job {
	first := manifests[0]
	j := &Job{Trace: trace, Size: first.Size, OneClock: first.Clock != "", Incomplete: int64(len(manifests)) < first.Size}
	for _, manifest := range manifests {
		j.Hosts = append(j.Hosts, manifest.Host)
		j.OneClock = j.OneClock && manifest.Clock == first.Clock
	}
	slices.Sort(j.Hosts)
	j.Hosts = slices.Compact(j.Hosts)
	for index, manifest := range manifests {
		host, _ := slices.BinarySearch(j.Hosts, manifest.Host)
		j.Processes = append(j.Processes, newProcess(j, manifest, index, host))
	}
	return j
}

// IsWhole reports whether a process was recorded for as long as it lived.
func IsWhole(manifest *schema.Process) bool {
	return manifest.Ending == "" || manifest.Ending == schema.EndingFinalized || manifest.Ending == schema.EndingExited
}

// Process returns the process with a rank, or nil if that was not recorded.
func (j *Job) Process(rank int64) *Process {
	if 0 <= rank && rank < int64(len(j.Processes)) && j.Processes[rank].Rank == rank {
		return j.Processes[rank]
	}
	index, found := slices.BinarySearchFunc(j.Processes, rank, func(p *Process, rank int64) int { return cmp.Compare(p.Rank, rank) })
	if !found {
		return nil
	}
	return j.Processes[index]
}

// Fail records an error that makes the trace untrustworthy. It keeps only the first error, and ignores nil.
func (j *Job) Fail(err error) {
	if err != nil {
		first := err
		j.failure.CompareAndSwap(nil, &first)
	}
}

// Err returns the first error that Fail recorded, or nil.
func (j *Job) Err() error {
	if failure := j.failure.Load(); failure != nil {
		return *failure
	}
	return nil
}
