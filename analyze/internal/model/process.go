// Package model is what every API is lowered to and what the rules judge: processes, operations,
// their buffers, and what was seen of those.
package model

import (
	"fmt"

	"github.com/verbatim-hpc/verbatim/analyze/internal/order"
	"github.com/verbatim-hpc/verbatim/schema"
)

// Process is one rank.
type Process struct {
	*schema.Process
	// Sites and Payloads are read from the Trace, if it is set, once they are needed.
	Trace    *schema.Trace
	Sites    map[int64]schema.Site
	Payloads *schema.Payloads
	Ledger   *Ledger
	// Now is how far the analysis has got with it.
	Now order.Stamp
	// LeftBarrier is when it left its latest barrier of the whole job, by its own clock.
	LeftBarrier int64

	recent [4]recentCounter
}

// Read returns recorded bytes, or nil. If they cannot be read, the check fails.
func (p *Process) Read(start, length int64) []byte {
	if start == schema.NoData {
		return nil
	}
	var err error
	if p.Payloads == nil {
		if p.Payloads, err = p.Trace.Payloads(p.Process); err != nil {
			p.Ledger.Fail(err)
			return nil
		}
	}
	data, err := p.Payloads.Bytes(start, length)
	if err != nil {
		p.Ledger.Fail(err)
	}
	return data
}

// SiteOf returns one of its call sites. If they cannot be read, the check fails.
func (p *Process) SiteOf(id int64) schema.Site {
	if p.Sites == nil && p.Trace != nil {
		var err error
		p.Sites, err = p.Trace.Sites(p.Process)
		p.Ledger.Fail(err)
	}
	return p.Sites[id]
}

// Bytes returns a buffer's snapshot, or nil if it has no bytes or if the buffer changed while they
// were being copied.
func (p *Process) Bytes(snapshot *schema.Snapshot) []byte {
	if snapshot == nil {
		return nil
	}
	if snapshot.Length == 0 {
		return []byte{}
	}
	key, long := payloadKey{p, snapshot.Data, snapshot.Length, snapshot.Digest}, snapshot.Length >= longPayload
	if long && p.Ledger.payloads[key] != nil {
		return p.Ledger.payloads[key]
	}
	data := p.Read(snapshot.Data, snapshot.Length)
	if data == nil || schema.Digest(data, 0) != snapshot.Digest {
		return nil
	}
	if long {
		p.Ledger.remember(key, data)
	}
	return data
}

// Programs send the same long payload again and again, and the trace has it once. So do we.
const (
	longPayload   = 4 << 10
	maxRemembered = 128 << 20
)

type payloadKey struct {
	process       *Process
	start, length int64
	digest        uint64
}

func (l *Ledger) remember(key payloadKey, data []byte) {
	if l.remembered += len(data); l.payloads == nil || l.remembered > maxRemembered {
		l.payloads, l.remembered = map[payloadKey][]byte{}, len(data)
	}
	l.payloads[key] = data
}

// Call is one call, or the moment of its entry or exit.
type Call struct {
	Process   *Process
	Operation *schema.Operation
	Seq       int64
	Site      int64
	Time      int64
}

// Place names the call's site.
func (c Call) Place() string { return c.Process.SiteOf(c.Site).String() }

// String names the call and its site.
func (c Call) String() string { return fmt.Sprintf("%s at %s", c.Operation.Name, c.Place()) }
