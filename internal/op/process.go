package op

import (
	"errors"
	"fmt"
	"slices"
	"sync"

	"github.com/verbatim-hpc/verbatim/internal/live"
	"github.com/verbatim-hpc/verbatim/schema"
)

// Process is one rank. Its call sites and payloads are read from the trace on first use, and a read error fails the
// job.
type Process struct {
	*schema.Process
	Job       *Job
	Index     int // among the job's processes
	HostIndex int // among the job's hosts
	// Waits is set if the process uses library calls such as shmem_wait_until to wait for words of its own memory, and
	// so need not poll them with loads.
	Waits bool
	// HasNestedCalls is set if the trace may have nested calls: the UCP or libfabric calls that MPI or SHMEM makes on
	// the program's behalf.
	HasNestedCalls bool
	// Live holds the sites and payloads if the process is checked while it runs. Old payloads are then dropped, so a
	// caller that needs bytes for long must keep the slice.
	Live *live.Store

	sites    func() (map[int64]schema.Site, error)
	payloads func() (*schema.Payloads, error)
}

func newProcess(job *Job, manifest *schema.Process, index, host int) *Process {
	p := &Process{Process: manifest, Job: job, Index: index, HostIndex: host}
	p.Waits = p.Makes(func(operation *schema.Operation) bool { return operation.Kind == schema.KindWatch })
	p.HasNestedCalls = (p.Uses(schema.LayerUCP) || p.Uses(schema.LayerOFI)) && (p.Uses(schema.LayerMPI) || p.Uses(schema.LayerSHMEM))
	p.sites = sync.OnceValues(func() (map[int64]schema.Site, error) { return job.Trace.Sites(manifest) })
	p.payloads = sync.OnceValues(func() (*schema.Payloads, error) { return job.Trace.Payloads(manifest) })
	return p
}

// Makes reports whether the process ever calls a function that matches.
func (p *Process) Makes(matches func(*schema.Operation) bool) bool {
	for name := range p.Calls {
		if operation := schema.Lookup(name); operation != nil && matches(operation) {
			return true
		}
	}
	return false
}

// Providers returns the names of the providers of the process's libfabric endpoints, in order of first use.
func (p *Process) Providers() (names []string) {
	for _, endpoint := range p.FabricEndpoints {
		if !slices.Contains(names, endpoint.Provider) {
			names = append(names, endpoint.Provider)
		}
	}
	return names
}

// SharesClock reports whether two processes read the same clock, so that their times can be compared.
func (p *Process) SharesClock(other *Process) bool { return p.Clock != "" && p.Clock == other.Clock }

// SiteOf returns the call site with the given id.
func (p *Process) SiteOf(id int64) schema.Site {
	if p.Live != nil {
		return p.Live.Sites[id]
	}
	sites, err := p.sites()
	p.Job.Fail(err)
	return sites[id]
}

// OpenPayloads returns an error if the process's payloads are damaged. It lets a check report the damage even if no
// rule needs those bytes.
func (p *Process) OpenPayloads() error {
	if p.Live != nil {
		return nil
	}
	_, err := p.payloads()
	return err
}

// Read returns recorded bytes, or nil if they are not available. The caller must not change them.
func (p *Process) Read(start, length int64) []byte {
	if start == schema.NoData {
		return nil
	} else if p.Live != nil {
		return p.Live.Read(start, length)
	}
	payloads, err := p.payloads()
	if err != nil {
		p.Job.Fail(err)
		return nil
	}
	data, err := payloads.Bytes(start, length)
	p.Job.Fail(err)
	return data
}

// ErrForgotten fails the check of a running job when bytes that it needs have already been dropped.
var ErrForgotten = errors.New("the check no longer has bytes that it needs")

// Require is Read for a caller that cannot do without the bytes. If they are gone, the job fails.
func (p *Process) Require(start, length int64) []byte {
	data := p.Read(start, length)
	if data == nil {
		p.Job.Fail(ErrForgotten)
		return make([]byte, length)
	}
	return data
}

// Bytes returns a snapshot's data. It returns nil if the data was not kept, or changed while the recorder was copying
// it.
func (p *Process) Bytes(snapshot *schema.Snapshot) []byte {
	switch {
	case snapshot == nil:
		return nil
	case snapshot.Length == 0:
		return []byte{}
	case snapshot.Length >= longPayload:
		return p.Job.payloads.get(payloadKey{p, snapshot.Data, snapshot.Length, snapshot.Digest})
	}
	return p.verified(snapshot.Data, snapshot.Length, snapshot.Digest)
}

// verified returns recorded bytes if they have the given digest, and otherwise nil.
func (p *Process) verified(start, length int64, digest uint64) []byte {
	data := p.Read(start, length)
	if data == nil || schema.Digest(data, 0) != digest {
		return nil
	}
	return data
}

// Programs send the same long payload again and again, and the trace stores it once. Payloads of at least longPayload
// bytes are cached, to save assembling and verifying them each time.
const (
	longPayload    = 4 << 10
	maxCachedBytes = 64 << 20
)

type payloadCache struct {
	lock     sync.Mutex
	payloads map[payloadKey][]byte
	bytes    int
}

type payloadKey struct {
	process       *Process
	start, length int64
	digest        uint64
}

func (c *payloadCache) get(key payloadKey) []byte {
	c.lock.Lock()
	data := c.payloads[key]
	c.lock.Unlock()
	if data != nil {
		return data
	}
	data = key.process.verified(key.start, key.length, key.digest)
	if data == nil {
		return nil
	}
	c.lock.Lock()
	defer c.lock.Unlock()
	if c.payloads == nil || c.bytes+len(data) > maxCachedBytes {
		c.payloads, c.bytes = map[payloadKey][]byte{}, 0
	}
	c.payloads[key] = data
	c.bytes += len(data)
	return data
}

// Call is one call, at the moment of its entry or of its exit.
type Call struct {
	Process   *Process
	Operation *schema.Operation
	Seq       int64
	Site      int64
	Time      int64 // by its process's clock
}

// UnixTime returns the call's time as Unix nanoseconds, by its host's clock.
func (c Call) UnixTime() int64 { return c.Time + c.Process.ClockOffset }

// Place names the call's site.
func (c Call) Place() string { return c.Process.SiteOf(c.Site).String() }

// String names the call and its site.
func (c Call) String() string { return fmt.Sprintf("%s at %s", c.Operation.Name, c.Place()) }
