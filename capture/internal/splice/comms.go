package splice

import (
	"github.com/verbatim-hpc/verbatim/internal/lower"
	"github.com/verbatim-hpc/verbatim/internal/op"
	"github.com/verbatim-hpc/verbatim/schema"
)

// comm is a communicator or a team.
type comm struct {
	Identity   op.Scope
	Definition schema.Event
	Children   lower.Siblings
	Users      int // the program's handle, windows and persistent requests
	lowered    op.Comm
}

// decode works out what is not stored.
func (c *comm) decode(job *op.Job) (err error) {
	c.lowered, err = lower.NewComm(job, &c.Definition)
	c.lowered.Scope = c.Identity
	if c.Children == nil {
		c.Children = lower.Siblings{}
	}
	return err
}

func (h *History) defineComm(event *schema.Event) error {
	c := &comm{Definition: bare(event), Users: 1}
	if parent := h.Comms[event.Object]; parent != nil {
		var tag int64
		for _, open := range h.Open {
			if open.Entry.Thread == event.Thread {
				tag += open.Entry.Tag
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
