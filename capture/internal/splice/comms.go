package splice

import (
	"cmp"
	"slices"

	"github.com/verbatim-hpc/verbatim/internal/lower"
	"github.com/verbatim-hpc/verbatim/internal/op"
	"github.com/verbatim-hpc/verbatim/schema"
)

// comm is a communicator or a SHMEM team.
type comm struct {
	Identity   op.Scope // the same in all members, unlike the handle
	Definition schema.Event
	Children   lower.Siblings // identifies the communicators that are made from this one
	Users      int            // counts references: the program's handle, windows and persistent requests
	lowered    op.Comm
}

// decode rebuilds the fields that gob does not store.
func (c *comm) decode(job *op.Job) (err error) {
	c.lowered, err = lower.NewComm(job, &c.Definition)
	c.lowered.Scope = c.Identity
	if c.Children == nil {
		c.Children = lower.Siblings{}
	}
	return err
}

// defineComm derives a new communicator's identity from its parent's, and from the tag of the call that is creating it.
func (h *History) defineComm(event *schema.Event) error {
	c := &comm{Definition: storable(event), Users: 1}
	if parent := h.Comms[event.Object]; parent != nil {
		var tag int64
		for _, open := range h.Open {
			if open.Entry.Thread == event.Thread {
				tag += lower.TagOf(schema.Lookup(open.Name), open.Entry.Tag)
			}
		}
		c.Identity = parent.Children.Identify(event, parent.Identity, tag)
	} else {
		c.Identity = h.Roots.Identify(event, 0, 0)
	}
	h.Comms[event.Handle] = c
	return c.decode(h.job)
}

func (h *History) releaseComm(handle int64) {
	c := h.Comms[handle]
	if c == nil {
		return
	}
	c.Users--
	if c.Users == 0 {
		delete(h.Comms, handle)
		h.Messages.forget(c.Identity)
	}
}

// definitionAt returns the communicator's definition, dated no later than time. The definition states the identity
// instead of naming the parent, which the slice may lack.
func (c *comm) definitionAt(time int64) *schema.Event {
	definition := c.Definition
	definition.Operation = schema.DefineComm
	definition.Object = 0
	definition.Args = slices.Clone(definition.Args)
	definition.Start, definition.End = min(definition.Start, time), min(definition.End, time)
	if definition.Arg(schema.RoleIdentity) == 0 {
		definition.SetList(schema.RoleIdentity, int64(c.Identity))
	}
	return &definition
}

func (c *comm) isTeam() bool { return c.Definition.Arg(schema.RoleKey) != 0 }

// writeComms defines the communicators that the plan keeps, in such a way that a replay can create them. MPI_COMM_WORLD
// and MPI_COMM_SELF come first, as in any trace. The others follow in an order that all processes share, each MPI
// intracommunicator inside a synthetic call of MPI_Comm_create_group.
func (c *Slicer) writeComms() error {
	var predefined, others []*comm
	for _, identity := range c.comms {
		if own := c.survey.comms[identity]; own != nil && own.Definition.Object == 0 && !own.isTeam() {
			predefined = append(predefined, own)
		}
	}
	slices.SortFunc(predefined, func(a, b *comm) int { return cmp.Compare(a.Definition.Seq, b.Definition.Seq) })
	predefined = predefined[:min(len(predefined), 2)]
	for _, identity := range c.comms {
		if own := c.survey.comms[identity]; own != nil && !slices.Contains(predefined, own) {
			others = append(others, own)
		}
	}
	var events []*schema.Event
	for _, own := range predefined {
		events = append(events, own.definitionAt(c.survey.start))
	}
	for _, own := range others {
		definition := own.definitionAt(c.survey.start)
		if own.isTeam() || own.lowered.IsInter() || len(predefined) == 0 {
			events = append(events, definition)
			continue
		}
		entry := schema.Event{Seq: definition.Seq, Phase: schema.PhaseEntry, Operation: schema.Lookup("MPI_Comm_create_group"), Thread: definition.Thread,
			Site: definition.Site, Start: definition.Start, End: definition.End, Object: predefined[0].Definition.Handle}
		exit := entry
		exit.Phase, exit.Handle = schema.PhaseExit, definition.Handle
		events = append(events, &entry, definition, &exit)
	}
	for _, event := range events {
		if err := c.output.Write(event); err != nil {
			return err
		}
	}
	return nil
}
