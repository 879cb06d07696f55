// Package op is what every API is lowered to: processes, their operations, the buffers of those, and the steps by
// which ranks synchronise. It names no API; what an API promises is a value of Semantics.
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

// Job is the recorded processes of one launch. Its methods, and those of its processes, are for any goroutine.
type Job struct {
	Trace     *schema.Trace
	Processes []*Process // in order of rank
	Size      int64
	Hosts     []string // in alphabetical order
	// OneClock is set if the times of all processes compare.
	OneClock bool
	// Incomplete is set if a rank is missing.
	Incomplete bool

	groups   sync.Map // by the hash of their ranks
	payloads payloadCache
	failure  atomic.Pointer[error]
}

// NewJob takes the processes of one launch, in order of rank.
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

// Fail notes that the trace cannot be trusted. The first error stands, and nil is none.
func (j *Job) Fail(err error) {
	if err != nil {
		first := err
		j.failure.CompareAndSwap(nil, &first)
	}
}

// Err returns what Fail was given.
func (j *Job) Err() error {
	if failure := j.failure.Load(); failure != nil {
		return *failure
	}
	return nil
}
