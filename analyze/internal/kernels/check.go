// Package kernels checks the atomics that kernels and host threads make on the memory they share.
package kernels

import (
	"errors"
	"fmt"
	"io"
	"maps"
	"slices"

	"github.com/verbatim-hpc/verbatim/analyze/internal/model"
	"github.com/verbatim-hpc/verbatim/schema"
)

// The reasons that are particular to these atomics.
const (
	LogFull     model.Verdict = "the log of atomics was full"
	PlainStores model.Verdict = "the program may have stored to the word between atomics"
)

// memory is a pinned or managed allocation, with its atomics so far.
type memory struct {
	address, size int64
	managed       bool
	incoherent    bool
	words         map[word][]atomic
}

type word struct{ offset, size int64 }

type span struct{ first, last int64 }

// checker follows one process. No other can log atomics on its memory.
type checker struct {
	*model.Process
	memories map[int64]*memory
	devices  map[int64]*device
	syncs    []int64 // ticks, rising
	gaps     []span  // in which changes were dropped
}

// Check judges the atomics of those processes that logged any.
func Check(trace *schema.Trace, processes []*schema.Process, ledger *model.Ledger) error {
	for _, process := range processes {
		if process.Calls[schema.DefineSharedMemory.Name] == 0 {
			continue
		}
		sites, err := trace.Sites(process)
		if err != nil {
			return err
		}
		events, err := trace.Events(process)
		if err != nil {
			return err
		}
		if err := newChecker(&model.Process{Process: process, Sites: sites, Ledger: ledger}).run(events.Next); err != nil {
			return err
		}
	}
	return nil
}

func newChecker(process *model.Process) *checker {
	return &checker{Process: process, memories: map[int64]*memory{}, devices: map[int64]*device{}}
}

func (c *checker) run(next func() (*schema.Event, error)) error {
	for {
		event, err := next()
		if errors.Is(err, io.EOF) {
			break
		}
		if err == nil {
			err = c.step(event)
		}
		if err != nil {
			return err
		}
	}
	for _, handle := range slices.Sorted(maps.Keys(c.memories)) {
		c.release(handle)
	}
	return nil
}

// values returns exactly that many of an event's values for a role.
func values(event *schema.Event, role schema.Role, length int) []int64 {
	list := event.List(role)
	if len(list) < length {
		return make([]int64, length)
	}
	return list
}

func (c *checker) step(event *schema.Event) error {
	switch event.Operation {
	case schema.DefineSharedMemory:
		c.release(event.Handle)
		c.memories[event.Handle] = &memory{address: event.Arg(schema.RoleAddress), size: event.Arg(schema.RoleSize), words: map[word][]atomic{},
			managed: schema.Memory(event.Arg(schema.RoleMemory)) == schema.MemoryManaged, incoherent: event.Arg(schema.RoleOptions) != 0}
	case schema.DefineAtomicsDevice:
		promises := values(event, schema.RoleOptions, 2)
		c.devices[event.Handle] = &device{event.Arg(schema.RoleDevice), promises[0] != 0, promises[1] != 0}
	case schema.DefineSynchronisation:
		c.syncs = append(c.syncs, event.Arg(schema.RoleFirst))
	case schema.DefineDropped:
		return c.dropped(event)
	case schema.Undefine:
		c.release(event.Handle)
	}
	if event.Operation.Kind == schema.KindAtomic && event.Phase&schema.PhaseEntry != 0 {
		return c.atomic(event)
	}
	return nil
}

func (c *checker) malformed(event *schema.Event) error {
	return fmt.Errorf("event %d of process %q, %s, is malformed", event.Seq, c.Name, event.Operation.Name)
}

func (c *checker) count(verdict model.Verdict, operations int64) {
	c.Ledger.Operations += operations
	c.Ledger.Count(verdict, model.Call{}, operations)
}

func (c *checker) dropped(event *schema.Event) error {
	const most = 1 << 40
	counts := values(event, schema.RoleCount, 2)
	reads, changes := counts[0], counts[1]
	if min(reads, changes) < 0 || max(reads, changes) > most {
		return c.malformed(event)
	}
	c.count(LogFull, reads+changes)
	if changes > 0 {
		c.gaps = append(c.gaps, span{event.Arg(schema.RoleFirst), event.Arg(schema.RoleLast)})
	}
	return nil
}

func (c *checker) atomic(event *schema.Event) error {
	element, size, bits := event.Arg(schema.RoleElement), event.Arg(schema.RoleSize), event.List(schema.RoleValue)
	handle, memory := event.Arg(schema.RoleDevice), c.memories[event.Object]
	switch {
	case element < 0 || element >= int64(len(schema.Elements())) || size < 1 || size > 8 || handle != 0 && c.devices[handle] == nil:
		return c.malformed(event)
	case len(bits) < 3:
		c.count(model.NoData, 1)
		return nil
	case memory == nil: // another thread was freeing it
		c.count(model.Unreadable, 1)
		return nil
	}
	first, last := values(event, schema.RoleFirst, 2), values(event, schema.RoleLast, 2)
	a := atomic{
		Call:   model.Call{Process: c.Process, Operation: event.Operation, Seq: event.Seq, Site: event.Site, Time: event.Start},
		thread: thread{index: event.Thread},
		class:  schema.Elements()[element].Class, size: size,
		found: uint64(bits[0]), operand: uint64(bits[1]), expected: uint64(bits[2]),
		began: moment{first[0], first[1]}, ended: moment{last[0], last[1]},
	}
	if a.class == schema.ClassFloat && size != 4 && size != 8 {
		return c.malformed(event)
	}
	if handle != 0 {
		identity := values(event, schema.RoleIdentity, 3)
		a.thread = thread{c.devices[handle], identity[0], identity[1], identity[2]}
	}
	a.left = a.result() << (64 - 8*size) >> (64 - 8*size)
	at := word{event.Target.Address - memory.address, size}
	memory.words[at] = append(memory.words[at], a)
	return nil
}

// release judges an allocation, whose atomics have all been written by its end.
func (c *checker) release(handle int64) {
	memory := c.memories[handle]
	if memory == nil {
		return
	}
	delete(c.memories, handle)
	for at, all := range memory.words {
		for _, atomics := range c.splitAtSyncs(all) {
			c.judge(&history{memory: memory, word: at, atomics: atomics})
		}
	}
}
