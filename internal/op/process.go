package op

import (
	"errors"
	"fmt"
	"slices"
	"sync"

	"github.com/verbatim-hpc/verbatim/internal/live"
	"github.com/verbatim-hpc/verbatim/schema"
)

// Process is one rank. It reads its sites and payloads once they are needed; if it cannot, the job fails.
type Process struct {
	*schema.Process
	Job       *Job
	Index     int // among the job's processes
	HostIndex int // among the job's hosts
	// Waits is set if it waits for words of its own memory through its library, and so need not poll them with loads.
	Waits bool
	// HasNestedCalls is set if the calls that its library makes on its behalf may have been recorded too.
	HasNestedCalls bool
	// Live has its sites and payloads if it is checked while it runs. Old payloads are then forgotten, so whatever
	// needs some for long must hold on to them.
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

// Makes reports whether the process ever makes such a call.
func (p *Process) Makes(matches func(*schema.Operation) bool) bool {
	for name := range p.Calls {
		if operation := schema.Lookup(name); operation != nil && matches(operation) {
			return true
		}
	}
	return false
}

// Providers returns the names of those that its libfabric endpoints have, in the order of their first.
func (p *Process) Providers() (names []string) {
	for _, endpoint := range p.FabricEndpoints {
		if !slices.Contains(names, endpoint.Provider) {
			names = append(names, endpoint.Provider)
		}
	}
	return names
}

// SharesClock reports whether the times of two processes compare.
func (p *Process) SharesClock(other *Process) bool { return p.Clock != "" && p.Clock == other.Clock }

// SiteOf returns one of its call sites.
func (p *Process) SiteOf(id int64) schema.Site {
	if p.Live != nil {
		return p.Live.Sites[id]
	}
	sites, err := p.sites()
	p.Job.Fail(err)
	return sites[id]
}

// OpenPayloads returns an error if they are damaged. Damage is to be named whether or not a check needs those bytes.
func (p *Process) OpenPayloads() error {
	if p.Live != nil {
		return nil
	}
	_, err := p.payloads()
	return err
}

// Read returns recorded bytes, which the caller must not change; or nil.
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

// ErrForgotten fails the check of a running job that has come to some bytes too late.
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

// Bytes returns what a snapshot shows. It returns nil if that was not kept, or changed while it was being copied.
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

func (p *Process) verified(start, length int64, digest uint64) []byte {
	data := p.Read(start, length)
	if data == nil || schema.Digest(data, 0) != digest {
		return nil
	}
	return data
}

// Programs send the same long payload again and again, and the trace has it once. The cache saves joining and
// verifying it each time.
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

// UnixTime returns its time of day, by its host.
func (c Call) UnixTime() int64 { return c.Time + c.Process.ClockOffset }

// Place names the call's site.
func (c Call) Place() string { return c.Process.SiteOf(c.Site).String() }

// String names the call and its site.
func (c Call) String() string { return fmt.Sprintf("%s at %s", c.Operation.Name, c.Place()) }
